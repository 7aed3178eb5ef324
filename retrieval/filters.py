"""Filters on the catalogue's cells: what is stored for them with a point, and what is asked of the store."""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from retrieval.errors import InputError
from retrieval.stores.contract import Bound

Where = Mapping[str, object]  # a field to its value or a list of which any will do; or "price<=" to a number

_OPERATORS = {">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}
_AMOUNT = re.compile(r"[$€£¥₹]? ?(-?\d[\d.,' ]*?) ?(?:[$€£¥₹%]|[A-Z]{3})?")
_THOUSANDS = re.compile(r"(-?[1-9]\d{0,2}(?:([,.' ])\d{3})(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


@dataclass(frozen=True)
class Filters:
    """A picture passes with one of the values given for each field, and a number within each bound."""

    values: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each field, with its `value_key`s
    bounds: tuple[Bound, ...] = ()

    @classmethod
    def of(cls, where: Where | None, fields: Sequence[str], numeric: Sequence[str] | None) -> "Filters":
        """`numeric` are the fields that hold numbers, or None if the generation does not say."""
        known, values, bounds = set(map(str.casefold, fields)), dict[str, list[str]](), list[Bound]()
        for label, wanted in (where or {}).items():
            given = list(map(str, wanted if isinstance(wanted, list | tuple | set) else [wanted]))
            label = label.strip().casefold()
            name = label.rstrip("<>= ")
            if (whole := label.removesuffix("=")) in known:
                values.setdefault(whole, []).extend(value_key(whole, value) for value in given)
            elif name in known and (operator := label.removeprefix(name).strip()) in _OPERATORS:
                bounds += [_bound(name, operator, value, numeric) for value in given]
            else:
                remedy = f"one of {', '.join(fields)}" if fields else "a column of a catalogue given to `index`"
                raise InputError(f"The index has no field {name!r}; filter on {remedy}.")
        return cls(tuple((name, tuple(keys)) for name, keys in values.items()), tuple(bounds))


def parse_conditions(conditions: Sequence[str]) -> Where:
    """From `colour=red` and `price<=20`."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        match = re.fullmatch(r"([^=]*[<>]=)(.*)|([^=]*)=(.*)|([^<>]*[<>])(.*)", condition, re.DOTALL)
        if not match:
            raise InputError(f"The filter {condition!r} has no value; write it as FIELD=VALUE or FIELD<=NUMBER.")
        label, value = (part for part in match.groups() if part is not None)
        where.setdefault(label, []).append(value)
    return where


@lru_cache(65_536)
def value_key(field: str, value: str) -> str:
    return unicodedata.normalize("NFKC", f"{field}={value.strip()}").casefold()


@lru_cache(1024)
def number_key(field: str) -> str:
    """The payload key of a field's numbers. A column's own name could be read as a path."""
    return f"n{zlib.crc32(field.casefold().encode())}"


@lru_cache(65_536)
def number(text: str) -> float | None:
    """The number in 19.99, 19,99, $1,299.00 or 1.299,00 €, or an ISO date's seconds since 1970."""
    text = unicodedata.normalize("NFKC", text).strip()
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d", text):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if len(text) <= 40 and (amount := _AMOUNT.fullmatch(text)):
            grouped = _THOUSANDS.fullmatch(amount[1])
            if grouped and not re.fullmatch(r"-?\d+\.\d+", amount[1]):
                return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
            return float(amount[1].replace(",", "."))
    return None


def _bound(field: str, operator: str, value: str, numeric: Sequence[str] | None) -> Bound:
    if numeric is None:
        raise InputError("This generation was written without numbers to filter on; run `clicksight index` once.")
    if field not in map(str.casefold, numeric):
        raise InputError(f"The field {field!r} holds no numbers or dates; filter on it with =.")
    if (limit := number(value)) is None:
        raise InputError(f"{value[:40]!r} is neither a number nor a date; write it as 19.99 or 2026-09-30.")
    return Bound(number_key(field), _OPERATORS[operator], limit)
