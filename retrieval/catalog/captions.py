"""Files of titles or captions: plain tables, COCO, Karpathy's splits and Hugging Face's metadata."""

from pathlib import Path

import polars as pl

from retrieval.catalog.names import RELATIVE_COLUMN, Names
from retrieval.files.records import KARPATHY_SPLIT
from retrieval.files.tables import RESULTS, Layout, read_header, read_table, tidy
from retrieval.progress import log

_LAYOUT = Layout("a file of titles or captions", ("image", "title"), ("language", KARPATHY_SPLIT), synonyms=RESULTS)


def read_captions(path: Path, names: Names, for_training: bool) -> pl.DataFrame:
    """Return image, title and language."""
    table, header = read_table(path, _LAYOUT), read_header(path, _LAYOUT)
    if header[_LAYOUT.locate(header)["image"]] == RELATIVE_COLUMN:
        ids = [name and names.relative_to(path, name) for name in table["image"]]
        table = table.with_columns(image=pl.Series(ids, dtype=pl.String))
    if table[KARPATHY_SPLIT].n_unique() > 1:  # never train on captions that are kept for scoring, nor the reverse
        indexed = pl.Series(names.rows(table["image"].to_list()), dtype=pl.Int64).is_not_null()
        for splits in [["train", "restval"]] if for_training else [["test"], ["val"]]:
            if ((chosen := table[KARPATHY_SPLIT].is_in(splits)) & indexed).any():
                log.info(f"{path}: only the captions of its {splits[0]} split are used.")
                table = table.filter(chosen)
                break
    return table.select("image", tidy("title"), "language").drop_nulls("title")
