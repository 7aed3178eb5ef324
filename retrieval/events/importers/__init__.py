"""Reads other programs' search logs. A file's columns say which layout it has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from retrieval.errors import InputError
from retrieval.events.columnwise import keep, put, stacked
from retrieval.events.importers import ga4, results, searches
from retrieval.events.importers.linking import forget_ids_of_texts, link_events, tell_searches_apart
from retrieval.events.schema import compact
from retrieval.files.tables import Layout, read_header
from retrieval.files.times import read_times
from retrieval.progress import log


@dataclass(frozen=True)
class _File:
    path: Path
    header: list[str]
    found: dict[str, str]  # its own name for each column that it has

    @classmethod
    def at(cls, path: Path) -> "_File":
        header = read_header(path, results.LAYOUT)
        return cls(path, header, {column: header[at] for column, at in results.LAYOUT.locate(header).items()})

    @property
    def is_ga4(self) -> bool:
        return set(ga4.LAYOUT.required) <= ga4.LAYOUT.locate(self.header).keys()

    @property
    def is_searches(self) -> bool:
        names_results = self.found.get("image", "id").strip("_ ").lower() != "id" or "clicked" in self.found
        is_ubi = "user_query" in self.header or "results" in searches.LAYOUT.locate(self.header)
        has_searches = {"search", "query"} <= self.found.keys() and "action" not in self.found
        return has_searches and not names_results and ("image" not in self.found or is_ubi)

    @property
    def lacks_queries(self) -> bool:
        return "query" not in self.found and {"search", "image"} <= self.found.keys() and not self.is_ga4

    @property
    def is_events(self) -> bool:
        return self.is_searches or self.lacks_queries or ("action" in self.found and "clicked" not in self.found)

    def read(self, needs_times: bool) -> pl.DataFrame:
        if self.is_ga4:
            batches = ga4.read_ga4(self.path)
        else:
            read = searches.read_searches(self.path) if self.is_searches else None
            batches = read or results.read_results(self.path, self.found)
        rows = stacked(map(compact, batches))
        if rows["position"].min() == 0:
            put(rows, pl.col("position") + 1)
        _add_dates(self.path, rows, needs_times)
        return rows


def import_logs(paths: Sequence[Path], needs_times: bool) -> Iterator[tuple[Path, pl.DataFrame]]:
    """Yield each log's rows, with `image` in place of `picture`. Searches and their events are one log."""
    files = list(map(_File.at, paths))
    queries = [file for file in files if file.is_searches]
    events = [file for file in files if file.is_events and "search" in file.found and not file.is_searches]
    if queries and not events:
        raise InputError(
            f"{queries[0].path} has no `image` column, so it is half of a log; give its events as another --log, "
            "or name the column with --column image=NAME."
        )
    if not queries and (lacking := [file for file in events if file.lacks_queries]):
        raise InputError(
            f"{lacking[0].path} has no `query` column, so it is half of a log; give its queries, with their ids, "
            "as another --log, or name the column with --column query=NAME."
        )
    linked = queries + events if queries else []
    for group in filter(None, [*([file] for file in files if file not in linked), linked]):
        yield group[-1].path, _read(group, needs_times)


def is_log(path: Path) -> bool:
    """Whether a table holds searches, as against judgments or captions."""
    file = _File.at(path)
    if Layout("", ("relevance",)).locate(file.header) and not file.found.keys() & {"clicked", "action"}:
        return False
    signs = file.found.keys() & {"clicked", "impressions", "time", "date"}
    return file.is_events or ("query" in file.found and bool(signs))


def _read(files: list[_File], needs_times: bool) -> pl.DataFrame:
    rows, path = pl.concat(file.read(needs_times) for file in files), files[-1].path
    if len(files) == 1:
        forget_ids_of_texts(rows)
    if files[0].is_events:
        rows = link_events(rows)
        if rows["clicked"].any() and not rows["query"].filter(rows["clicked"]).count():
            raise InputError(f"No click of {path} has a query, or the id of a search that has one; log one of the two.")
        rows = keep(rows, pl.col("image").is_not_null())
    rows = keep(tell_searches_apart(rows), pl.col("query").is_not_null())
    if len(rows) and rows["filtered"].all():
        log.warning(
            f"{path}: every search has a filter or a sort; if that is the site's own, add --column filtered=none."
        )
    return rows


def _add_dates(path: Path, rows: pl.DataFrame, needs_times: bool) -> None:
    dates = rows.drop_in_place("date")
    if not dates.count():
        return
    try:
        days = read_times(path, dates)
        put(rows, (rows["time"].fill_null(0) + days).fill_null(rows["time"]))
    except InputError as error:
        if needs_times:
            raise
        log.warning(f"{error} Its times are not used.")
        put(rows, rows["time"].clear(len(rows)))
