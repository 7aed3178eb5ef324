"""The titles, captions and keywords that came inside pictures, as texts to train on."""

import polars as pl

from retrieval.catalog.metadata import TEXTS, keywords_in
from retrieval.index.generation import Generation

_SCHEMA = pl.Schema({"picture": pl.Int64(), "text": pl.String(), "language": pl.String()})


def embedded_texts(generation: Generation) -> pl.DataFrame:
    """`picture` is a row of the generation's table. A picture's keywords are one text."""
    catalog, rows = generation.catalog, []
    if names := [name for name in TEXTS if name in catalog.schema.fields]:
        for picture, row in enumerate(generation.table["row"]):
            item = catalog.item(row)
            for name in names:
                if cell := item.variants[0].fields.get(name):
                    rows.append((picture, ", ".join(keywords_in(cell)) if name == "keywords" else cell, item.language))
    return pl.DataFrame(rows, _SCHEMA, orient="row")
