"""In a log with no `clicked` and no `action`, each row is a click. This refuses the logs where that looks untrue."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.events.importers.actions import CHOICES, SHOWN, meaning
from retrieval.events.importers.columns import REFINING
from retrieval.files.tables import LINE, given_names, plain_name
from retrieval.files.values import FALSE, TRUE, known

_SETTLED = ("query", "image", "item", "position", "ordinal", "user", "visitor", "search", "time", "date", "language")
_OF_CLICKS = r"cli[ck]|klik|klick|ctr|open|select|chosen|dwell|relevan|label|grade|reward|engage|interact"
_NOT_OF_CLICKS = rf"{REFINING}|page|offset|mobile|desktop|loggedin|signedin|stock|onsale"
_LEAST_PAGE = 4  # results; someone may well click the first three


def check_all_are_clicks(
    path: Path, tables: Iterable[pl.DataFrame], found: Mapping[str, str]
) -> Iterator[pl.DataFrame]:
    for table in tables:
        if doubt := _doubt(table.head(20_000), found):
            name = given_names().get("clicked")
            raise InputError(
                f"{path} has no {f'column {name!r}' if name else '`clicked` column'}, so each row would be a click, "
                f"but {doubt}, or say that every row is a click with --column clicked=none."
            )
        yield table


def _doubt(table: pl.DataFrame, found: Mapping[str, str]) -> str | None:
    for column in (name for name in table.columns if name not in (*_SETTLED, LINE)):
        name = found.get(column, column)
        if meant := _looks_like(name, table[column]):
            return f"`{name}` seems to say which were; read it with --column {meant}={name}"
    if "impressions" in found:
        return f"`{found['impressions']}` counts showings; name the column of clicks with --column clicked=NAME"
    if _has_whole_pages(table):
        return "it lists whole pages of results; name the column of clicks with --column clicked=NAME"
    return None


def _looks_like(name: str, cells: pl.Series) -> str | None:
    plain = plain_name(name)
    distinct = known(cells.unique()).str.to_lowercase().str.replace(r"[.,]0+$", "")
    values = set(distinct)
    no, yes = values & {None, "0", "-", *FALSE}, values & {"1", "✓", "✔", *TRUE}
    if no and yes and values == no | yes and not re.search(_NOT_OF_CLICKS, plain):
        return "clicked"
    if re.search(_OF_CLICKS, plain) and not re.search(r"id$|pos|rank|index|filter|facet", plain):
        are_counts = distinct.drop_nulls().str.contains(r"^\d{1,7}$").all() and len(values - {None}) > 1
        if (no and values - no) or are_counts:
            return "clicked"
    meanings = {meaning(value) for value in cells.unique().drop_nulls()} if len(values) <= 12 else set()
    return "action" if SHOWN in meanings and meanings & set(CHOICES) else None


def _has_whole_pages(table: pl.DataFrame) -> bool:
    """Whether most rows are in runs of one search's results, one position after the other."""
    position = pl.col("position").cast(pl.Float64, strict=False)
    same = (pl.col(name).eq_missing(pl.col(name).shift()) for name in ("query", "user", "search"))
    follows = pl.all_horizontal(position.diff() == 1, *same).fill_null(False)
    runs = table.select((~follows).cum_sum().rle().struct["len"]).to_series()
    return runs.filter(runs >= _LEAST_PAGE).sum() > 0.7 * len(table)
