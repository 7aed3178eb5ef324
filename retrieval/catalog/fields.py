"""Typed fields: what a column's cells mean, and the column as arrays to filter, count and sort on."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import orjson

from retrieval.catalog.arrays import Arrays, columns_of, hash_of, packed, then, unpacked
from retrieval.files.amounts import COMMA, POINT, amount, notation_of

DESCRIPTIONS = ("description", "short_description", "short description", "long_description", "body", "details")
CODES = ("id", "sku", "gtin", "ean", "upc", "isbn", "mpn", "barcode")
_WHOLE = (*DESCRIPTIONS, *CODES, "url", "link", "caption")  # never lists, whatever commas they hold
_LISTS = ("tags", "tag", "keywords", "labels", "categories", "category", "collections", "sizes", "colors", "colours")
_SEPARATOR = re.compile(r"\s*(?:[|;\n]|,(?!\d)|(?<!\d),)\s*")  # not the comma of 1,299
_TRUTHS = dict.fromkeys(("true", "yes", "y", "1", "in stock", "in_stock", "instock"), "true") | dict.fromkeys(
    ("false", "no", "n", "0", "out of stock", "out_of_stock", "outofstock"), "false"
)
_CODE_LIKE = re.compile(r"0\d+|\d{15,}|\d+[eE]\d+")  # 007 is not 7
_LONGEST_LIST = 4000  # characters


@dataclass(frozen=True)
class FieldType:
    notation: str | None = None  # of its numbers or dates
    is_list: bool = False
    is_boolean: bool = False
    is_code: bool = False

    @classmethod
    def of(cls, name: str, cells: Collection[str]) -> "FieldType":
        """From a column's distinct cells."""
        if name in _WHOLE:
            return cls(notation_of(cells) if name == "id" else None, is_code=name in CODES)
        whole = notation_of(cells, name)
        lists = [parts for cell in cells if amount(cell, whole) is None and len(parts := _split(cell)) > 1]
        uses = Counter(part.casefold() for parts in lists for part in parts)
        # "Smith, Jones & Co" is one brand. A column holds lists if their parts turn up elsewhere in it.
        recurring = any(count > 1 for count in uses.values()) or any(cell.casefold() in uses for cell in cells)
        is_list = name in _LISTS or recurring or any(cell.startswith("[") or "|" in cell for cell in cells)
        notation = notation_of({part for cell in cells for part in _split(cell)}) if lists and is_list else whole
        return cls(notation, is_list, all(cell.casefold() in _TRUTHS for cell in cells))

    @property
    def is_date(self) -> bool:
        return self.notation not in (None, POINT, COMMA)

    def values(self, cell: str) -> list[str]:
        return _split(cell) if self.is_list and amount(cell, self.notation) is None else [cell]

    def key(self, value: str) -> int:
        """Equal for spellings of one value: Red and red, 20 and 20.00, yes and true."""
        text = unicodedata.normalize("NFKC", value.strip()).casefold()
        if self.is_boolean and text in _TRUTHS:
            return hash_of(_TRUTHS[text])
        number = None if self.is_code or _CODE_LIKE.fullmatch(text) else amount(value, self.notation)
        return hash_of(text if number is None else repr(number))


@dataclass(frozen=True, eq=False)
class Column:
    """An entry for each value of each variant."""

    variants: np.ndarray
    keys: np.ndarray
    numbers: np.ndarray  # NaN where it is none
    counted: np.ndarray  # a list can be filtered on as a whole too, and a whole by its parts, but only one is counted
    load_spellings: Callable[[], dict[int, str]]

    @classmethod
    def of(cls, kind: FieldType, variants: Iterable[int], cells: list[str]) -> "Column":
        entries, spellings, starts = list[tuple[int, float | None, bool]](), dict[int, str](), dict[str, range]()
        for cell in dict.fromkeys(cells):
            values, first = kind.values(cell), len(entries)
            others = [] if kind.is_code or amount(cell, kind.notation) is not None else [cell, *_split(cell)]
            for key, value in {kind.key(value): value for value in dict.fromkeys((*others, *values))}.items():
                entries.append((key, amount(value, kind.notation), value in values))
                spellings.setdefault(key, value[:200])
            starts[cell] = range(first, len(entries))
        places = np.array([place for cell in cells for place in starts[cell]], np.int64)
        rows = np.repeat(np.fromiter(variants, np.int32), [len(starts[cell]) for cell in cells])
        keys, numbers, counted = columns_of(entries, np.int64, float, bool)
        return cls(rows, keys[places], numbers[places], counted[places], lambda: spellings)

    @classmethod
    def read(cls, arrays: Arrays, name: str) -> "Column":
        variants, keys, numbers, counted = (arrays[f"field.{name}.{number}"] for number in range(4))
        return cls(variants, keys, numbers, counted, cache(lambda: dict(unpacked(arrays[f"field.{name}.spellings"]))))

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        own = {f"field.{name}.{number}": array for number, array in enumerate(self._entries)}
        return own | {f"field.{name}.spellings": packed(list(self.load_spellings().items()))}

    def replacing(self, stale: np.ndarray, fresh: "Column") -> "Column":
        """Without the variants in the mask `stale`, and with the entries of `fresh`."""
        kept = ~stale[self.variants]
        variants, keys, numbers, counted = (
            np.concatenate([old[kept], new]) for old, new in zip(self._entries, fresh._entries, strict=True)
        )
        return Column(variants, keys, numbers, counted, then(self.load_spellings, fresh.load_spellings()))

    def having(self, entries: np.ndarray, variants: int) -> np.ndarray:
        """From a mask of entries to one of their variants."""
        if self._is_plain and len(entries) == variants:
            return entries
        mask = np.zeros(variants, bool)
        mask[self.variants.compress(entries)] = True
        return mask

    def counted_in(self, variants: np.ndarray) -> np.ndarray:
        """The entries that count, of the variants in this mask."""
        if self._is_plain and len(self.variants) == len(variants):
            return np.flatnonzero(variants)
        return np.flatnonzero(variants[self.variants] & self.counted)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether entries and variants are the same rows."""
        return bool(self.counted.all()) and np.array_equal(self.variants, np.arange(len(self.variants)))

    @cached_property
    def coded(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys, and each entry's place among them."""
        distinct, codes = np.unique(self.keys, return_inverse=True)
        return distinct, codes.astype(np.int32)

    @property
    def _entries(self) -> tuple[np.ndarray, ...]:
        return self.variants, self.keys, self.numbers, self.counted


def _split(cell: str) -> list[str]:
    if cell.startswith("["):
        with suppress(ValueError):
            return [text for part in orjson.loads(cell) if part is not None and (text := str(part).strip())]
        if cell.endswith("]"):  # as Python prints a list
            return [text for part in _SEPARATOR.split(cell[1:-1]) if (text := part.strip("'\" "))]
    if len(cell) > _LONGEST_LIST or "://" in cell:
        return [cell]
    return [part for part in _SEPARATOR.split(cell) if part] or [cell]
