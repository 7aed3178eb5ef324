"""Filters on the catalogue's cells: what is stored for them with a point, and what is asked of the store."""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from retrieval.errors import InputError
from retrieval.files.amounts import AMBIGUOUS, COMMA, POINT, amount
from retrieval.index.stores.contract import Bound

Where = Mapping[str, object]  # a field to its value or a list of which any will do; or "price<=" to a number

_OPERATORS = {">=": "gte", "<=": "lte", ">": "gt", "<": "lt"}


@dataclass(frozen=True)
class Filters:
    """A picture passes with one of the values given for each field, and a number within each bound."""

    values: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each field, with its `value_key`s
    bounds: tuple[Bound, ...] = ()

    @classmethod
    def of(cls, where: Where | None, fields: Sequence[str], notations: Mapping[str, str] | None) -> "Filters":
        """`notations` are the generation's, for its fields with numbers or dates."""
        known, values, bounds = set(map(str.casefold, fields)), dict[str, list[str]](), list[Bound]()
        for label, wanted in (where or {}).items():
            given = list(map(str, wanted if isinstance(wanted, list | tuple | set) else [wanted]))
            label = label.strip().casefold()
            name = label.rstrip("<>= ")
            if (whole := label.removesuffix("=")) in known:
                values.setdefault(whole, []).extend(value_key(whole, value) for value in given)
            elif name in known and (operator := label.removeprefix(name).strip()) in _OPERATORS:
                bounds += [_bound(name, operator, value, notations) for value in given]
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


def _bound(field: str, operator: str, value: str, notations: Mapping[str, str] | None) -> Bound:
    if notations is None:
        raise InputError("This generation was written without numbers to filter on; run `clicksight index` once.")
    notation = next((own for name, own in notations.items() if name.casefold() == field), None)
    if notation is None:
        raise InputError(f"The field {field!r} holds no numbers or dates; filter on it with =.")
    if notation == AMBIGUOUS:
        raise InputError(
            f"The values of {field!r} can be read two ways, as 1.299 and 01/02/2026 can; "
            "write them in the catalogue as 1299.0 or 2026-02-01."
        )
    if (limit := amount(value, notation)) is None:
        kind = "a number; write it as 19.99" if notation in (POINT, COMMA) else "a date; write it as 2026-09-30"
        raise InputError(f"{value[:40]!r}, for {field!r}, is not {kind}.")
    return Bound(number_key(field), _OPERATORS[operator], limit)
