"""Search logs in each of their layouts, as one table with a row per result shown or clicked."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.catalog.names import Names
from retrieval.errors import InputError
from retrieval.events.columnwise import keep, put
from retrieval.events.importers import import_logs
from retrieval.events.schema import ACTION, SCHEMA, compact

__all__ = ["ACTION", "SCHEMA", "Log", "read_logs"]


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
    by_date = since is not None or until is not None
    wanted = pl.col("picture").is_not_null() & pl.col("query").is_not_null()
    if by_date:
        wanted &= pl.col("time").is_between(since or -math.inf, until or math.inf, closed="left")
    tables, unknown = [pl.DataFrame(schema=SCHEMA)], 0
    for path, rows in import_logs(paths, needs_times=by_date):
        if by_date and len(rows) and not rows["time"].count():
            raise InputError(f"{path} has no `time` column, which choosing by date needs; add one.")
        pictures, strays = names.attach(path, rows.drop_in_place("image").to_frame())
        unknown += strays
        put(rows, pictures["picture"])
        tables.append(keep(rows, wanted).select(SCHEMA.names()))
    for part in recorded:
        tables.append(compact(part).with_columns(part["picture"]).filter(wanted).select(SCHEMA.names()))
    return Log(pl.concat(tables), unknown)
