"""Titles to train on, from files."""

from pathlib import Path

import polars as pl

from retrieval.catalog.captions import read_captions
from retrieval.catalog.names import Names


def read_titles(path: Path, names: Names) -> tuple[pl.DataFrame, int]:
    """Return picture, text and language, and the number of rows about unknown pictures."""
    table = read_captions(path, names, for_training=True).rename({"title": "text"})
    table, unknown = names.attach(path, table)
    return table.drop_nulls("picture").select("picture", "text", "language"), unknown
