"""Scores models on searches that came later than those they learned from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from datagen.click_model import USUAL_EXAMINATION
from datagen.scores import Scored, Scorer
from datagen.sessions import LAST_POSITION, lists_skips
from retrieval.model.behaviour import query_terms
from retrieval.model.model import Model

_LEAST_EXAMINED = 0.1  # so that one click counts for no more than ten
_MOST_PER_USER = 10  # times the clicks of the median user
_MOST_QUERIES = 3000


@dataclass(frozen=True)
class Replay:
    """Each click, weighed by how unlikely its place was to be looked at, and discounted by where a model puts it.

    Nothing is known of results that were not shown, so a search's results are only reordered among themselves. Where
    the log does not say what was shown, the clicked ones are ranked among all.
    """

    rows: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Replay":
        rows = rows.filter(pl.col("clicked").any().over("query"))
        rows = rows.filter(pl.col("query").cast(pl.String).hash().rank("dense") <= _MOST_QUERIES)
        examined = pl.lit(pl.Series(USUAL_EXAMINATION)).gather(pl.col("position").fill_null(0).clip(0, LAST_POSITION))
        clicks = pl.col("clicks").sum().over("user")
        most = _MOST_PER_USER * clicks.filter(pl.col("user").is_first_distinct() & (clicks > 0)).median()
        vote = pl.when(pl.col("user").is_not_null()).then((most / clicks).clip(upper_bound=1)).otherwise(1)
        return cls(
            rows.with_columns(
                weight=vote * pl.col("clicks") / examined.clip(_LEAST_EXAMINED),
                listed=lists_skips(),
                page=pl.struct("query", "search").rank("dense"),
                unit=pl.coalesce("user", "search", pl.int_range(pl.len(), dtype=pl.UInt64)),
            )
        )

    def __len__(self) -> int:
        return self.rows.filter("clicked")["page"].n_unique()

    def gains(self, model: Model, scorer: Scorer) -> np.ndarray:
        """For each row."""
        groups = self.rows.group_by("query", maintain_order=True).agg(
            pl.col("item").unique().sort(), pl.first("listed")
        )
        items, ranks = [own.to_numpy() for own in groups["item"]], []
        scored = scorer.score(model, groups["query"].to_list(), items)
        for text, own, listed, found in zip(groups["query"], items, groups["listed"], scored, strict=True):
            found = found.take(own if listed else np.union1d(own, found.items[np.argsort(-found.gaps)[:200]]))
            order = np.argsort(-_merit(model, scorer, text, found), stable=True)
            ranks.append(np.argsort(order)[found.items.searchsorted(own)] + 1)
        table = groups.select("query", "item").explode("item").with_columns(rank=np.concatenate(ranks))
        place = pl.when("listed").then(pl.col("rank").rank("dense").over("page")).otherwise("rank")
        ranked = self.rows.join(table, on=["query", "item"], how="left", maintain_order="left")
        return ranked.select(pl.col("weight") / (place + 1).log(2)).to_series().to_numpy()

    def quality(self, gains: np.ndarray) -> float:
        """nDCG: as a share of what the best order of each search would get."""
        place = pl.col("weight").rank("ordinal", descending=True).over("page")
        return float(gains.sum() / self.rows.select((pl.col("weight") / (place + 1).log(2)).sum()).item())

    def changes(self, before: np.ndarray, after: np.ndarray, since: float | None = None) -> np.ndarray:
        """For each user, or search without one, after `since`; as a share of the mean of `before`."""
        rows = self.rows.with_columns(before=before, change=after - before).filter("clicked")
        rows = rows.filter(pl.col("time") > since) if since else rows
        if rows.is_empty():
            return np.zeros(0)
        # The clicks of an aggregated row are as many observations, though not as many as would swamp the others.
        rows = rows.with_columns(copies=pl.col("clicks").clip(1, 30).cast(pl.Int64))
        rows = rows.with_columns(pl.col("before", "change") / pl.col("copies"), copy=pl.int_ranges("copies"))
        units = rows.explode("copy").group_by("unit", "copy", maintain_order=True).agg(pl.sum("before", "change"))
        return units["change"].to_numpy() / units["before"].to_numpy().mean()


def _merit(model: Model, scorer: Scorer, text: str, found: Scored) -> np.ndarray:
    if model.behaviour is None:
        return found.gaps
    words, identities = query_terms(text, model.main_language), scorer.catalog.rows.identities[found.items]
    estimates = model.behaviour.estimate(words, identities, found.gaps, found.text_match, found.trust)
    return found.gaps if estimates is None else estimates.hopeful
