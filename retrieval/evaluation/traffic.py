"""How search is doing with its users: by day, and for the queries that are top, failing or rising."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from retrieval.errors import InputError
from retrieval.events.recorded import journal_files
from retrieval.events.retention import thinned_counts
from retrieval.events.visits import no_lines, summary_of

MOST_DAYS = 366
_LISTED = 50  # queries of each kind
_TELLING = 5  # searches from which a query's click rate, or its rise, says something
_POOR = 0.25  # of the usual click rate
_ACTIONS = {"carts": "cart", "downloads": "download", "purchases": "purchase"}
_SUMS = ("searches", "clicked", "counted", "unmatched")  # `counted`: those whose number of matches was recorded
_DAY = pl.from_epoch(pl.col("time").cast(pl.Int64)).dt.date().alias("day")
_RATES = {
    "click_rate": (pl.col("clicked") / pl.col("searches")).fill_nan(None),
    "no_match_rate": (pl.col("unmatched") / pl.col("counted")).fill_nan(None),
}

Figures = dict[str, Any]


@dataclass(frozen=True)
class Traffic:
    total: Figures
    days: list[Figures]  # oldest first, in UTC
    top: list[Figures]
    failing: list[Figures]
    rising: list[Figures]
    recent_days: int  # the last so many, in which those have risen


def traffic(index: Path, days: int, listed: int = _LISTED) -> Traffic:
    """Over the last `days`, today included."""
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"A report covers 1 to {MOST_DAYS} days; ask for a number between them.")
    today, recent_days = datetime.now(UTC).date(), max(1, days // 4)
    first = today - timedelta(days - 1)
    lines, dropped = _read(index, first)
    visits = (
        lines.drop_nulls("visit")
        .group_by("visit")
        .agg(pl.first("day", "query"), pl.max("total"), pl.col("thinned").all(), clicked=pl.col("action").count() > 0)
        .with_columns(searches=1, counted=pl.col("total").is_not_null(), unmatched=pl.col("total") == 0)
        .with_columns(pl.col(_SUMS).fill_null(0).cast(pl.Int32))
        .collect()
    )
    actions = (
        lines.filter(pl.col("action").is_in(_ACTIONS.values()))
        .unique(["result", "action"], keep="last")
        .select(
            "day",
            *((pl.col("action") == action).cast(pl.Int32).alias(name) for name, action in _ACTIONS.items()),
            revenue=pl.when(pl.col("action") == "purchase").then("value"),
        )
        .collect()
    )
    calendar = pl.date_range(first, today, eager=True).to_frame("day")
    parts = pl.concat([calendar, visits.select("day", *_SUMS), actions, dropped], how="diagonal_relaxed")
    by_day = parts.filter(pl.col("day") <= today).group_by("day").sum().sort("day")
    (total,) = _figures(by_day.drop("day").sum())
    # A thinned file has lost its searches without a click, so it would flatter every query.
    queries = (
        visits.filter(~pl.col("thinned"))
        .group_by("query")
        .agg(pl.sum(*_SUMS), recent=(pl.col("day") > today - timedelta(recent_days)).sum())
        .with_columns(pl.col("query").cast(pl.String))
    )
    return Traffic(
        total,
        _figures(by_day.with_columns(pl.col("day").cast(pl.String))),
        _first(queries, pl.col("searches"), listed),
        _failing(queries, total["click_rate"] or 0, listed),
        _rising(queries, listed),
        recent_days,
    )


def _read(index: Path, first: date) -> tuple[pl.LazyFrame, pl.DataFrame]:
    """The lines since a day, and the counts of the searches that thinning has dropped."""
    tables, dropped = [no_lines().with_columns(thinned=False)], []
    for file in journal_files(index):
        if (day := date.fromisoformat(file.name[:8])) >= first:
            counts = thinned_counts(file)
            tables.append(summary_of(file).with_columns(thinned=counts is not None))
            dropped += [(day, counts["searches"], counts["searches"], counts["unmatched"])] if counts else []
    schema = {"day": pl.Date(), **dict.fromkeys(("searches", "counted", "unmatched"), pl.Int32())}
    lines = pl.concat(tables).lazy().with_columns(_DAY).filter(pl.col("day") >= first)
    return lines, pl.DataFrame(dropped, schema, orient="row")


def _failing(queries: pl.DataFrame, usual_click_rate: float, listed: int) -> list[Figures]:
    unmatched = 2 * pl.col("unmatched") > pl.col("counted")
    unclicked = (pl.col("searches") >= _TELLING) & (_RATES["click_rate"] < _POOR * usual_click_rate)
    failing = queries.filter(unmatched | unclicked).with_columns(
        problem=pl.when(unmatched).then(pl.lit("no match")).otherwise(pl.lit("few clicks"))
    )
    return _first(failing, pl.col("searches") - pl.col("clicked"), listed)


def _rising(queries: pl.DataFrame, listed: int) -> list[Figures]:
    """Against each query's earlier share of all searches, so that a busy week does not make everything rise."""
    recent, earlier = pl.col("recent"), pl.col("searches") - pl.col("recent")
    expected = pl.col("expected")
    rising = queries.with_columns(expected=earlier * recent.sum() / earlier.sum()).filter(
        expected.is_finite(), recent >= _TELLING, recent > 2 * expected
    )
    return _first(rising, (recent - expected) / (expected + 1).sqrt(), listed)


def _first(queries: pl.DataFrame, by: pl.Expr, listed: int) -> list[Figures]:
    ranked = queries.with_columns(rank=by).top_k(listed, by=["rank", "query"], reverse=[False, True])
    return _figures(ranked.sort("rank", "query", descending=[True, False]).drop("rank"))


def _figures(table: pl.DataFrame) -> list[Figures]:
    return table.with_columns(**_RATES).drop("counted").to_dicts()
