"""Items to try for a failing query: one whose best results people keep passing over.

Exploring among its own candidates does not help if a typo has made another right word. So it is also shown what people
chose for terms that are one letter away, until its own clicks say more. The query itself is not rewritten.
"""

from collections.abc import Iterator, Sequence

import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA

from retrieval.catalog.arrays import hash_of
from retrieval.model.behaviour import query_terms

_TELLING, _FAILING = 8, 0.4  # clicks expected on a query's likely answers; and the share of those that came
_MOST_QUERIES = 500
_SHORTEST = 4  # letters of a term that may be a typo
_ITEMS, _MOST_ITEMS = 12, 24  # for each reading of a query, and for all of them
_CHANCE = 0.3  # that a reading is what was meant, until its items have been tried


def trials(pairs: pl.DataFrame, evidence: pl.DataFrame, language: str) -> pl.DataFrame:
    """New pairs, with meaning, item, rate and right.

    `pairs` have their `clicks` and `examinations`, the item's `attractiveness`, and the chance that it is right: by
    its score (`prior`) and after its clicks (`right`). `evidence` says how many queries with a term an item `answers`.
    """
    readings = _readings_of(pairs, language)
    offered = (
        readings.join(evidence.filter(pl.col("answers") > 0.5), on="term")
        .filter(pl.len().over("meaning", "reading", "item") == pl.col("terms"))
        .unique(["meaning", "reading", "item"])
        .join(pairs.select("meaning", "item", "right", "examinations"), on=["meaning", "item"], how="left")
        .join(pairs.unique("item").select("item", "attractiveness"), on="item")
    )
    tried = (pl.col("examinations") * pl.col("attractiveness")).clip(0, 1)
    chance = (((tried * pl.col("right")).sum() + _CHANCE) / (tried.sum() + 1)).over("meaning", "reading")
    return (
        offered.with_columns(chance=chance)
        .filter(pl.col("right").is_null(), pl.col("chance") > _CHANCE / 2)
        .select("meaning", "reading", "item", right="chance", rate=pl.col("chance") * pl.col("attractiveness"))
        .sort("rate", "item", "reading", descending=True)
        .filter(pl.int_range(pl.len()).over("meaning", "reading") < _ITEMS)
        .unique(["meaning", "item"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("meaning") < _MOST_ITEMS)
        .drop("reading")
    )


def _readings_of(pairs: pl.DataFrame, language: str) -> pl.DataFrame:
    """A row for each term of each other reading of each failing query."""
    queries = pairs.group_by("meaning").agg(
        pl.first("query"),
        came=(pl.col("prior") * pl.col("clicks")).sum(),
        expected=(pl.col("prior") * pl.col("examinations") * pl.col("attractiveness")).sum(),
    )
    failing = queries.filter(pl.col("expected") >= _TELLING, pl.col("came") < _FAILING * pl.col("expected"))
    failing = failing.sort("expected", "meaning", descending=True).head(_MOST_QUERIES)
    logged = sorted({term for text in queries["query"] for term in query_terms(text, language)}) if len(failing) else []
    rows = [
        (meaning, number, len(terms), hash_of(term))
        for meaning, text in failing.select("meaning", "query").iter_rows()
        for number, terms in enumerate(_one_letter_away(query_terms(text, language), logged))
        for term in terms
    ]
    return pl.DataFrame(rows, dict.fromkeys(("meaning", "reading", "terms", "term"), pl.Int64), orient="row")


def _one_letter_away(terms: Sequence[str], logged: Sequence[str]) -> Iterator[set[str]]:
    for term in (term for term in terms if len(term) >= _SHORTEST):
        for other, *_ in process.extract(term, logged, scorer=OSA.distance, score_cutoff=1, limit=None):
            if other != term:
                yield {*terms, other} - {term}
