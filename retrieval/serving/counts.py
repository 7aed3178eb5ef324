"""How many pictures have each value of a field."""

import operator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from retrieval.catalog.filters import Filters, number_key, value_key
from retrieval.files.amounts import amount
from retrieval.index.generation import Generation
from retrieval.serving import limits

_TESTS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}


@dataclass(frozen=True)
class _Column:
    pictures: np.ndarray  # for each cell: its picture's row,
    codes: np.ndarray  # and its place among the distinct values
    values: list[str]  # as first spelled
    code_of: dict[str, int]  # by `value_key`
    numbers: np.ndarray  # of each value, or NaN


class Counter:
    """Every picture is a hit of every query, somewhere down the list; so counts depend on the filters alone."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation
        self._column = cache(lambda field: _read_column(generation, field))
        self._field_of = {number_key(field): field for field in generation.record.fields}

    def counts(self, field: str, filters: Filters) -> list[tuple[str, int]]:
        """The commonest values, with the hits that choosing each instead of this field's present values would give."""
        passing = ~self._generation.points["down"].to_numpy()
        for name, keys in filters.values:
            if name != field.casefold():
                column = self._column(next(f for f in self._field_of.values() if f.casefold() == name))
                passing &= self._having(column, [column.code_of[key] for key in keys if key in column.code_of])
        for key in {bound.key for bound in filters.bounds}:
            column = self._column(self._field_of[key])
            within = [_TESTS[bound.kind](column.numbers, bound.limit) for bound in filters.bounds if bound.key == key]
            passing &= self._having(column, np.flatnonzero(np.all(within, axis=0)))
        column = self._column(field)
        counts = np.bincount(column.codes[passing[column.pictures]], minlength=len(column.values))
        commonest = np.argsort(-counts, stable=True)[: limits.COUNTED_VALUES]
        return [(column.values[code], int(counts[code])) for code in commonest if counts[code]]

    def distinct(self, field: str) -> int:
        return len(self._column(field).values)

    def extent(self, field: str) -> tuple[str, str] | None:
        """The lowest and highest value, if most are numbers or dates."""
        column = self._column(field)
        if np.isfinite(column.numbers).sum() <= len(column.values) / 2:
            return None
        return column.values[np.nanargmin(column.numbers)], column.values[np.nanargmax(column.numbers)]

    def _having(self, column: _Column, codes: list[int] | np.ndarray) -> np.ndarray:
        wanted, having = np.zeros(len(column.values), bool), np.zeros(self._generation.record.pictures, bool)
        wanted[codes] = True
        having[column.pictures[wanted[column.codes]]] = True
        return having


def _read_column(generation: Generation, field: str) -> _Column:
    cell = pl.col("rows").str.json_decode(pl.Struct({field: pl.String})).struct[0]
    cells = generation.columns("rows").with_row_index().explode("rows").select("index", value=cell).drop_nulls()
    spellings = cells["value"].unique(maintain_order=True)
    first: dict[str, str] = {}
    keys = [value_key(field, value) for value in spellings]
    for key, value in zip(keys, spellings, strict=True):
        first.setdefault(key, value)
    code_of = {key: code for code, key in enumerate(first)}
    codes = pl.col("value").replace_strict(spellings, [code_of[key] for key in keys], return_dtype=pl.UInt32)
    cells = cells.with_columns(codes).unique()
    notation = (generation.record.notations or {}).get(field)
    numbers = np.array([amount(value, notation) for value in first.values()], float)
    return _Column(cells["index"].to_numpy(), cells["value"].to_numpy(), list(first.values()), code_of, numbers)
