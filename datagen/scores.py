"""First-stage scores for the pairs of queries and items in a log, as the second stage meets them in a search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from retrieval.catalog.arrays import spans
from retrieval.catalog.matching import match_terms, match_text
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import bulk_encoder
from retrieval.index.features import text_features
from retrieval.index.generation import Generation
from retrieval.index.ingest import complete_features
from retrieval.model.behaviour import WHOLE_TEXT
from retrieval.model.model import Model
from retrieval.model.score import ORDINARY, fill_text, fill_visual, text_score

_SAMPLE = 4000  # items that stand for the rest in a query's best and ordinary scores
_QUERIES = 256  # at a time


@dataclass(frozen=True)
class Scored:
    """One query against some items."""

    items: np.ndarray  # rows of the catalogue, ascending
    gaps: np.ndarray  # 0 for the best score, and -1 for an ordinary one
    text_match: np.ndarray
    trust: float

    def take(self, items: np.ndarray) -> "Scored":
        places = self.items.searchsorted(items)
        return Scored(items, self.gaps[places], self.text_match[places], self.trust)


class Scorer:
    """A generation's items in one backbone's features."""

    def __init__(self, generation: Generation, backbone: Backbone) -> None:
        self.generation, self.backbone, self.catalog = generation, backbone, generation.catalog
        self._shown = with_content(generation.table).drop_nulls("content").sort("row", maintain_order=True)
        self._sample = np.random.default_rng(0).permutation(np.flatnonzero(self.catalog.alive))[:_SAMPLE]
        self.encoded: dict[str, np.ndarray] = {}  # the features of the texts used so far

    @cached_property
    def pictures(self) -> np.ndarray:
        """The feature of each distinct content."""
        keys = self._shown["key"].unique().sort().to_list()
        return complete_features(self.generation, self.backbone).get(keys)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self.encoded]:
            store = self.generation.folder.text_features(self.backbone)
            self.encoded.update(zip(new, text_features(store, lambda: bulk_encoder(self.backbone), new), strict=True))
        return np.array([self.encoded[text] for text in texts], np.float16).reshape(-1, self.backbone.dimensions)

    def score(self, model: Model, texts: Sequence[str], items: Sequence[np.ndarray]) -> Iterator[Scored]:
        """Each text against its own items and the sample."""
        contents, owners = self._shown["content"].to_numpy(), self._shown["row"].to_numpy()
        needed = np.unique(contents[np.isin(owners, np.concatenate([self._sample, *items]))])
        vectors, features = model.pictures(self.pictures[needed]), self.texts(texts)
        for start in range(0, len(texts), _QUERIES):
            part = slice(start, start + _QUERIES)
            rows = np.unique(np.concatenate([self._sample, *items[part]]))
            first, last = owners.searchsorted(rows), owners.searchsorted(rows, "right")
            familiar = model.familiarity(features[part], texts[part])
            queries, trust = model.queries(features[part], texts[part], familiar)
            visual, counts = np.full((len(queries), len(rows)), np.nan, np.float32), last - first
            if counts.any():
                scores = queries @ vectors[needed.searchsorted(contents[spans(first, last)[1]])].T
                visual[:, counts > 0] = np.maximum.reduceat(scores, (counts.cumsum() - counts)[counts > 0], axis=1)
            usual = visual[:, (counts > 0) & np.isin(rows, self._sample)]
            ordinary = (
                np.quantile(usual[:, :: usual.shape[1] // 500 + 1], ORDINARY, axis=1) if usual.size else 0 * trust
            )
            for text, own, trusted, low, known in zip(texts[part], visual, trust, ordinary, familiar, strict=True):
                total, match = self._total(model, text, rows, own, float(trusted), float(low))
                yield Scored(rows, (total - total.max()) / max(total.max() - low, 1e-3), match, float(known))

    def pairs(self, model: Model, pairs: pl.DataFrame) -> pl.DataFrame:
        """To rows of `query` and `item`, add `gap`, `text_match`, and how many items have all its terms: `named`."""
        groups = pairs.with_row_index("place").group_by("query", maintain_order=True).agg("item", "place")
        items, columns = [own.to_numpy() for own in groups["item"]], np.zeros((3, len(pairs)), np.float32)
        scored = self.score(model, groups["query"].to_list(), items)
        for own, places, found in zip(items, groups["place"], scored, strict=True):
            taken = found.take(own)
            columns[:, places.to_numpy()] = (
                taken.gaps,
                taken.text_match,
                np.full(len(own), (found.text_match >= WHOLE_TEXT).sum()),
            )
        return pairs.with_columns(gap=columns[0], text_match=columns[1], named=columns[2])

    def _total(
        self, model: Model, text: str, rows: np.ndarray, visual: np.ndarray, trust: float, ordinary: float
    ) -> tuple[np.ndarray, np.ndarray]:
        catalog, own = self.catalog, match_text(self.catalog, text).scores[rows]
        expanded = match_terms(catalog, model.linked(text))[rows] if trust and model.mix.links else 0
        visual = fill_visual(visual, own, ordinary, float(np.fmax.reduce(visual, initial=ordinary)))
        text_part = fill_text(visual, text_score(own, expanded, trust, model.mix), catalog.rows.has_text[rows])
        return visual + text_part, own


def with_content(table: pl.DataFrame) -> pl.DataFrame:
    """Pictures are numbered by content, so copies are one picture."""
    return table.with_columns(content=pl.col("key").rank("dense").cast(pl.Int64) - 1)
