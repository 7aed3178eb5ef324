"""Writes a table in the format that its file name asks for."""

import gzip
import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from retrieval.errors import InputError
from retrieval.files.durable import staged

_FORMATS = (".csv", ".tsv", ".jsonl", ".parquet")


def check_table_path(path: Path) -> str:
    """Return the format. Call it early, so that no work is done for a file that cannot be written."""
    kind = Path(path.name.lower().removesuffix(".gz")).suffix
    if kind not in _FORMATS or path.is_dir():
        raise InputError(f"{path} does not name a table; end it in {', '.join(_FORMATS)}, with .gz to compress it.")
    return kind


def check_output(out: Path, *inputs: str | Path | None) -> None:
    if out.is_dir() or out.resolve() in {Path(path).resolve() for path in inputs if path}:
        raise InputError(f"{out} is a folder or an input of this command; write to another file.")


def write_table(table: pl.DataFrame, path: Path) -> None:
    write_parts(table.iter_slices(100_000), table.schema, path)


def write_parts(parts: Iterable[pl.DataFrame], schema: pl.Schema, path: Path) -> None:
    """Only one part is in memory at a time."""
    kind, empty = check_table_path(path), pl.DataFrame(schema=schema)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with staged(path) as draft, opener(draft, "wb") as file, TemporaryDirectory() as scratch:
        for number, part in enumerate(chain([empty], parts)):
            if kind == ".parquet":
                part.write_parquet(Path(scratch, f"{number:09}"))
            elif kind == ".jsonl":
                part.write_ndjson(file)
            else:
                for_spreadsheets(part).write_csv(file, separator=",\t"[kind == ".tsv"], include_header=not number)
        if kind == ".parquet":
            pl.scan_parquet(sorted(Path(scratch).iterdir()), glob=False).sink_parquet(file)


def from_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """Without the apostrophes that `for_spreadsheets` adds."""
    return table.with_columns(pl.col(pl.String).str.replace(r"^'([=+\-@])", "$1"))


def for_spreadsheets(table: pl.DataFrame) -> pl.DataFrame:
    """Lists become JSON, and a text that a spreadsheet would run as a formula gets a leading apostrophe."""
    lists = {
        name: pl.Series([json.dumps(cell, ensure_ascii=False) for cell in table[name].to_list()], dtype=pl.String)
        for name, kind in table.schema.items()
        if isinstance(kind, pl.List)
    }
    return table.with_columns(**lists).with_columns(pl.col(pl.String).str.replace(r"^([=+\-@\t\r])", "'$1"))
