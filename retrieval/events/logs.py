"""Search logs in each of their layouts, as one table with a row per result shown or clicked."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.catalog.names import Names
from retrieval.errors import InputError
from retrieval.files.tables import Layout, numbers, read_batches, read_header, read_table, refuse, tidy
from retrieval.files.times import quick_times, read_times

_PLAIN = Layout(
    "a search log", ("query", "image"), ("clicked", "action", "position", "user", "search", "time", "language")
)
_UBI_QUERIES = Layout("a UBI query log", ("search", "query"), ("query_response_hit_ids", "user", "time", "language"))
_UBI_EVENTS = Layout("a UBI event log", ("search", "action_name", "image"), ("position",))
_CHOICES = "click|add.?to.?cart|purchase|download|select"  # actions that show a result was chosen

ACTION = pl.Enum(["click", "cart", "purchase", "download"])
SCHEMA = pl.Schema(
    {
        "query": pl.Categorical(),  # in lower case
        "language": pl.Categorical(),
        "picture": pl.Int64(),  # a row of the index
        "clicked": pl.Boolean(),
        "position": pl.Int32(),  # from 1
        "user": pl.UInt64(),  # hashed, as is the search
        "search": pl.UInt64(),
        "time": pl.Float64(),  # seconds since 1970
        "action": ACTION,  # null if not clicked
        "value": pl.Float32(),  # of a purchase, say
        "clicks": pl.Float32(),  # 1 or 0, or an aggregated row's count
        "impressions": pl.Float32(),  # 1, or an aggregated row's count
        "filtered": pl.Boolean(),  # shown under a filter, a sort or a pin
    }
)


@dataclass(frozen=True)
class Log:
    rows: pl.DataFrame
    unknown: int  # rows left out because they name no picture of the index


def read_logs(
    paths: Sequence[Path],
    names: Names,
    since: float | None = None,
    until: float | None = None,
    recorded: Iterable[pl.DataFrame] = (),
) -> Log:
    """Read the rows from `since` up to but not including `until`. `recorded` is the index's own log, in parts."""
    tables, unknown = [pl.DataFrame(schema=SCHEMA)], 0
    for path, batches in _sources(paths):
        table, strays = names.attach(path, pl.concat(map(_compact, batches)))
        unknown += strays
        table = _within(path, table, since, until)
        table = table.with_columns(pl.col("position") + (pl.col("position").min() == 0).cast(pl.Int32))
        tables.append(table.drop_nulls("picture").select(SCHEMA.names()))
    for part in map(_compact, recorded):  # its ids are exact, and a picture may since have gone
        table = _within(Path(), part.with_columns(picture=names.exact(part["image"])), since, until)
        tables.append(table.drop_nulls("picture").select(SCHEMA.names()))
    return Log(pl.concat(tables), unknown)


def is_log(path: Path) -> bool:
    """Whether a table holds searches, as against judgments or captions."""
    header = read_header(path, _PLAIN)
    found = _PLAIN.locate(header)
    graded = Layout("", ("relevance",)).locate(header)
    return "action_name" in header or ("query" in found and ("clicked" in found or ("time" in found and not graded)))


def _within(path: Path, table: pl.DataFrame, since: float | None, until: float | None) -> pl.DataFrame:
    def timed() -> pl.DataFrame:
        return table.with_columns(time=pl.col("time").fill_null(read_times(path, table["odd_time"])))

    if since is None and until is None:
        try:
            return timed()
        except InputError:  # nothing depends on the times, so an odd one stops nothing
            return table.with_columns(time=pl.lit(None, pl.Float64))
    if table["time"].null_count() == table["odd_time"].null_count() == len(table) > 0:
        raise InputError(f"{path} has no `time` column, which choosing by date needs; add one.")
    return timed().filter(pl.col("time").is_between(since or -math.inf, until or math.inf, closed="left"))


def _sources(paths: Sequence[Path]) -> Iterator[tuple[Path, Iterator[pl.DataFrame]]]:
    queries, events = [], []
    for path in paths:
        header = read_header(path, _PLAIN)
        found = _PLAIN.locate(header)
        if "action_name" in header and "query_id" in header:
            events.append(path)
        elif "user_query" in header and "query_id" in header and "image" not in found:
            queries.append(path)
        else:
            yield path, _plain(path, found)
    if bool(queries) != bool(events):
        lacking = "events" if queries else "queries"
        raise InputError(f"{(queries + events)[0]} is half of a UBI log; give its {lacking} as another --log.")
    if queries:
        yield events[0], _ubi(queries, events)


def _plain(path: Path, found: Container[str]) -> Iterator[pl.DataFrame]:
    for table in read_batches(path, _PLAIN):
        clicked: pl.Series | pl.Expr = pl.lit(True)
        if "clicked" in found:
            clicked = numbers(path, table, "clicked", truths=True).fill_null(0) > 0
        elif "action" in found:  # a row for each impression and each click
            clicked = pl.col("action").str.to_lowercase().str.contains(_CHOICES).fill_null(False)
        yield table.with_columns(clicked=clicked, position=_positions(path, table)).drop("action")


def _ubi(query_files: list[Path], event_files: list[Path]) -> Iterator[pl.DataFrame]:
    searches = pl.concat(read_table(path, _UBI_QUERIES) for path in query_files).unique(
        "search", keep="first", maintain_order=True
    )
    clicks = pl.concat(
        table.with_columns(position=_positions(path, table))
        .filter(pl.col("action_name").str.to_lowercase().str.contains(_CHOICES))
        .select("search", "image", "position", clicked=True)
        .drop_nulls("image")
        for path in event_files
        for table in read_batches(path, _UBI_EVENTS)
    )
    hits = pl.col("query_response_hit_ids").str.json_decode(pl.List(pl.String))
    shown = (
        searches.select("search", image=hits, position=pl.int_ranges(1, hits.list.len() + 1, dtype=pl.Int32))
        .explode("image", "position")
        .drop_nulls("image")
    )
    results = shown.join(clicks, on=["search", "image"], how="full", coalesce=True, maintain_order="left_right")
    yield results.select(
        "search", "image", pl.col("clicked").fill_null(False), pl.coalesce("position", "position_right")
    ).join(searches, on="search", maintain_order="left")


def _positions(path: Path, table: pl.DataFrame) -> pl.Series:
    positions = numbers(path, table, "position")
    refuse(path, table.filter(~positions.is_between(0, 1e9)), "position", "count results from 0 or from 1")
    return positions.cast(pl.Int32)


def _compact(table: pl.DataFrame) -> pl.DataFrame:
    """Some tens of bytes a row, however long the texts."""
    usual = {
        "action": pl.when("clicked").then(pl.lit("click")),
        "value": pl.lit(None),
        "clicks": pl.col("clicked"),
        "impressions": pl.lit(1),
        "filtered": pl.lit(False),
    }
    return (
        table.with_columns(tidy("query"), **{name: value for name, value in usual.items() if name not in table})
        .drop_nulls("query")
        .with_columns(seconds=quick_times(pl.col("time")))
        .select(
            pl.col("query").str.to_lowercase().cast(pl.Categorical),
            pl.col("image", "language").cast(pl.Categorical),
            pl.col("seconds").alias("time"),
            pl.when(pl.col("seconds").is_null()).then("time").cast(pl.Categorical).alias("odd_time"),
            "clicked",
            "position",
            *(pl.col(name).cast(SCHEMA[name]) for name in usual),
            *(pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in ("user", "search")),
        )
    )
