"""What `eval` scores against: graded judgments, TREC qrels, captions, or the clicks of a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from retrieval.catalog.names import Names
from retrieval.errors import InputError
from retrieval.evaluation.trec import read_qrels
from retrieval.events.logs import is_log, read_logs
from retrieval.files.tables import Layout, numbers, read_header, read_table, refuse, tidy
from retrieval.terms.languages import fill_languages

_JUDGMENTS = Layout("a judgments file", ("query", "image", "relevance"), ("language",))
_CAPTIONS = Layout("a captions file", ("image", "title"), ("language",))
_ANY = Layout("", ("image",), ("query", "title", "relevance"))


@dataclass(frozen=True)
class Judged:
    id: str
    text: str
    language: str
    grades: dict[str, float]  # by picture id


def read_judged(paths: Sequence[Path], names: Names, topics: Path | None, since: float | None) -> list[Judged]:
    """A judged picture that the index lacks stays in, as one that was not found."""
    path = paths[0]
    if topics and len(paths) == 1:
        table = names.identify(path, read_qrels(path, topics))
    elif all(map(is_log, paths)):
        table = _clicks(paths, names, since)
    elif len(paths) > 1:
        raise InputError(f"{path} and {paths[1]} cannot be scored together, as only logs can; score one at a time.")
    else:
        table = names.identify(path, _table(path))
    if not table["relevance"].gt(0).any():
        raise InputError(f"{path} names no right answer to any query; give a file that does.")
    grades = table.group_by("search", "image", maintain_order=True).agg(
        pl.first("query", "language"), pl.mean("relevance")
    )
    queries = grades.group_by("search", maintain_order=True).agg(pl.first("query", "language"), "image", "relevance")
    languages = fill_languages(queries["query"].to_list(), queries["language"].to_list())
    return [
        Judged(name, text, language, dict(zip(pictures, values, strict=True)))
        for (name, text, _, pictures, values), language in zip(queries.iter_rows(), languages, strict=True)
    ]


def _table(path: Path) -> pl.DataFrame:
    header = read_header(path, _ANY)
    if len(" ".join(header).split()) == 4 and header[-1].split()[-1].lstrip("-").isdigit():
        raise InputError(f"{path} looks like TREC qrels, which hold no query texts; give those with --topics.")
    found = _ANY.locate(header)
    if "title" in found and "query" not in found and "relevance" not in found:
        table = read_table(path, _CAPTIONS).with_columns(query=tidy("title"), relevance=1.0).drop_nulls("query")
        return _numbered(table, "query", "image")
    table = read_table(path, _JUDGMENTS)
    table = table.with_columns(query=tidy("query"), relevance=numbers(path, table, "relevance", truths=True))
    for column in _JUDGMENTS.required:
        refuse(path, table.filter(pl.col(column).is_null()), column, "fill it in or remove the row")
    return _numbered(table, "query", "language")


def _clicks(paths: Sequence[Path], names: Names, since: float | None) -> pl.DataFrame:
    rows = read_logs(paths, names, since).rows.filter("clicked")
    if since and rows.is_empty():
        raise InputError(
            f"{paths[0]} has no click since {datetime.fromtimestamp(since, UTC):%Y-%m-%d %H:%M}, where training's "
            "searches end or --since begins; give a later log, or keep some back with `train --until`."
        )
    table = rows.select(pl.col("query", "language").cast(pl.String), image=pl.Series(names.ids).gather(rows["picture"]))
    return _numbered(table.with_columns(relevance=1.0), "query", "language")


def _numbered(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Add `search`, the query's id: 1, 2, 3… for the distinct values, in the order of their first rows."""
    first_row = pl.col("search").min().over(columns)
    return table.with_row_index("search").with_columns(first_row.rank("dense").cast(pl.String))
