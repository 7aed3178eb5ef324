"""The pictures of a generation of format 1 or 2, as items."""

import json
from pathlib import Path

from retrieval.catalog.items import Item, Picture, Variant
from retrieval.errors import Damaged

TABLE = "pictures.parquet"
UNKNOWN = "unknown"  # the source of an item whose rows were not kept as they were read


def old_items(generation: Path) -> list[Item]:
    """Each picture was one hit, so each is an item, with its catalogue rows as its variants."""
    import polars as pl

    try:
        columns = ["id", "key", "stamp", "title", "title_language", "rows"]
        table = pl.read_parquet(generation / TABLE, columns=columns, glob=False)
    except (FileNotFoundError, pl.exceptions.PolarsError):
        raise Damaged(generation / TABLE) from None
    items = []
    for name, key, stamp, title, language, rows in table.iter_rows():
        variants = tuple(Variant(json.loads(cells), (0,)) for cells in rows or ["{}"])
        items.append(Item(name, title, language, variants, (Picture(name, key, stamp),), named=False, source=UNKNOWN))
    return items
