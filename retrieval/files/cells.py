"""What every format is read into: a header, and batches of cells as text."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from retrieval.errors import InputError

Row = tuple[int, Sequence[str]]  # the line it starts on, and its cells
Batch = tuple[list[str], pl.DataFrame]  # a header; a column of text for each of its names, then LINE
Fit = Callable[[list[str]], int]  # how well a row would do as the header

LINE = "\0line"  # the column of line numbers; no file's own column can have this name
HEADER_WITHIN = 50  # rows
MOST_COLUMNS = 16_384  # as in Excel
BATCH = 1_000_000  # cells


def check_width(path: Path, line: int, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{path}, line {line}: there are over {MOST_COLUMNS:,} columns; keep those that are needed.")


def find_header(top: Sequence[Sequence[str]], fit: Fit) -> int:
    """Notes above the header are passed over."""
    return max(range(len(top)), key=lambda at: fit(list(top[at])), default=0)


def batches_of(path: Path, header: list[str], rows: Iterable[Row]) -> Iterator[Batch]:
    rows, width = iter(rows), len(header)
    while batch := list(islice(rows, BATCH // max(width, 10))):
        for line, cells in batch:
            if len(cells) > width and "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {width} columns; "
                    "put cells that hold the separator in quotes."
                )
        columns = islice(zip_longest(header, *(cells for _, cells in batch)), width)
        table = pl.DataFrame([pl.Series(str(at), cells[1:], pl.String) for at, cells in enumerate(columns)])
        yield header, table.hstack([pl.Series(LINE, [line for line, _ in batch], pl.UInt32)])


def numbered(table: pl.DataFrame, first_line: int) -> pl.DataFrame:
    """For a table with a row on each line."""
    table.columns = list(map(str, range(table.width)))
    return table.with_columns(pl.int_range(first_line, first_line + len(table), dtype=pl.UInt32).alias(LINE))


def no_rows(header: list[str]) -> Batch:
    schema = dict.fromkeys(map(str, range(len(header))), pl.String())
    return header, pl.DataFrame(schema=schema | {LINE: pl.UInt32()})


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()  # JSON can hold half a character
    if value is None or value != value:  # NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # spreadsheets hold whole numbers, ids too, as floats
    if isinstance(value, list | bool):
        return as_text(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)
