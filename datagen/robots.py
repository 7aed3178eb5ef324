"""Takes repeats and robots out of a search log, before anything is learned from it."""

import polars as pl

_MOST_REPEATS = 30  # times that one person may plausibly choose one picture
_OUTLIER = 10  # times more clicks than anything comparable
_BUSY = 100  # clicks below which no picture is suspect


def without_robots(rows: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Return the rows to learn from, and how many clicks were dropped as a robot's."""
    clicks = rows.with_row_index("row").filter("clicked")
    known, anonymous = clicks.filter(pl.col("user").is_not_null()), clicks.filter(pl.col("user").is_null())
    repeats = known.filter(pl.len().over("user", "picture") > _MOST_REPEATS)
    suspects = pl.concat([repeats, anonymous.filter(_floods(anonymous))])
    # A robot's searches go too: the results that it passed over say nothing either.
    kept = rows.with_row_index("row").join(suspects, on="row", how="anti", maintain_order="left")
    kept = kept.join(suspects, on=["search", "query"], how="anti", maintain_order="left").drop("row")
    return _once_per_search(kept), len(suspects)


def _once_per_search(rows: pl.DataFrame) -> pl.DataFrame:
    """A result logged twice in one search, as shown and as clicked or as clicked twice, becomes one row.

    Where searches have no id, the same query at the same moment is the same search.
    """
    search = pl.coalesce("search", pl.when(pl.col("time").is_not_null()).then(pl.struct("time", "user").hash()))
    rows = rows.with_columns(search=search)
    merged = (
        rows.filter(pl.col("search").is_not_null())
        .group_by("search", "query", "picture", maintain_order=True)
        .agg(
            pl.col("clicked", "filtered").any(),
            pl.col("position", "time").min(),
            pl.col("language", "user").first(),
            pl.col("action", "value", "clicks", "impressions").max(),
        )
    )
    return pl.concat([merged.select(rows.columns), rows.filter(pl.col("search").is_null())])


def _floods(clicks: pl.DataFrame) -> pl.Expr:
    """With no user to go by, a robot shows as a count far beyond its query's others, or other pictures'."""
    counts = clicks["picture"].value_counts()["count"].sort(descending=True)
    busy = counts[min(max(3, len(counts) // 100), len(counts) - 1)] if len(counts) else 0
    pair, query = pl.len().over("query", "picture"), pl.len().over("query")
    one_query = (pair > _MOST_REPEATS) & (pair > _OUTLIER * (query - pair))
    return one_query | (pl.len().over("picture") > max(_BUSY, _OUTLIER * busy))
