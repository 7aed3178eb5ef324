"""Filters on typed fields. A variant passes or fails as a whole, and an item passes if one of its variants does."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.fields import Column, FieldType
from retrieval.errors import InputError
from retrieval.files.amounts import AMBIGUOUS, amount

Where = Mapping[str, object]  # a field to its value or a list of which any will do; or "price<=" to a number

_BOUNDS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"([^=]*?)\s*([<>!]=|=)(.*)|([^<>]*?)\s*([<>])(.*)", re.DOTALL)
_DAY = 86_400


@dataclass(frozen=True, order=True)
class Condition:
    field: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """From `colour=red`, `colour!=red` or `price<=20`."""
        if not (match := _CONDITION.fullmatch(text)):
            raise InputError(f"The filter {text!r} has no value; write it as FIELD=VALUE or FIELD<=NUMBER.")
        field, sign, value = (part for part in match.groups() if part is not None)
        return cls(field.strip().lower(), sign, value.strip())

    def __str__(self) -> str:
        return f"{self.field}{self.operator}{self.value}"


def conditions_of(where: Where | Sequence[str] | None) -> tuple[Condition, ...]:
    """From texts such as `price<=20`, or from a mapping such as {"colour": ["red", "blue"], "price<=": 20}."""
    if not isinstance(where, Mapping):
        return tuple(map(Condition.parse, [where] if isinstance(where, str) else where or ()))
    conditions = []
    for label, wanted in where.items():
        field, sign = re.split(r"\s*([<>!]?=|[<>]|)\s*$", label, maxsplit=1)[:2]
        values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
        values = values or [""]  # any of no values: nothing passes
        conditions += [Condition(field.strip().lower(), sign or "=", str(value).strip()) for value in values]
    return tuple(conditions)


def require_field(name: str, fields: Collection[str], purpose: str) -> None:
    """`fields` are those that the asker may use. A private one is refused in the same words as an absent one."""
    if name not in fields:
        remedy = f"one of {', '.join(fields)}" if fields else "a column of the catalogue; `serve` needs it as --field"
        raise InputError(f"The index has no field {name[:60]!r}; {purpose} {remedy}.")


def passing_variants(catalog: Catalog, conditions: Iterable[Condition]) -> np.ndarray:
    """A mask. Of a field's values, one must be wanted, none left out, and one within all bounds."""
    passing, conditions = catalog.variants_in(catalog.alive).copy(), list(conditions)
    for field in {condition.field for condition in conditions}:
        kind, column = catalog.schema.fields[field], catalog.column(field)
        own = [condition for condition in conditions if condition.field == field]
        if wanted := [_equal(kind, column, c.value) for c in own if c.operator == "="]:
            passing &= column.having(reduce(operator.or_, wanted), len(passing))
        if unwanted := [_equal(kind, column, c.value) for c in own if c.operator == "!="]:
            passing &= ~column.having(reduce(operator.or_, unwanted), len(passing))
        if bounds := [_within(kind, column, c) for c in own if c.operator in _BOUNDS]:
            passing &= column.having(reduce(operator.and_, bounds), len(passing))
    return passing


def _equal(kind: FieldType, column: Column, value: str) -> np.ndarray:
    if _is_day(kind, value) and (start := amount(value, kind.notation)) is not None:
        return (column.numbers >= start) & (column.numbers < start + _DAY)
    return column.keys == kind.key(value)


def _within(kind: FieldType, column: Column, condition: Condition) -> np.ndarray:
    field, sign, value = condition.field, condition.operator, condition.value
    require_numbers(field, kind)
    if (limit := amount(value, kind.notation)) is None:
        wanted = "a date; write it as 2026-09-30" if kind.is_date else "a number; write it as 19.99"
        raise InputError(f"{value[:40]!r}, for {field!r}, is not {wanted}.")
    if _is_day(kind, value) and sign in ("<=", ">"):  # a date without a time is the whole of that day
        sign, limit = {"<=": "<", ">": ">="}[sign], limit + _DAY
    return _BOUNDS[sign](column.numbers, limit)


def require_numbers(field: str, kind: FieldType) -> None:
    if kind.notation is None:
        raise InputError(f"The field {field!r} holds no numbers or dates; filter on it with =.")
    if kind.notation == AMBIGUOUS:
        raise InputError(
            f"The values of {field!r} can be read two ways, as 1.299 and 01/02/2026 can; "
            "write them in the catalogue as 1299.0 or 2026-02-01."
        )


def _is_day(kind: FieldType, value: str) -> bool:
    return kind.is_date and not re.search(r"(?<![\d:])\d\d?:\d\d|T\d\d", value)
