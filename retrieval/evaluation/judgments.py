"""What `eval` scores against: graded judgments, qrels, captions, or the clicks of a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from retrieval.catalog.captions import read_captions
from retrieval.catalog.names import Names
from retrieval.errors import InputError
from retrieval.evaluation.trec import QRELS, read_qrels
from retrieval.events.importers import is_log
from retrieval.events.logs import read_logs
from retrieval.files.tables import RESULTS, Layout, read_header, read_table, refuse, tidy
from retrieval.files.values import numbers
from retrieval.files.writing import from_spreadsheets
from retrieval.progress import log
from retrieval.terms.languages import fill_languages

_JUDGMENTS = Layout("a judgments file", ("query", "image", "relevance"), ("language", "kind", "item"), synonyms=RESULTS)
_ANY = Layout("", ("image",), ("query", "title", "relevance"), synonyms=RESULTS)
_ABOUT = ("query", "language", "kind")
_LEAST_RATE = 0.1  # of the click rate of a query's best result, below which a report's clicks are taken as slips


@dataclass(frozen=True)
class Judged:
    id: str
    text: str
    language: str
    grades: dict[str, float]  # by item
    kind: str | None = None  # the file's own label for this sort of query


def read_judged(paths: Sequence[Path], names: Names, topics: Path | None, since: float | None) -> list[Judged]:
    """A judged picture that the index lacks stays in, as one that was not found."""
    path = paths[0]
    if len(paths) == 1 and (topics := topics or _beir_queries(path)):
        table = names.identify(path, read_qrels(path, topics))
    elif all(map(is_log, paths)):
        table = _clicks(paths, names, since)
    elif len(paths) > 1:
        raise InputError(f"{path} and {paths[1]} cannot be scored together, as only logs can; score one at a time.")
    else:
        table = names.identify(path, _table(path, names))
    if not table["relevance"].gt(0).any():
        raise InputError(f"{path} names no right answer to any query; give a file that does.")
    grades = table.group_by("search", "image", maintain_order=True).agg(pl.first(*_ABOUT), pl.mean("relevance"))
    queries = grades.group_by("search", maintain_order=True).agg(pl.first(*_ABOUT), "image", "relevance")
    languages = fill_languages(queries["query"].to_list(), queries["language"].to_list())
    return [
        Judged(name, text, language, dict(zip(pictures, values, strict=True)), kind)
        for (name, text, _, kind, pictures, values), language in zip(queries.iter_rows(), languages, strict=True)
    ]


def _beir_queries(path: Path) -> Path | None:
    """BEIR keeps `qrels/test.tsv` and `queries.jsonl`."""
    places = (folder / "queries.jsonl" for folder in path.absolute().parents[:2])
    queries = next(filter(Path.is_file, places), None)
    return queries if queries and QRELS.is_in(path) and not _JUDGMENTS.is_in(path) and not is_log(path) else None


def _table(path: Path, names: Names) -> pl.DataFrame:
    header = read_header(path, _ANY)
    found = _ANY.locate(header)
    is_trec = len(" ".join(header).split()) == 4 and " ".join(header).split()[-1].lstrip("-").isdigit()
    if is_trec or ("query" not in found and QRELS.is_in(path)):
        raise InputError(f"{path} looks like qrels, which hold no query texts; give those with --topics.")
    if "title" in found and "query" not in found and "relevance" not in found:
        table = read_captions(path, names, for_training=False).rename({"title": "query"})
        return _numbered(table.with_columns(relevance=1.0, kind=None), "query", "image")
    table = from_spreadsheets(read_table(path, _JUDGMENTS))
    grades = numbers(path, table, "relevance", truths=True)
    if grades.has_nulls():
        log.info(f"{path}: {grades.null_count():,} rows have no rating, and are passed over.")
    table = table.with_columns(tidy("query"), tidy("kind"), pl.coalesce("image", "item"), grades)
    table = table.drop_nulls("relevance")
    for column in ("query", "image"):
        refuse(path, table.filter(pl.col(column).is_null()), column, "fill it in or remove the row")
    return _numbered(table, *_ABOUT)


def _clicks(paths: Sequence[Path], names: Names, since: float | None) -> pl.DataFrame:
    rows = read_logs(paths, names, since).rows.filter(~pl.col("filtered"))
    if (rows["impressions"] > 1).any():  # over thousands of showings, anything gets a click
        rate = (pl.col("clicks").sum() / pl.col("impressions").sum()).over("query", "picture")
        rows = rows.with_columns(rate=rate).filter(pl.col("rate") >= _LEAST_RATE * pl.col("rate").max().over("query"))
    rows = rows.filter("clicked")
    if since and rows.is_empty():
        raise InputError(
            f"{paths[0]} has no click since {datetime.fromtimestamp(since, UTC):%Y-%m-%d %H:%M}, where training's "
            "searches end or --since begins; give a later log, or keep some back with `train --until`."
        )
    table = rows.select(
        pl.col("query", "language").cast(pl.String), image=pl.Series(names.items).gather(rows["picture"])
    )
    return _numbered(table.with_columns(relevance=1.0, kind=None), "query", "language")


def _numbered(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Add `search`, the query's id: 1, 2, 3… for the distinct values, in the order of their first rows."""
    first_row = pl.col("search").min().over(columns)
    return table.with_row_index("search").with_columns(first_row.rank("dense").cast(pl.String))
