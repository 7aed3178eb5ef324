"""Fits and checks the measure by which an answer is marked as weak."""

from collections import Counter

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression

from retrieval import Index
from retrieval.encoders.backbones import find_backbone
from retrieval.encoders.encoder import CpuEncoder
from retrieval.search.confidence import CALIBRATION, chance_of
from retrieval.terms.words import terms, words_of
from tests.benchmarks.workspace import main, show

PICTURES, TEXTS = 1000, 60


def collection(space, encoder, folder, table, column):
    """Features, texts that they answer (whole ones, and common single words), and each picture's terms."""
    table = table.filter(pl.col("image").is_in(table["image"].unique().sort().head(PICTURES).implode()))
    generation = Index.open(space.index(folder, "--model", encoder.backbone.name)).searcher().generation
    keys = generation.table.filter(pl.col("id").is_in(table["image"].implode()))["key"].to_list()
    features = generation.folder.picture_features(encoder.backbone).get(keys).astype(np.float32)
    words = Counter(word for text in table[column] for word in words_of(text, "en") if terms(word) and word.isalpha())
    texts = [*table[column].sample(TEXTS, seed=0), *(word for word, _ in words.most_common(TEXTS))]
    described = table.group_by("image").agg(pl.col(column).str.join(" "))[column]
    return features, texts, [set(terms(text)) for text in described]


def cases(space, encoder, photos, products):
    """Each collection answers its own texts. It does not answer the other's, unless it has most of their terms."""
    captions = pl.read_csv(space.data / f"flickr8k/{photos}.tsv", separator="\t", quote_char=None)
    both = [
        collection(space, encoder, f"flickr8k/{photos}", captions, "caption"),
        collection(space, encoder, f"fashion/{products}", pl.read_csv(space.data / f"fashion/{products}.csv"), "title"),
    ]
    found = []
    for (features, texts, _), (others, _, described) in (both, both[::-1]):
        for text, feature in zip(texts, encoder.texts(texts), strict=True):
            found.append(((features @ feature).max(), True))
            if max(len(own.intersection(terms(text))) for own in described) < len(terms(text)) / 2:
                found.append(((others @ feature).max(), False))
    return map(np.array, zip(*found, strict=True))


def weak(space):
    for name in CALIBRATION:
        encoder = CpuEncoder(find_backbone(name))
        cosines, answered = cases(space, encoder, "train", "catalog")
        fitted = LogisticRegression(class_weight="balanced").fit(100 * cosines[:, None], answered)
        slope = 100 * float(fitted.coef_[0, 0])
        show(f"{name}, fit", midpoint=-float(fitted.intercept_[0]) / slope, slope=slope)
        cosines, answered = cases(space, encoder, "dev", "new")
        marked = chance_of(cosines, name) < 0.5
        with_answer, without = (f"{marked[own].sum()} of {own.sum()}" for own in (answered, ~answered))
        show(f"{name}, marked weak by the constants in use", with_answer=with_answer, without=without)


if __name__ == "__main__":
    main(weak)
