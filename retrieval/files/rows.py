"""The rows of a file, whatever its format, as cells of text. `tables` gives them meaning."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from retrieval.files.cells import Batch, Fit
from retrieval.files.delimited import read_delimited
from retrieval.files.records import read_json, read_parquet
from retrieval.files.text import first_bytes, open_text, read_lines
from retrieval.files.workbooks import read_workbook

_SAMPLE = 1 << 20  # characters
_JSON = re.compile(r"(\s*(```|//|#).*\n){0,9}\s*(\{|\[\s*[{\]])")  # a comment above it is then refused as JSON's fault


def read_rows(path: Path, fit: Fit) -> Iterator[Batch]:
    """Yield a header and a batch of the rows below it, at least once. Empty rows and repeated headers are left out."""
    for header, table in _read(path, fit):
        for cells in ([""] * len(header), header, ["```", *[""] * len(header)][: len(header)]):  # Markdown's fence
            table = _without(table, cells)
        yield header, table


def _read(path: Path, fit: Fit) -> Iterator[Batch]:
    magic = first_bytes(path)
    if magic == b"PAR1":
        yield from read_parquet(path)
    elif magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        yield from read_workbook(path, fit)
    else:
        with open_text(path) as stream:
            start = read_lines(path, stream, _SAMPLE)
            is_json = _JSON.match(start, 0, _SAMPLE)
            yield from read_json(path, stream, start) if is_json else read_delimited(path, stream, start, fit)


def _without(table: pl.DataFrame, cells: list[str]) -> pl.DataFrame:
    """Drop the rows that have these cells. Most batches have none, and their first column shows it."""
    same = pl.repeat(True, len(table), eager=True)
    for at, cell in enumerate(cells):
        if not same.any():
            return table
        same &= table[:, at].fill_null("").str.strip_chars_start(" ") == cell.lstrip(" ")
    return table.filter(~same)
