"""A generation: one set of pictures under one model. Once written, it never changes."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from retrieval.errors import InputError
from retrieval.indexing.folder import IndexFolder
from retrieval.matching import TitleTerms
from retrieval.model import Model

if TYPE_CHECKING:
    import polars as pl

    from retrieval.reading.names import Names

RECORD, TABLE, TITLE_TERMS = "generation.json", "pictures.parquet", "titles.safetensors"


@dataclass(frozen=True)
class Record:
    created: str
    model: str  # its folder below models/
    source: str  # the folder of pictures
    qdrant: str | None
    pictures: int
    titles: int
    languages: list[str]  # of the titles
    fields: list[str]
    base: str  # the part with most of the points,
    base_size: int
    hidden: list[int]  # those of them that are gone or have changed,
    changes: str | None  # and the part with the rest


class Generation:
    def __init__(self, folder: IndexFolder, number: int) -> None:
        self.folder, self.number = folder, number
        self.path: Path = folder.generation_path(number)
        if not self.path.exists():
            kept = ", ".join(map(str, folder.generation_numbers()))
            raise InputError(f"The index at {folder.path} has no generation {number}; choose one of {kept}.")
        self.record = Record(**json.loads((self.path / RECORD).read_text()))

    @cached_property
    def model(self) -> Model:
        return Model.load(self.folder.model_path(self.record.model))

    @cached_property
    def title_terms(self) -> TitleTerms:
        return TitleTerms.load(self.path / TITLE_TERMS, self.record.titles, self.record.languages)

    @cached_property
    def table(self) -> "pl.DataFrame":
        """A row per picture, by id. The columns are described in docs/storage.md."""
        import polars as pl  # a text search needs neither this table nor polars

        return pl.read_parquet(self.path / TABLE, glob=False)

    @cached_property
    def names(self) -> "Names":
        from retrieval.reading.names import Names

        cells = self.table.with_row_index().select("index", "rows").explode("rows").drop_nulls()
        ids = ((name, row) for row, text in cells.iter_rows() if (name := json.loads(text).get("id")))
        return Names(self.table["id"].to_list(), ids)
