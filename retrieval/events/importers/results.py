"""Logs whose rows name results: a row for each result shown, each click, each event, or each query and result."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.events.importers.actions import CHOICES, SHOWN, UNDONE, meaning
from retrieval.events.importers.columns import CONTEXT, NAMES, REFINING, split_lists, with_context
from retrieval.events.importers.doubts import check_all_are_clicks
from retrieval.files.amounts import POINT, amount
from retrieval.files.tables import LINE, Layout, is_absent, read_batches, refuse
from retrieval.files.values import by_value, counts, known, numbers
from retrieval.progress import log

_OUTCOMES = ("purchase", "download", "cart")  # columns that count what followed a click, the strongest first
_COUNTS = ("clicked", "impressions", "views", "count", *_OUTCOMES)
_OTHERS = ("search", "item", "action", "subtype", "detail", "position", "ordinal", "value", *_COUNTS, *CONTEXT)
LAYOUT = Layout("a search log", ("query", "image"), _OTHERS, synonyms=NAMES, keeps=REFINING)


def read_results(path: Path, found: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """`found` is the file's own name for each column that it has."""
    layout = LAYOUT if "search" not in found else replace(LAYOUT, required=("image",), optional=("query", *_OTHERS))
    if "clicked" in found or "action" in found or is_absent("clicked"):
        return as_results(path, read_batches(path, layout), found)
    return as_results(path, check_all_are_clicks(path, read_batches(path, replace(layout, keeps=".")), found), found)


def as_results(path: Path, tables: Iterable[pl.DataFrame], found: Mapping[str, str]) -> Iterator[pl.DataFrame]:
    """From the columns of LAYOUT as text."""
    strange, chosen = Counter[str](), 0
    for table in tables:
        table = table.with_columns(
            image=pl.coalesce("image", "item"), position=pl.coalesce("position", "ordinal"), value=_values(table)
        )
        table = with_context(path, table).with_columns(name="action", action=_actions(table))
        if "clicked" not in found and "action" in found:
            table = table.with_columns(known(table["image"]))
            strange.update(table.filter(pl.col("action").is_null()).drop_nulls(["image", "name"])["name"])
            table = table.filter(pl.col("action").is_in((SHOWN, *CHOICES)) | pl.col("name").is_null())
        table = _one_result_each(table.filter(pl.col("action").ne_missing(UNDONE)), found)
        table = _with_outcomes(path, _counted(path, table.with_columns(_positions(path, table)), found), found)
        chosen += int(table["clicked"].sum())
        yield table
    if strange:
        names = ", ".join(repr(name[:40]) for name, _ in strange.most_common(5))
        if not chosen:
            raise InputError(
                f"{path} has no event that is known to be a click, and these are not understood: {names}; "
                f"call them impression, {', '.join(CHOICES)}, or add a `clicked` column."
            )
        log.warning(f"{path}: {strange.total():,} events are left out, as these are not understood: {names}.")


def _actions(table: pl.DataFrame) -> pl.Series:
    def meant(column: str) -> pl.Series:
        return by_value(table[column], lambda names: pl.Series(list(map(meaning, names)), dtype=pl.String))

    action = meant("action")
    if table["subtype"].count() or table["detail"].count():  # Algolia's "conversion" says no more than that it is one
        finer = meant("subtype").fill_null(meant("detail"))
        is_finer = (action == "purchase") & finer.is_in((*_OUTCOMES, UNDONE))
        action = finer.zip_with(is_finer.fill_null(False), action).fill_null(finer)
    return action


def _values(table: pl.DataFrame) -> pl.Series:
    """Nothing depends on a value alone, so one that is no amount is passed over."""
    values = table["value"].cast(pl.Float64, strict=False)
    if values.count() < table["value"].count():
        values = by_value(table["value"], lambda texts: pl.Series([amount(t, POINT) for t in texts], dtype=pl.Float64))
    return pl.select(pl.when(values.is_between(0, 1e15)).then(values)).to_series()


def _one_result_each(table: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    """An event can list several results, as Algolia's do. Those that were shown together are in the page's order."""
    images = table["image"]
    is_list = images.str.starts_with("[") & images.str.ends_with("]")
    if not (images.count() and (is_list.all() or found["image"].lower().endswith("ids"))):
        return table
    size, place = pl.col("image").list.len(), pl.col("place")
    order = pl.when(pl.col("size") > 1, ~pl.col("action").is_in(CHOICES)).then(place + 1).cast(pl.String)
    return (
        table.with_columns(split_lists(images), split_lists(table["position"]))
        .with_columns(size=size, place=pl.int_ranges(size), value=pl.col("value") / size.clip(1))
        .explode("image", "place", empty_as_null=True, keep_nulls=True)
        .with_columns(pl.col("position").list.get(place, null_on_oob=True).fill_null(order))
    )


def _positions(path: Path, table: pl.DataFrame) -> pl.Series:
    positions = numbers(path, table, "position")
    refuse(path, table.filter(~positions.is_between(0, 1e9)), "position", "count results from 0 or from 1")
    return positions.round().cast(pl.Int32)  # a report gives the average


def _counted(path: Path, table: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    """Add `clicks`, `impressions` and `clicked`, and leave an `action` only on what was chosen."""

    def count(column: str) -> pl.Expr:  # in a row of one search, `count` and `views` are of something else
        is_ours = column in found and (column == "impressions" or "search" not in found)
        return pl.lit(counts(path, table, column) if is_ours else None, pl.Float64)

    is_choice = pl.col("action").is_in(CHOICES).fill_null(False)
    clicks = is_choice.cast(pl.Float64) if "clicked" in found or "action" in found else pl.lit(1.0)
    if "clicked" in found:
        clicks = pl.lit(counts(path, table, "clicked")).fill_null(clicks)
    # Beside `clicks`, `views` are this query's; beside `clicked`, they are more likely the picture's popularity.
    views = count("views") if found.get("clicked", "").lower().endswith(("s", "count")) else None
    times, shown = count("count").fill_null(1), pl.coalesce(count("impressions"), views, 1)
    clicked = pl.col("clicks") > 0
    return (
        table.with_columns(clicks=clicks * times, impressions=pl.max_horizontal(shown, clicks) * times, shown=shown)
        .filter(pl.col("impressions") > 0)
        .with_columns(
            clicked=clicked,
            action=pl.when(clicked).then(pl.when(is_choice).then("action").otherwise(pl.lit("click"))),
            value=pl.when(clicked).then("value"),
            search=pl.when(pl.col("shown").max() <= 1).then("search"),  # a report's `query_id` stands for the text
        )
    )


def _with_outcomes(path: Path, table: pl.DataFrame, found: Mapping[str, str]) -> pl.DataFrame:
    """Where a column counts the times that a result was bought, so many of its clicks become a row of purchases."""
    parts, times, clicked = [], pl.col("times"), pl.col("clicks") > 0
    for outcome in (name for name in _OUTCOMES if name in found):
        most = pl.when(pl.col("impressions") > 1).then("clicks").otherwise("impressions")
        table = table.with_columns(times=pl.lit(counts(path, table, outcome)).fill_null(0).clip(upper_bound=most))
        parts.append(table.with_columns(action=pl.lit(outcome), clicks=times, impressions=times))
        table = table.with_columns((pl.col("clicks", "impressions") - times).clip(0), pl.when(times == 0).then("value"))
    if not parts:
        return table
    table = pl.concat([*parts, table]).filter(pl.col("impressions") > 0).sort(LINE, maintain_order=True)
    return table.with_columns(clicked=clicked, action=pl.when(clicked).then("action"))
