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
        put(rows, _pictures(path, rows.drop_in_place("image"), names))
        unknown += rows["picture"].null_count()
        tables.append(keep(rows, wanted).select(SCHEMA.names()))
    for part in recorded:
        tables.append(compact(part).with_columns(part["picture"]).filter(wanted).select(SCHEMA.names()))
    return Log(pl.concat(tables), unknown)


def _pictures(path: Path, images: pl.Series, names: Names) -> pl.Series:
    """As `Names.attach` does, but by the names' codes: a join would take more memory than the log."""
    distinct = images.unique(maintain_order=True).drop_nulls()
    codes = distinct.to_physical()
    by_code = pl.Series("picture", [], pl.Int64).clear(int(codes.to_numpy().max(initial=0)) + 1)
    by_code.scatter(codes, pl.Series(names.rows(distinct.to_list()), dtype=pl.Int64))
    pictures = by_code.gather(images.to_physical())
    unknown = distinct.filter(by_code.gather(codes).is_null())
    names.report(path, pictures.null_count(), len(pictures), next(iter(unknown.head(1)), ""))
    return pictures
