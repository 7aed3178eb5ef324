"""CSV and its kin. Python's reader defines the result; polars reads the blocks on which the two must agree."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from retrieval.errors import InputError
from retrieval.files.cells import (
    HEADER_WITHIN,
    Batch,
    Fit,
    Row,
    batches_of,
    check_width,
    find_header,
    no_rows,
    numbered,
)
from retrieval.files.text import BLOCK, read_lines, split_lines

LONGEST_CELL = 1_000_000  # characters
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))


def read_delimited(path: Path, stream: IO[str], start: str, fit: Fit) -> Iterator[Batch]:
    """`start` is the lines that were already read. The first batch has no rows, as some callers want only a header."""
    head = split_lines(start)
    separator = max(",\t;|", key=lambda separator: _best_fit(head[:HEADER_WITHIN], separator, fit))
    parser = _Parser(path, stream, separator, quoted=separator != "\t" or _is_quoted(head))
    rows = (row for row in parser.rows(head) if any(row[1]))
    top = list(islice(rows, HEADER_WITHIN))
    at = find_header([cells for _, cells in top], fit)
    header = list(top[at][1]) if top else []
    yield no_rows(header)
    yield from batches_of(path, header, chain(top[at + 1 :], rows))
    while block := read_lines(path, stream, BLOCK):
        if (table := parser.regular(block, len(header))) is not None:
            yield header, table
        else:
            yield from batches_of(path, header, (row for row in parser.rows(split_lines(block)) if any(row[1])))


@dataclass
class _Parser:
    path: Path
    stream: IO[str]
    separator: str
    quoted: bool
    line: int = 1  # on which the next row starts

    def rows(self, lines: list[str]) -> Iterator[Row]:
        """The rows that start on these lines. The last may go on in the stream."""
        first, separators = self.line, 0

        def counted() -> Iterator[str]:
            nonlocal separators
            for text in chain(lines, iter(lambda: read_lines(self.path, self.stream), "")):
                separators += text.count(self.separator)
                check_width(self.path, self.line, separators - LONGEST_CELL)  # before the cells fill the memory
                yield text

        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(counted(), delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                check_width(self.path, self.line, len(cells))
                yield self.line, cells
                self.line, separators = first + reader.line_num, 0
                if reader.line_num >= len(lines):
                    return
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {self.line}: {error}; put the cell in quotes, and double the quotes in it."
            ) from None

    def regular(self, block: str, width: int) -> pl.DataFrame | None:
        """The block's cells, if it has a row on each line and quotes only around whole cells."""
        if block.startswith("\ufeff"):  # polars would drop it
            return None
        lines = pl.Series([block]).str.strip_suffix("\n").str.split("\n").explode(empty_as_null=False)
        if len(lines) * width > 2 * len(block) or lines.str.len_bytes().gt(LONGEST_CELL).any():
            return None
        if "\r" in block and (lines := lines.str.strip_suffix("\r")).str.contains("\r", literal=True).any():
            return None
        cell = rf'(?:"(?:[^"]|"")*"|[^"{self.separator}]*)'
        with_quotes = lines.filter(lines.str.contains('"', literal=True)) if self.quoted else lines.clear()
        if not with_quotes.str.contains(rf"^{cell}(?:[{self.separator}]{cell})*$").all():
            return None
        try:
            table = pl.read_csv(
                block.encode(),
                has_header=False,
                separator=self.separator,
                quote_char='"' if self.quoted else None,
                schema=dict.fromkeys((f"column_{at}" for at in range(width)), pl.String),
            )
        except pl.exceptions.PolarsError:
            return None
        if len(table) != len(lines):
            return None
        self.line += len(table)
        return numbered(table, self.line - len(table))


def _best_fit(lines: list[str], separator: str, fit: Fit) -> tuple[int, int]:
    rows = [next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []) for line in lines]
    return max(((fit(row), len(row)) for row in rows), default=(0, 0))


def _is_quoted(head: list[str]) -> bool:
    """Spreadsheets quote tab-separated cells; most programs do not, and a quote is then just a character."""
    if not any(line.startswith('"') or '\t"' in line for line in head):
        return False
    long_cells: list[str] = []
    try:
        for row in csv.reader((line[: 2 * LONGEST_CELL] for line in head), delimiter="\t", strict=True):
            long_cells += (cell for cell in row if "\n" in cell)
    except csv.Error as error:
        if not (long_cells and "end of data" in str(error)):  # where cells span lines, the sample can end inside one
            return False
    return not any("\t" in cell for cell in long_cells)
