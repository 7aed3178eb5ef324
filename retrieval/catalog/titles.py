"""Catalogues and title files."""

import json
from pathlib import Path

import polars as pl

from retrieval.catalog.captions import read_captions
from retrieval.catalog.names import Names
from retrieval.errors import InputError
from retrieval.files.tables import LINE, Layout, read_header, read_table, tidy

_CATALOGUE = Layout("a catalogue", ("image",), ("title", "language"), keeps_others=True, never=("description",))
CATALOGUE_SCHEMA = pl.Schema(
    {"picture": pl.Int64(), "title": pl.String(), "language": pl.String(), "rows": pl.List(pl.String)}
)


def read_catalogue(path: Path, names: Names) -> pl.DataFrame:
    """Return picture, title, language and `rows`: the other cells of each of the picture's rows, as JSON."""
    table = read_table(path, _CATALOGUE)
    header = read_header(path, _CATALOGUE)
    if (key := header[_CATALOGUE.locate(header)["image"]].strip()).lower() == "id":  # it names the files, too
        table = table.with_columns(pl.col("image").alias(key))
    if table.is_empty():
        raise InputError(f"{path} has no rows; give a whole catalogue, or `--catalog none` to do without one.")
    fields = sorted((name for name in table.columns if name not in ("image", "title", LINE)), key=str.lower)
    encode = json.JSONEncoder(ensure_ascii=False).encode
    cells = [
        encode({name.lower(): value for name, value in row.items() if value})
        for row in table.select(fields).iter_rows(named=True)
    ]
    table = table.select("image", tidy("title"), "language", rows=pl.Series(cells, dtype=pl.String))
    return (
        names.attach(path, table)[0]
        .drop_nulls("picture")
        .group_by("picture", maintain_order=True)
        .agg(pl.col("title", "language").drop_nulls().first(), pl.col("rows").unique(maintain_order=True))
    )


def read_titles(path: Path, names: Names) -> tuple[pl.DataFrame, int]:
    """Return picture, text and language, and the number of rows about unknown pictures."""
    table = read_captions(path, names, for_training=True).rename({"title": "text"})
    table, unknown = names.attach(path, table)
    return table.drop_nulls("picture").select("picture", "text", "language"), unknown
