"""Numbers and dates in a catalogue's cells. 1.299 and 01/02/2026 can be read two ways, so a column is read as one."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

POINT, COMMA = "decimal point", "decimal comma"
DAY_FIRST, MONTH_FIRST = "day first", "month first"  # a date that begins with its year is the same in both
AMBIGUOUS = "ambiguous"

_CURRENCY = r"[$€£¥₹]|[A-Z]{3}"
_AMOUNT = re.compile(
    rf"([-+(]?)({_CURRENCY})? ?(-?)(\.?\d(?:[\d.,' ]{{0,30}}\d)?)([eE][-+]?\d\d?)? ?(?:({_CURRENCY})|%)?([-)]?)"
)
_DIGITS = {
    POINT: re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.(\d+))?"),
    COMMA: re.compile(r"(\d+|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_DATE = re.compile(
    r"(\d{4}([-/.:])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}|\d\d?[ -][A-Za-z]{3,9}[ ,-]+(\d\d){1,2}"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})([T ,].{4,30})?"
)
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")  # a spreadsheet's count of days, from 1927 to 2091
_DATE_NAME = re.compile(
    r"(.* |release|launch|upload|publish)?(date|datum|timestamp|added|created|updated|modified|published|released|taken"
    r"|uploaded|launched|expires|expiry) ?(at|on|time|date)?|date( .*|added|created|taken)"
)


def notation_of(values: Collection[str], name: str = "") -> str | None:
    """How a column's distinct values write their numbers or dates; None if it has neither.

    A date that has lost its format in a spreadsheet is a number. The column's other dates or its name give it away.
    """
    short = [value for value in values if len(value) <= 50]
    dates = [value for value in short if _DATE.fullmatch(value)]
    numeric = [value for value in short if _AMOUNT.fullmatch(_plain(value))]
    readings = [(_number(value, POINT), _number(value, COMMA)) for value in numeric]
    readings = [both for both in readings if both != (None, None)]
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)).lower()
    are_days = numeric and all(map(_SERIAL.fullmatch, numeric)) and (dates or _DATE_NAME.fullmatch(words))
    if len(dates) > len(readings) or are_days:
        from retrieval.files.times import is_day_first

        return {True: DAY_FIRST, False: MONTH_FIRST, None: AMBIGUOUS}[is_day_first(dates)]
    points, commas = (sum(both[1 - side] is None for both in readings) for side in (0, 1))
    if points == commas and any(None not in both and both[0] != both[1] for both in readings):
        return AMBIGUOUS
    return (COMMA if commas > points else POINT) if readings else None


@lru_cache(65_536)
def amount(text: str, notation: str | None) -> float | None:
    """A number, or a date's seconds since 1970. What has only one reading is read so, whatever the column's way."""
    if notation in (POINT, COMMA):
        own = _number(text, notation)
        return _number(text, COMMA if notation == POINT else POINT) if own is None else own
    if notation in (DAY_FIRST, MONTH_FIRST) and (_DATE.fullmatch(text.strip()) or _SERIAL.fullmatch(text.strip())):
        from retrieval.files.times import seconds

        with suppress(ValueError, OverflowError):
            return seconds(text.strip(), notation == DAY_FIRST)
    return None


def _number(text: str, notation: str) -> float | None:
    if not (whole := _AMOUNT.fullmatch(_plain(text))) or not (digits := _DIGITS[notation].fullmatch(whole[4])):
        return None
    if (whole[2] or whole[6]) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", whole[4]) and digits[2]:
        return None  # money has two decimals, so $1,299 and 1.299 € are thousands
    sign = "-" if {whole[1], whole[3], whole[7]} & {"-", "("} else ""
    return float(f"{sign}0{''.join(filter(str.isdigit, digits[1]))}.{digits[2] or 0}{whole[5] or ''}")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().replace("−", "-").replace("’", "'")
