"""The owner's own judgments, which the console writes and `eval` and the gate read."""

from collections.abc import Mapping

import polars as pl

from retrieval.errors import InputError
from retrieval.files.sharing import shared_lock
from retrieval.files.tables import LINE, Layout, read_table, tidy
from retrieval.files.values import numbers
from retrieval.files.writing import from_spreadsheets, write_table
from retrieval.index.folder import IndexFolder

MOST_GRADES = 100_000
_TABLE = Layout("the console's judgments", ("query", "item", "relevance"), keeps_others=True)
_SCHEMA = {"query": pl.String(), "item": pl.String(), "relevance": pl.String()}


def read_grades(folder: IndexFolder) -> dict[str, dict[str, float]]:
    """For each query, the grades of its items."""
    table, grades = _read(folder), dict[str, dict[str, float]]()
    table = table.with_columns(numbers(folder.judgments_path, table, "relevance", truths=True))
    for query, item, grade in table.select(*_SCHEMA).drop_nulls().iter_rows():
        grades.setdefault(query, {})[item] = grade
    return grades


def set_grades(folder: IndexFolder, query: str, grades: Mapping[str, int | None]) -> None:
    """None takes a grade back. Columns that someone has added to the file are kept."""
    if not (query := plain_query(query)):
        raise InputError("The query is empty; say which query these grades are for.")
    rows = [(query, item, str(grade)) for item, grade in grades.items() if grade is not None]
    with shared_lock(folder.judgments_path.with_suffix(".lock")):
        others = _read(folder).filter(~((pl.col("query") == query) & pl.col("item").is_in(list(grades))))
        table = pl.concat([others, pl.DataFrame(rows, _SCHEMA, orient="row")], how="diagonal")
        if len(table) > MOST_GRADES:
            raise InputError(
                f"There are {MOST_GRADES:,} grades already; remove some from {folder.judgments_path.name}."
            )
        if table.is_empty():
            folder.judgments_path.unlink(missing_ok=True)
        else:
            write_table(table.drop(LINE, strict=False), folder.judgments_path)


def plain_query(text: str) -> str:
    """As it is read back from the file."""
    return pl.DataFrame({"query": [text]}).select(tidy("query")).item() or ""


def _read(folder: IndexFolder) -> pl.DataFrame:
    if not folder.judgments_path.exists():
        return pl.DataFrame(schema=_SCHEMA)
    return from_spreadsheets(read_table(folder.judgments_path, _TABLE)).with_columns(tidy("query"))
