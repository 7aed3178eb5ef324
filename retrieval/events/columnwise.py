"""Changes to a table that may fill half the memory. polars would copy it whole; these copy a column at a time."""

from collections.abc import Iterable
from itertools import accumulate

import polars as pl


def stacked(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """A chunk for each part. A column that was made empty takes no memory, unlike one that came out so."""
    return pl.concat(
        pl.DataFrame([column.rechunk() if column.count() else column.clear(len(part)) for column in part])
        for part in parts
    )


def put(rows: pl.DataFrame, column: pl.Expr | pl.Series) -> None:
    """Like `with_columns`, in place. The column is cut into the same chunks as the others, or they would be joined."""
    values = column if isinstance(column, pl.Series) else rows.select(column).to_series()
    lengths = rows.to_series().chunk_lengths()
    values = pl.concat(map(values.slice, accumulate(lengths, initial=0), lengths))
    if values.name in rows:
        rows.replace_column(rows.get_column_index(values.name), values)
    else:
        rows.insert_column(rows.width, values)


def picked(rows: pl.DataFrame, mask: pl.Series) -> pl.DataFrame:
    """A copy of some rows, with their numbers as `row`."""
    return pl.DataFrame([mask.arg_true().alias("row"), *(column.filter(mask) for column in rows)])


def scatter(rows: pl.DataFrame, changes: pl.DataFrame) -> None:
    """Write each of the other columns of `changes` at its `row`."""
    if len(changes):
        numbers = pl.int_range(len(changes), dtype=pl.UInt32, eager=True)
        source = numbers.clear(len(rows)).scatter(changes["row"], numbers)
        for column in changes.drop("row"):
            if not column.equals(rows[column.name].gather(changes["row"])):
                put(rows, rows[column.name].zip_with(source.is_null(), column.gather(source)))


def keep(rows: pl.DataFrame, mask: pl.Expr | pl.Series) -> pl.DataFrame:
    """Like `filter`, but it uses `rows` up."""
    kept = mask if isinstance(mask, pl.Series) else rows.select(mask).to_series()
    if kept.all(ignore_nulls=False):
        return rows
    return pl.DataFrame([rows.drop_in_place(name).filter(kept) for name in rows.columns])
