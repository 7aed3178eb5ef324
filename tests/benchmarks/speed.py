"""Speed beside the baseline in the same run, with the quality that it keeps. Run it on an idle machine."""

import shutil

import numpy as np
import polars as pl

from retrieval import Index
from retrieval.encoding.accelerated import TorchEncoder
from tests.benchmarks.baseline import Baseline, timed
from tests.benchmarks.quality import LOG
from tests.benchmarks.workspace import clicksight, main, show


def captions(space):
    return (
        pl.read_csv(space.data / "flickr8k/dev.tsv", separator="\t", quote_char=None)["caption"]
        .unique(maintain_order=True)
        .to_list()
    )


def indexing(space):
    baseline, command = Baseline(space.kept), ["index", space.data / "flickr8k/dev", "--index", space.scratch / "dev"]
    before, run, after = baseline.pictures_a_second(), clicksight(*command), baseline.pictures_a_second()
    rate, theirs = run.output["encoded"] / run.seconds, (before + after) / 2
    show("index, 1,000 pictures", per_second=rate, baseline=theirs, ratio=rate / theirs)
    show("index again, nothing changed", seconds=clicksight(*command).seconds)


def querying(space):
    baseline, texts = Baseline(space.kept), captions(space)
    for label, at in (
        ("1,000 photos", space.index("flickr8k/dev")),
        ("3,000 products, titles, trained", space.fashion("catalog", True, "--model", space.kept / "fashion")),
    ):
        index, ours, theirs = Index.open(at), [], []
        index.search("warm up")
        for start in range(0, 200, 40):  # in turns, so that both meet the same noise
            ours += [timed(index.search, text) for text in texts[start : start + 40]]
            theirs.append(baseline.query_seconds(texts[start : start + 40]))
        mine, base = np.median(ours), np.median(theirs)
        show(f"warm query, {label}", ms=1000 * mine, baseline_ms=1000 * base, ratio=base / mine)
        show(f"batch of 200, {label}", per_second=200 / timed(index.search_batch, texts[200:400]))
        show(f"`search` from a cold process, {label}", seconds=clicksight("search", texts[400], "--index", at).seconds)


def parity(space):
    ranker, encoder = Index.open(space.index("flickr8k/dev")).current()
    table, exact, texts = ranker.generation.table[::2], TorchEncoder(encoder.backbone, "cpu"), captions(space)[::16]
    stored = ranker.generation.folder.picture_features(encoder.backbone).get(table["key"].to_list())
    for label, cosines in (
        (
            "pictures",
            (np.stack(list(exact.pictures([space.data / "flickr8k/dev" / name for name in table["id"]]))) * stored).sum(
                1
            ),
        ),
        ("texts", (exact.texts(texts) * encoder.texts(texts)).sum(1)),
    ):
        show(
            f"cosine to torch, {label}",
            count=len(cosines),
            mean=float(cosines.mean()),
            worst=float(cosines.min()),
            under_99=int((cosines < 0.99).sum()),
        )


def training(space):
    """From stored picture features and no text features, then again as on the next night."""
    shared, at = space.fashion("catalog", True), space.scratch / "own"
    shutil.copytree(shared, at, ignore=shutil.ignore_patterns("texts"))
    pictures = set(at.glob("features/*/pictures/*"))
    for label, options in (("first", []), ("texts already encoded, one recipe", ["--minutes", 0])):
        run = clicksight("train", "--log", space.data / LOG, "--index", at, *options)
        untouched = pictures == set(at.glob("features/*/pictures/*"))
        figures = {"published": run.output["published"], "recipes": run.output["chosen"]["recipes_tried"]}
        show(f"train, {label}", seconds=run.seconds, gigabytes=run.gigabytes, no_picture_encoded=untouched, **figures)


if __name__ == "__main__":
    main(indexing, querying, parity, training)
