"""Times as logs spell them, to seconds since 1970. A time without a zone is UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from dateutil import parser

from retrieval.errors import InputError

_SHORT_DATE = r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"


def seconds(text: str, day_first: bool = False) -> float:
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return (float(text) - 25569) * 86400  # a spreadsheet's count of days
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text) and len(text) != 14:
        return float(text) / 1000 ** max(0, (len(text.partition(".")[0]) - 9) // 3)  # or ms, µs, ns
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parser.parse(text, dayfirst=day_first and bool(re.match(_SHORT_DATE, text)))
    return _since_1970(moment)


def moment_of(date: str | datetime | None) -> float | None:
    """For a date that a user typed, which must not be open to two readings."""
    try:
        moment = datetime.fromisoformat(date) if isinstance(date, str) else date
    except ValueError:
        raise InputError(f"{date!r} is not a date; write it as 2026-09-30 or 2026-09-30T14:00.") from None
    return _since_1970(moment) if moment else None


def quick_times(texts: pl.Expr) -> pl.Expr:
    """The spellings that long logs have, ISO and Unix, without a loop; null for the rest."""
    iso = pl.when(texts.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")).then(texts.str.replace(" ", "T"))
    forms = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f")
    moments = (iso.str.to_datetime(form, strict=False, time_zone="UTC").dt.epoch("us") / 1e6 for form in forms)
    unix = (
        pl.when(texts.str.contains(rf"^\d{{{digits}}}(\.\d+)?$")).then(texts.cast(pl.Float64, strict=False) / unit)
        for digits, unit in ((10, 1), (13, 1000))
    )
    return pl.coalesce(*moments, *unix)


def read_times(path: Path, texts: pl.Series) -> pl.Series:
    distinct = texts.drop_nulls().unique(maintain_order=True).cast(pl.String)
    if (day_first := is_day_first(distinct)) is None:
        example = distinct.filter(distinct.str.contains(_SHORT_DATE))[0]
        raise InputError(f"{path}: in {example!r} the day and month could be either way round; write it as 2026-09-30.")
    values = []
    for text in distinct:
        try:
            values.append(seconds(text, day_first))
        except (ValueError, OverflowError):
            raise InputError(f"{path}: the time {text[:40]!r} cannot be read; write it as 2026-09-30T14:00.") from None
    return texts.cast(pl.String).replace_strict(distinct, values, default=None, return_dtype=pl.Float64)


def _since_1970(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def is_day_first(texts: Iterable[str]) -> bool | None:
    """Whether 01/02 is the first of February, going by the other dates; None if they do not say."""
    dates = [(int(date[1]), date[2], int(date[3])) for text in texts if (date := re.match(_SHORT_DATE, text))]
    if any(first > 12 or mark == "." for first, mark, _ in dates):
        return True
    if any(second > 12 for *_, second in dates) or all(first == second for first, _, second in dates):
        return False
    return None
