"""A file with a row for each search, such as UBI's queries. Another file's events name its searches by their ids."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from retrieval.events.importers.columns import CONTEXT, NAMES, REFINING, split_lists, with_context
from retrieval.files.tables import Layout, read_batches

LAYOUT = Layout("a log of searches", ("search", "query"), ("results", *CONTEXT), synonyms=NAMES, keeps=REFINING)


def read_searches(path: Path) -> Iterator[pl.DataFrame]:
    """Yield a row for each result listed, or one without an `image`."""
    for table in read_batches(path, LAYOUT):
        is_count = table["results"].str.contains(r"^\d+$").all()  # `hits` can be how many there were
        results = split_lists(table["results"].clear(len(table)) if is_count else table["results"])
        table = with_context(path, table.with_columns(image=results, clicked=False))
        positions = pl.int_ranges(1, pl.col("image").list.len() + 1)
        yield table.with_columns(position=positions).explode("image", "position", empty_as_null=True, keep_nulls=True)
