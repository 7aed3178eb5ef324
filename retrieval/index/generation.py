"""A generation: one set of pictures under one model. Once written, it never changes."""

import fcntl
import json
import weakref
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError

from retrieval.errors import InputError
from retrieval.files.durable import discard
from retrieval.index.folder import IndexFolder
from retrieval.index.removals import Removal, is_down
from retrieval.model.matching import TitleTerms
from retrieval.model.model import Model

if TYPE_CHECKING:
    import polars as pl

    from retrieval.catalog.names import Names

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
    notations: dict[str, str] | None = None  # of the fields with numbers or dates; format 1 stored none


@dataclass(frozen=True)
class Place:
    id: str
    key: str
    stamp: str
    point: int  # its number in
    part: int  # the base (0) or the changes (1)
    down: bool


class Generation:
    def __init__(self, folder: IndexFolder, number: int) -> None:
        self.folder, self.number = folder, number
        self.path: Path = folder.generation_path(number)
        if not self.path.exists():
            kept = ", ".join(map(str, folder.generation_numbers()))
            raise InputError(f"The index at {folder.path} has no generation {number}; choose one of {kept}.")
        try:
            self.record = Record(**json.loads((self.path / RECORD).read_text()))
        except (FileNotFoundError, ValueError, TypeError):
            raise self._damaged(RECORD) from None

    def hold(self) -> None:
        """Keep this generation from being cleared away for as long as this object lives."""
        lease = (self.path / RECORD).open("rb")
        weakref.finalize(self, lease.close)
        fcntl.flock(lease, fcntl.LOCK_SH)

    def discard_unless_held(self) -> bool:
        with (self.path / RECORD).open("r+b") as lease:  # NFS gives this lock only to a writer
            try:
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            discard(self.path)
        return True

    @cached_property
    def model(self) -> Model:
        return Model.load(self.folder.model_path(self.record.model))

    @cached_property
    def title_terms(self) -> TitleTerms:
        try:
            return TitleTerms.load(self.path / TITLE_TERMS, self.record.titles, self.record.languages)
        except (FileNotFoundError, SafetensorError):
            raise self._damaged(TITLE_TERMS) from None

    @cached_property
    def removed(self) -> dict[str, Removal]:
        return self.folder.removals.read()

    def columns(self, *names: str) -> "pl.DataFrame":
        """A row per picture, by id, as it was written. The columns are described in docs/storage.md."""
        import polars as pl  # a text search needs neither this table nor polars

        try:
            return pl.read_parquet(self.path / TABLE, columns=list(names) or None, glob=False)
        except (FileNotFoundError, pl.exceptions.PolarsError):
            raise self._damaged(TABLE) from None

    @cached_property
    def table(self) -> "pl.DataFrame":
        """All columns, less the pictures that have been taken down since."""
        return self.columns().filter(~is_down(self.removed))

    @cached_property
    def points(self) -> "pl.DataFrame":
        """A row for each `Place`, by id."""
        import polars as pl

        changed = pl.col("point").is_null()
        return self.columns("id", "key", "stamp", "point").with_columns(
            pl.col("point").fill_null(changed.cum_sum().cast(pl.Int64) - 1),
            part=changed.cast(pl.Int8),
            down=is_down(self.removed),
        )

    def find(self, picture: str) -> Place | None:
        """None if it is unknown or down."""
        ids = self.points["id"]  # a polars expression is slow for one id
        row = bisect_left(range(len(ids)), picture, key=ids.item)
        place = Place(**self.points.row(min(row, len(ids) - 1), named=True))
        return place if place.id == picture and not place.down else None

    def down(self, part: int) -> list[int]:
        """The points of a part whose pictures have been taken down."""
        return self.points.filter(down=True, part=part)["point"].to_list() if self.removed else []

    @cached_property
    def names(self) -> "Names":
        from retrieval.catalog.names import Names

        cells = self.table.with_row_index().select("index", "rows").explode("rows").drop_nulls()
        ids = ((name, row) for row, text in cells.iter_rows() if (name := json.loads(text).get("id")))
        return Names(self.table["id"].to_list(), ids)

    def _damaged(self, name: str) -> InputError:
        return InputError(f"{self.path / name} is damaged; restore it from a backup, or run `clicksight rollback`.")
