"""A table's columns of text as numbers, counts and truths."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from retrieval.files.tables import refuse

NOTHING = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n", "undefined", "(not set)")  # ways to write an empty cell
TRUE = ("true", "yes", "y", "t", "x", "wahr", "vrai", "ja", "oui", "sí", "si")
FALSE = ("false", "no", "n", "f", "falsch", "faux", "nein", "non")


def known(cells: pl.Series, blanks: tuple[str, ...] = NOTHING) -> pl.Series:
    """Null in place of the words that stand for nothing."""
    spellings = list({spell(word) for word in blanks for spell in (str, str.lower, str.upper, str.title)} | {"NaN"})
    blank = cells.is_in(spellings)
    return cells.set(blank.fill_null(False), None) if blank.any() else cells


def by_value(column: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Convert each distinct value once, as long tables repeat theirs. Null stays null."""
    if not column.count():
        return convert(column.clear()).clear(len(column)).alias(column.name)
    runs = column.rle().struct["value"]  # a search's rows are together, and runs are quicker to find than repeats
    distinct = runs.unique().drop_nulls()
    places = runs.replace_strict(distinct, pl.int_range(len(distinct), dtype=pl.UInt32, eager=True), default=None)
    return convert(distinct.alias(column.name)).gather(places.gather(column.rle_id())).alias(column.name)


def numbers(path: Path, table: pl.DataFrame, column: str, truths: bool = False) -> pl.Series:
    """A column as numbers; with `truths`, yes and no in their usual spellings count as 1 and 0."""

    def usual(text: pl.Series) -> pl.Series:
        text = text.str.normalize("NFKC").str.to_lowercase().replace(dict.fromkeys(NOTHING))
        text = text.str.replace(r"^(-?\d+),(\d{1,2}|\d{4,})$", "$1.$2")
        return text.replace(dict.fromkeys(TRUE, "1") | dict.fromkeys(FALSE, "0")) if truths else text

    values = table[column].cast(pl.Float64, strict=False)
    if values.null_count() == table[column].null_count() and values.is_finite().all():
        return values
    text = by_value(table[column], usual)
    values = text.cast(pl.Float64, strict=False)
    wrong = text.is_not_null() & ~values.is_finite().fill_null(False)
    refuse(path, table.filter(wrong), column, "write a number, or yes or no" if truths else "write a number")
    return values


def counts(path: Path, table: pl.DataFrame, column: str) -> pl.Series:
    """A column of counts, or of yes and no. A report may group their thousands."""
    text = table[column]
    if text.str.len_bytes().gt(4).any():
        dotted = text.str.contains(r"^[1-9]\d{0,2}\.\d{3}$")
        if dotted.sum() == text.str.contains(".", literal=True).sum():  # no other number shows a decimal point
            refuse(path, table.filter(dotted), column, "write counts without a point between thousands")
        grouped = text.str.contains(r"^[1-9]\d{0,2}([,'’\s]\d{3})+$")
        table = table.with_columns(text.str.replace_all(r"\D", "").zip_with(grouped.fill_null(False), text))
    return numbers(path, table, column, truths=True).clip(0, 1e12)
