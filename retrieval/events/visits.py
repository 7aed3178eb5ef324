"""The journal without its lists of hits, as a table for reports. Each file is read once, and its summary kept."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from filelock import Timeout

from retrieval.catalog.arrays import hash_of
from retrieval.events.journal import editing
from retrieval.events.recorded import records
from retrieval.files.durable import file_version, staged

_SUMMARIES = "summaries"  # a folder beside the journal's files
_HOUR = 3600
_LINE = pl.Schema(
    {
        "time": pl.Float64,  # of the search
        "visit": pl.String,
        "query": pl.String,
        "total": pl.Int32,
        "action": pl.String,  # null for a search
        "result": pl.String,  # the search and the position that an action was on
        "value": pl.Float64,
    }
)


def visit_of(line: dict[str, Any]) -> str | None:
    """What counts as one search: a user's text within one hour, however often it is paged, filtered or reloaded.

    Without a user, each first page is one. Browsing and searching by picture are none.
    """
    if not line["query"] or (not line["user"] and line.get("offset")):
        return None
    return f"{line['user']} {line['time'] // _HOUR} {line['query'].lower()}" if line["user"] else line["search"]


def summary_of(file: Path) -> pl.DataFrame:
    """A row for each line of a journal file. Visits and results are hashed, which differs between polars' releases."""
    version = file_version(file)
    kept = file.with_name(_SUMMARIES) / f"{file.stem}.{hash_of(repr((version, pl.__version__))):x}.parquet"
    with suppress(OSError, pl.exceptions.PolarsError):
        return pl.read_parquet(kept.read_bytes())
    table = _summarise(file)
    # Under the lock, so that what is being erased cannot live on here. A reader may have no right to write.
    with suppress(OSError, Timeout), editing(file.parents[1], blocking=False):
        if file_version(file) == version:
            forget_summary(file)
            with staged(kept) as draft:
                table.write_parquet(draft)
    return table


def forget_summary(file: Path) -> None:
    """Whoever takes lines out of a journal file calls this, under the lock for editing."""
    for kept in file.with_name(_SUMMARIES).glob(f"{file.stem}.*"):
        kept.unlink(missing_ok=True)


def no_lines() -> pl.DataFrame:
    return _hashed(pl.DataFrame(schema=_LINE))


def _summarise(file: Path) -> pl.DataFrame:
    rows = []
    for *_, line in records(file, brief=True):
        action, result = None, None
        if "click" in line:
            action, result = line.get("action", "click"), f"{line['search']} {line['position']}"
        rows.append((line["time"], visit_of(line), line["query"], line.get("total"), action, result, line.get("value")))
    return _hashed(pl.DataFrame(rows, _LINE, orient="row"))


def _hashed(table: pl.DataFrame) -> pl.DataFrame:
    hashes = (pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in ("visit", "result"))
    return table.with_columns(
        *hashes, pl.col("query").str.to_lowercase().cast(pl.Categorical), pl.col("action").cast(pl.Categorical)
    )
