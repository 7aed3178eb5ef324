"""From the rows of a log to searches: each result once, a vote for each user, and the later searches held out."""

import numpy as np
import polars as pl

LAST_POSITION = 50  # later ones count as this one
_MOST_PER_USER = 10  # times the clicks of the median user
_MOST_LATER, _FEW_LATER = 0.2, 1000  # a share of all searches; searches
_COUNTED = (pl.col("clicks") > 1) | (pl.col("impressions") > 1)  # an aggregated row


def once_per_search(rows: pl.DataFrame) -> pl.DataFrame:
    """A result logged twice in one search, as shown and as clicked or as clicked and bought, becomes one row.

    Where searches have no id, the same query at the same moment is the same search. A time on the full minute may be
    a whole day's or hour's, and tells nobody apart.
    """
    exact = pl.col("time").is_not_null() & ((pl.col("time") % 60 != 0) | pl.col("user").is_not_null())
    search = pl.coalesce("search", pl.when(exact).then(pl.struct("time", "user").hash()))
    rows = rows.with_columns(search=pl.when(~_COUNTED).then(search))
    merged = (
        rows.filter(pl.col("search").is_not_null())
        .group_by("search", "query", "picture", maintain_order=True)
        .agg(
            pl.col("clicked", "filtered").any(),
            pl.col("position", "time").min(),
            pl.col("clicks", "impressions", "value").max(),
            pl.col("language", "user").first(),
            pl.max("action"),
        )
    )
    return pl.concat([merged.select(rows.columns), rows.filter(pl.col("search").is_null())])


def votes(rows: pl.DataFrame) -> pl.DataFrame:
    """A user has one vote on a query and picture, and the busiest users' `clicks` and `impressions` are scaled down.

    The position is 0 where it is unknown.
    """
    rows = rows.with_columns(pl.col("position").fill_null(0).clip(0, LAST_POSITION))
    named = pl.col("user").is_not_null()
    own = (
        rows.filter(named)
        .group_by("user", "query", "language", "picture", maintain_order=True)
        .agg(pl.col("clicked").any(), pl.col("position").min(), pl.col("time", "search").max(), pl.max("action"))
    )
    usual = own.filter("clicked")["user"].value_counts()["count"].to_numpy()
    most = _MOST_PER_USER * float(np.median(usual)) if len(usual) else 1.0
    vote = (most / pl.col("clicked").sum().over("user")).clip(upper_bound=1).cast(pl.Float32)
    own = own.with_columns(clicks=vote * pl.col("clicked"), impressions=vote)
    return pl.concat([own, rows.filter(~named).select(own.columns)])


def count_clicks(rows: pl.DataFrame) -> int:
    return round(rows["clicks"].cast(pl.Float64).sum())


def lists_skips() -> pl.Expr:
    """Whether the log says, for a row's query, what was shown and not chosen."""
    return (pl.col("impressions") > pl.col("clicks")).any().over("query")


def hold_out_later(rows: pl.DataFrame, trained_until: float | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the earlier searches and the later ones: about half of those since `trained_until`, up to a fifth of all.

    Where times do not tell searches apart, the later ones are a fifth of them drawn at random.
    """
    times = rows.filter("clicked").unique(["search", "time"])["time"].drop_nulls().sort().to_numpy()
    new = len(times) - times.searchsorted(trained_until or -np.inf, "right")
    count = int(min(max(new / 2, _FEW_LATER), _MOST_LATER * len(times)))
    if count and rows["time"].count() > len(rows) / 2:
        cut = times[-count] if times[-count] > times[0] else np.append(times[times > times[0]], np.inf)[0]
        later = (pl.col("time") >= cut).fill_null(False)
        if 0 < (times >= cut).mean() <= 0.5:
            return rows.filter(~later), rows.filter(later)
    return _draw_apart(rows)


def _draw_apart(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Whole searches where they have ids, else single clicks and impressions."""
    random = np.random.default_rng(len(rows))
    clicks, shown = (rows[name].to_numpy().round().astype(int) for name in ("clicks", "impressions"))
    drawn = [pl.Series(random.binomial(count, _MOST_LATER)) for count in (clicks, (shown - clicks).clip(0))]
    whole = pl.col("search").hash(len(rows)) % 100 < 100 * _MOST_LATER
    named = pl.col("search").is_not_null()
    later_clicks = pl.when(named).then(whole * pl.col("clicks")).otherwise(drawn[0])
    later_shown = pl.when(named).then(whole * pl.col("impressions")).otherwise(drawn[0] + drawn[1])

    def part(own_clicks: pl.Expr, own_shown: pl.Expr) -> pl.DataFrame:
        own = rows.with_columns(clicks=own_clicks.cast(pl.Float32), impressions=own_shown.cast(pl.Float32))
        clicked = pl.col("clicks") > 0
        return own.filter(pl.col("impressions") > 0).with_columns(
            clicked=clicked, action=pl.when(clicked).then("action")
        )

    earlier = part(pl.col("clicks") - later_clicks, pl.col("impressions") - later_shown)
    return earlier, part(later_clicks, later_shown)


def popular_queries(rows: pl.DataFrame, most: int = 50_000) -> dict[str, int]:
    """The texts that at least 3 users, or 5 searches without a user, found something with; and how many did."""
    clicks = rows.filter("clicked").with_columns(pl.col("query").cast(pl.String))
    anonymous = pl.col("user").is_null()
    unnumbered = anonymous & pl.col("search").is_null()  # the clicks on one picture were each a search of their own
    counts = (
        clicks.with_columns(apart=(pl.col("clicks") * unnumbered).sum().over("query", "picture"))
        .group_by("query")
        .agg(
            users=pl.col("user").drop_nulls().n_unique(),
            searches=pl.col("search").filter(anonymous).drop_nulls().n_unique() + pl.max("apart").cast(pl.UInt32),
        )
        .filter((pl.col("users") >= 3) | (pl.col("searches") >= 5))
        .select("query", count=pl.col("users") + pl.col("searches"))
    )
    return dict(counts.sort("count", "query", descending=[True, False]).head(most).iter_rows())
