"""Puts a log's rows together into searches."""

import polars as pl

from retrieval.events.columnwise import keep, picked, put, scatter

_DAY = 86_400
_CREDITED_FOR = 7 * _DAY  # how long after a click a purchase still belongs to its search


def forget_ids_of_texts(rows: pl.DataFrame) -> None:
    """A `query_id` can stand for the query's text. Its searches then seem to be one, which shows each result often."""
    shown = rows.head(200_000).filter(~pl.col("clicked")).drop_nulls(["search", "query", "image"])
    one_each = shown["search"].n_unique() == shown["query"].n_unique()
    if len(shown) and one_each and len(shown) > 3 * shown.n_unique(["search", "image"]):
        put(rows, rows["search"].clear(len(rows)))


def tell_searches_apart(rows: pl.DataFrame) -> pl.DataFrame:
    """Number the searches where neither ids nor times can: a date or a minute holds many of one popular query.

    A search ends where the query changes or the positions start again. A report's row stands alone.
    """
    if not rows["search"].has_nulls():
        return rows
    is_coarse = rows["time"] % (60 if (rows["time"] % 60 == 0).all() else _DAY) == 0
    if not is_coarse.any():
        return rows
    same = (pl.col(name).eq_missing(pl.col(name).shift()) for name in ("query", "user", "time"))
    onward = (pl.col("position").diff() > 0) & (pl.col("image") != pl.col("image").shift())
    goes_on = pl.all_horizontal(*same, onward, pl.col("impressions") == 1).fill_null(False)
    number = (~goes_on).cum_sum().hash() ^ pl.col("time").hash(1) ^ pl.col("query").to_physical().hash(2)
    put(rows, pl.col("search").fill_null(pl.when(is_coarse).then(number)))
    return rows


def link_events(rows: pl.DataFrame) -> pl.DataFrame:
    """Give each event its search's query, and make one row of all that happened to a result in a search."""
    _credit_outcomes(rows)
    if rows["user"].count() and rows["search"].has_nulls():  # one user's events for a query on a day are one search
        own = pl.col("user") ^ pl.col("query").to_physical().hash(1) ^ (pl.col("time") // _DAY).hash(2)
        put(rows, pl.col("search").fill_null(pl.when(pl.col("query").is_not_null()).then(own)))
    if not rows["search"].count():
        return rows
    _share_context(rows)
    return _merged(rows)


def _credit_outcomes(rows: pl.DataFrame) -> None:
    """A purchase seldom names a search. It belongs to the one in which that user last chose that result."""
    has_search = pl.col("query").is_not_null() | pl.col("search").is_not_null()
    if not rows.select((pl.col("action") != "click").and_(~has_search).any()).item():
        return
    chosen = picked(rows, rows["clicked"]).drop_nulls(["user", "image", "time"]).sort("time")
    outcomes = chosen.filter(~has_search, pl.col("action") != "click").select("row", "user", "image", "time")
    clicks = chosen.filter(has_search).select("user", "image", "time", "query", "search", "language", then="time")
    credited = outcomes.join_asof(
        clicks, on="time", by=["user", "image"], tolerance=_CREDITED_FOR, check_sortedness=False
    ).drop_nulls("then")
    scatter(rows, credited.select("row", "query", "search", "language", time="then"))


def _share_context(rows: pl.DataFrame) -> None:
    """What one event of a search says of it holds for the others."""
    for name in (name for name in ("query", "language", "user", "time") if 0 < rows[name].count() < len(rows)):
        saying = rows.select(pl.when(pl.col(name).is_not_null()).then("search")).to_series()
        firsts = (saying.is_first_distinct() & saying.is_not_null()).arg_true()
        shared = rows["search"].replace_strict(saying.gather(firsts), firsts, default=None)
        put(rows, rows[name].fill_null(rows[name].gather(shared)))
    if rows["filtered"].any():
        searches = rows["search"].filter(rows["filtered"]).unique()
        put(rows, rows["filtered"] | rows["search"].is_in(searches.implode()).fill_null(False))


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    key = pl.col("search") ^ pl.col("query").to_physical().hash(1) ^ pl.col("image").to_physical().hash(2)
    keys = rows.select(key).to_series()
    is_repeated = keys.is_in(_repeats(keys).implode()).fill_null(False)
    merged = (
        picked(rows, is_repeated)
        .group_by(keys.filter(is_repeated).alias("key"))
        .agg(
            pl.col("row", "time").min(),
            pl.col("clicked").any(),
            pl.col("position").first(ignore_nulls=True),
            pl.col("value", "clicks", "impressions", "action").max(),
        )
    )
    scatter(rows, merged.drop("key"))
    return keep(rows, (~is_repeated).scatter(merged["row"], True))


def _repeats(keys: pl.Series) -> pl.Series:
    """Sorting takes a fraction of the memory of `is_duplicated`."""
    ordered = keys.drop_nulls().sort()
    return ordered[1:].filter(ordered[1:] == ordered[:-1])
