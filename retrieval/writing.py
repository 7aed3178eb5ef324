"""Writes a table in the format that its file name asks for."""

import gzip
import json
from pathlib import Path
from typing import Any

import polars as pl

from retrieval.durable import staged
from retrieval.errors import InputError

_FORMATS = (".csv", ".tsv", ".jsonl", ".parquet")


def check_table_path(path: Path) -> str:
    """Return the format. Call it early, so that no work is done for a file that cannot be written."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind not in _FORMATS or path.is_dir():
        raise InputError(f"{path} does not name a table; end it in {', '.join(_FORMATS)}, with .gz to compress it.")
    return kind


def write_table(table: pl.DataFrame, path: Path) -> None:
    kind = check_table_path(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with staged(path) as draft, opener(draft, "wb") as file:
        if kind == ".parquet":
            table.write_parquet(file)
        elif kind == ".jsonl":
            table.write_ndjson(file)
        else:
            _for_spreadsheets(table).write_csv(file, separator="," if kind == ".csv" else "\t")


def _for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """Lists become JSON, and a text that a spreadsheet would run as a formula gets a leading apostrophe."""
    lists = {
        name: pl.Series([json.dumps(cell, ensure_ascii=False) for cell in table[name].to_list()], dtype=pl.String)
        for name, kind in table.schema.items()
        if isinstance(kind, pl.List)
    }
    return table.with_columns(**lists).with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))
