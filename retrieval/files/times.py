"""Times as logs spell them, to seconds since 1970. A time without a zone is UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from dateutil import parser

from retrieval.errors import InputError

SERIAL = r"\d{5}([.,]\d+)?"  # a spreadsheet's count of days
_SHORT_DATE = r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}\b"
_CLOCK = r"(?i)^(.{6,30}?\d)[T ,]+([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s?([ap]m)?(?: ?UTC|Z)?$"
_NO_DATE = datetime(1, 1, 1)


def seconds(text: str, day_first: bool = False) -> float:
    if re.fullmatch(SERIAL, text):
        return float(round((float(text.replace(",", ".")) - 25569) * 86400))
    if re.fullmatch(r"\d{9,19}(\.\d+)?", text) and len(text) != 14:
        return float(text) / 1000 ** max(0, (len(text.partition(".")[0]) - 9) // 3)  # or ms, µs, ns
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", text)  # as EXIF writes it
    text = re.sub(r"^(\d\d/[A-Za-z]{3}/\d{4}):", r"\1 ", text)  # as web servers do
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parser.parse(text, default=_NO_DATE, dayfirst=day_first and bool(re.match(_SHORT_DATE, text)))
    if moment.year < 1000:  # it named none, and today's would be a guess
        raise ValueError(text)
    return _since_1970(moment)


def moment_of(date: str | datetime | None) -> float | None:
    """For a date that a user typed, which must not be open to two readings."""
    try:
        moment = datetime.fromisoformat(date) if isinstance(date, str) else date
    except ValueError:
        raise InputError(f"{date!r} is not a date; write it as 2026-09-30 or 2026-09-30T14:00.") from None
    return _since_1970(moment) if moment else None


def quick_times(texts: pl.Expr) -> pl.Expr:
    """The spellings that long logs have, ISO, Unix and serial, without a loop; null for the rest."""

    def written(pattern: str) -> pl.Expr:
        return pl.when(texts.str.contains(pattern)).then(texts)

    iso = written(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d").str.replace(" ", "T", literal=True)
    zoned = iso.str.contains(r"\d(Z|[-+]\d\d(:?\d\d)?)$")
    forms = ((zoned, "%Y-%m-%dT%H:%M:%S%.f%#z"), (~zoned, "%Y-%m-%dT%H:%M:%S%.f"))
    moments = (
        pl.when(which).then(iso).str.to_datetime(form, strict=False, time_zone="UTC", cache=False).dt.epoch("us") / 1e6
        for which, form in forms
    )
    number = written(r"^\d+(\.\d+)?$").cast(pl.Float64, strict=False)
    unix = (pl.when(number.is_between(1e9 * unit, 1e10 * unit)).then(number / unit) for unit in (1, 1e3, 1e6, 1e9))
    serial = pl.when(number.is_between(1e4, 1e5, "left")).then(((number - 25569) * 86400).round())
    return pl.coalesce(*moments, *unix, serial)


def split_times(texts: pl.Series) -> pl.DataFrame:
    """Return `time` and `date`, which add up to the moment: seconds, and the text that is left for `read_times`.

    Only the whole file can say whether 01/02 is in February. With the clock taken off, few texts are left to read.
    """
    table = texts.to_frame("text").select("text", quick=quick_times(pl.col("text")))
    text, parts = pl.when(pl.col("quick").is_null()).then("text"), pl.col("parts").struct
    hour, minute, second = (parts[group].cast(pl.Float64, strict=False) for group in "234")
    half = parts["5"].str.to_lowercase().replace_strict({"am": 0, "pm": 12}, default=None)
    clock = pl.coalesce(hour % 12 + half, hour) * 3600 + minute * 60 + second.fill_null(0)
    return table.with_columns(parts=text.str.extract_groups(_CLOCK)).select(
        time=pl.coalesce("quick", clock), date=pl.coalesce(parts["1"], text)
    )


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
    return texts.replace_strict(distinct.cast(texts.dtype), values, default=None, return_dtype=pl.Float64)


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
