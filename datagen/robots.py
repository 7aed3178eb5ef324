"""Takes robots and forged clicks out of a search log, before anything is learned from it or judged by it.

A user id is no proof, as a script can take a new one for each click, and a large count is no sign, as best sellers
have them too. What gives a script away is choosing what people do not, or where they do not look.
"""

import polars as pl

from datagen.click_model import USUAL_EXAMINATION
from datagen.plausibility import is_one_subject, plausibility
from datagen.scores import Scorer
from datagen.sessions import LAST_POSITION, count_clicks, lists_skips, once_per_search

_MOST_REPEATS = 30  # times that one person may plausibly choose one picture
_OUTLIER = 10  # times more clicks than anything comparable
_BUSY, _TRENDING = 100, 1000  # clicks below which nothing is a flood, and none of a picture with as many where it fits
_NEVER_SKIPPED = 0.9  # clicks to an impression
_FEW_CLICKS, _FEW_QUERIES, _MANY_QUERIES = 20, 5, 20  # below which stray clicks are chance
_DEEP = 20  # the position below which few look
_PAIR = ["query", "picture"]


def without_robots(rows: pl.DataFrame, scorer: Scorer) -> tuple[pl.DataFrame, int]:
    """Return the rows to learn from, each result once in each search, and how many clicks were dropped."""
    repeated = pl.col("user").is_not_null() & (pl.col("clicked").sum().over("user", "picture") > _MOST_REPEATS)
    kept = _without(rows, repeated & pl.col("clicked"))
    pairs = _pairs(kept, scorer)
    forged = pl.concat([_scattered(pairs, scorer), _unreachable(pairs)]).unique()
    floods = _floods(pairs).select(*_PAIR, flood=True)
    marked = kept.join(pairs.select(*_PAIR, "plausible"), on=_PAIR, how="left", maintain_order="left")
    marked = marked.join(floods, on=_PAIR, how="left", maintain_order="left")
    target = pl.col("picture").is_in(forged.implode())
    # So that forging clicks cannot sink a rival either, users who also chose other things still speak for it.
    established = pl.col("user").is_not_null() & (pl.col("clicked") & ~target).any().over("user")
    # Where it does not fit, the times that it was passed over stay, or it would seem never to have had its chance.
    suspect = (target & pl.when("plausible").then(~established).otherwise("clicked")) | pl.col("flood").fill_null(False)
    honest = _without(marked, suspect).select(rows.columns)
    return once_per_search(honest), count_clicks(rows) - count_clicks(honest)


def _without(rows: pl.DataFrame, suspect: pl.Expr) -> pl.DataFrame:
    """A search with no other click goes too: the results that a robot passed over say nothing either."""
    rows = rows.with_columns(suspect=suspect)
    suspect, clicked, search = pl.col("suspect"), pl.col("clicked"), ("search", "query")
    robots = (suspect & clicked).any().over(search) & ~(~suspect & clicked).any().over(search)
    return rows.filter(~suspect & ~(robots & pl.col("search").is_not_null())).drop("suspect")


def _pairs(rows: pl.DataFrame, scorer: Scorer) -> pl.DataFrame:
    position, clicks = pl.col("position").fill_null(0), pl.col("clicks").cast(pl.Float64)
    examined = pl.col("impressions") * pl.lit(pl.Series(USUAL_EXAMINATION)).gather(position.clip(0, LAST_POSITION))
    pairs = (
        rows.with_columns(examinations=examined, deep=position > _DEEP)
        .group_by(_PAIR, maintain_order=True)
        .agg(
            clicks.sum(),
            pl.col("impressions", "examinations").sum(),
            deep_clicks=clicks.filter("deep").sum(),
            deep_impressions=pl.col("impressions").filter("deep").sum(),
        )
    )
    return plausibility(scorer, pairs.filter(pl.col("clicks").sum().over("query") > 0))


def _floods(pairs: pl.DataFrame) -> pl.DataFrame:
    """Far more clicks than the rest of the query and than other pictures get, and never a skip.

    A product's exact name looks the same, but that product is the obvious answer.
    """
    totals = pairs.group_by("picture").agg(pl.sum("clicks"))["clicks"].sort(descending=True)
    busy = totals[min(max(3, len(totals) // 100), len(totals) - 1)] if len(totals) else 0
    clicks = pl.col("clicks")
    return pairs.filter(
        clicks > max(_BUSY, _OUTLIER * busy),
        (clicks > _TRENDING) | (clicks > (clicks * pl.col("plausible")).sum().over("picture")),
        clicks > _OUTLIER * (clicks.sum().over("query") - clicks),
        clicks > _NEVER_SKIPPED * pl.col("impressions"),
        ~pl.col("obvious"),
    )


def _scattered(pairs: pl.DataFrame, scorer: Scorer) -> pl.Series:
    """Pictures chosen eagerly for many queries that they do not fit, and that have nothing to do with each other."""
    usual_rate = pairs.select(pl.sum("clicks") / pl.sum("examinations")).item()
    eager, count = pl.col("clicks") > pl.col("examinations") * usual_rate / 2, pl.col("queries").list.len()
    found = (
        pairs.filter(~pl.col("plausible"))
        .group_by("picture")
        .agg(pl.sum("clicks", "examinations"), queries=pl.col("query").filter(eager))
        .filter(eager, pl.col("clicks") >= _FEW_CLICKS, count >= _FEW_QUERIES)
    )
    if len(found) > max(10, pairs["picture"].n_unique() / 50):  # then it is the backbone that misreads people
        found = found.filter(count > 4 * count.median())
    related = is_one_subject(scorer, found["queries"].to_list(), pairs["query"].unique().to_list())
    return found["picture"].filter(~pl.Series(related, dtype=pl.Boolean))


def _unreachable(pairs: pl.DataFrame) -> pl.Series:
    """Pictures that are nearly always clicked where hardly anyone looks, for many queries or for unfit ones."""
    eager = pl.col("deep_clicks") > pl.col("deep_impressions") / 2
    return (
        pairs.filter(lists_skips())
        .group_by("picture")
        .agg(
            pl.sum("deep_clicks", "deep_impressions"),
            queries=eager.sum(),
            unfit=pl.col("deep_clicks").filter(eager & ~pl.col("plausible")).sum(),
        )
        .filter(eager, (pl.col("queries") >= _MANY_QUERIES) | (pl.col("unfit") >= _FEW_CLICKS))
    )["picture"]
