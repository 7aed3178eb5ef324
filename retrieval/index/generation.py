"""A generation: a version of the catalogue paired with a model."""

import copy
import fcntl
import json
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.names import Names
from retrieval.errors import Damaged, InputError
from retrieval.index.folder import IndexFolder
from retrieval.index.old_formats import old_items
from retrieval.index.versions import LiveCatalog, Notes, read_catalog
from retrieval.model.model import Model
from retrieval.terms.folding import title_term_ids

if TYPE_CHECKING:
    import polars as pl

RECORD = "generation.json"


@dataclass(frozen=True)
class Record:
    created: str
    catalog: str  # its folder below catalogs/; empty in an index that is still to be migrated
    model: str  # its folder below models/
    source: str  # the folder of pictures
    qdrant: str | None
    segments: list[str]  # the one with most of the vectors, and any with the rest


class Generation:
    """It sees the writes and removals that there were when its catalogue was first used."""

    def __init__(self, folder: IndexFolder, number: int) -> None:
        self.folder, self.number = folder, number
        self.path: Path = folder.generation_path(number)
        if not self.path.exists():
            kept = ", ".join(map(str, folder.generation_numbers()))
            raise InputError(f"The index at {folder.path} has no generation {number}; choose one of {kept}.")
        try:
            fields = {"catalog": "", "segments": []} | json.loads((self.path / RECORD).read_text())
            self.record = Record(**{name: fields[name] for name in Record.__annotations__})
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            raise Damaged(self.path / RECORD) from None

    @classmethod
    def live(cls, folder: IndexFolder) -> "Generation":
        """It is held, so that it stays whole while it is read."""
        generation = cls(folder, folder.live())
        generation.hold()
        return generation

    def hold(self) -> None:
        """Keep this generation from being cleared away for as long as this object, or one refreshed from it, lives."""
        self._lease = _Lease(self.path / RECORD)

    def release(self) -> None:
        vars(self).pop("_lease", None)

    def is_held(self) -> bool:
        with (self.path / RECORD).open("r+b") as lease:  # NFS gives this lock only to a writer
            try:
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @cached_property
    def model(self) -> Model:
        return Model.load(self.folder.model_path(self.record.model))

    @cached_property
    def stored(self) -> Catalog:
        """The catalogue as `index` wrote it."""
        if not self.record.catalog:
            return Catalog.of(old_items(self.path))
        return read_catalog(self.folder.catalog_path(self.record.catalog))

    @cached_property
    def notes(self) -> Notes:
        return Notes.read(self.folder.catalog_path(self.record.catalog)) if self.record.catalog else Notes()

    @cached_property
    def state(self) -> LiveCatalog:
        return LiveCatalog.of(self.stored, self.notes).refreshed(self.folder)

    @property
    def catalog(self) -> Catalog:
        return self.state.shown

    def refreshed(self) -> "Generation":
        """With the writes and removals made since; itself if there are none."""
        if (state := self.state.refreshed(self.folder)) is self.state:
            return self
        fresh = copy.copy(self)
        for derived in ("table", "names"):
            vars(fresh).pop(derived, None)
        fresh.state = state
        return fresh

    @cached_property
    def table(self) -> "pl.DataFrame":
        """A row for each picture of each item, and one for an item without any. `row` is the item's, in `catalog`."""
        import polars as pl  # a search needs neither this table nor polars

        texts = dict.fromkeys(("item", "id", "key", "stamp", "title", "title_language"), pl.String())
        numbers = {
            "row": pl.Int64(),
            "identity": pl.Int64(),
            "terms": pl.List(pl.UInt32),
            "variants": pl.List(pl.String),
        }
        return pl.DataFrame(list(self._table_rows()), texts | numbers, orient="row")

    @cached_property
    def names(self) -> Names:
        table = self.table
        variants = table.with_row_index().select("variants", "index").explode("variants").drop_nulls()
        return Names(table["id"].to_list(), variants.iter_rows(), table["item"].to_list())

    def _table_rows(self) -> Iterator[tuple[Any, ...]]:
        catalog = self.catalog
        for row in catalog.alive.nonzero()[0].tolist():
            item = catalog.item(row)
            terms, identity = title_term_ids(item.title, item.language or "en") if item.title else None, item.identity
            variants: dict[int, list[str]] = {}
            for variant in item.variants:
                if "id" in variant.fields:
                    variants.setdefault(next(iter(item.pictures_of(variant)), -1), []).append(variant.fields["id"])
            shown = {place: (own.id, own.key, own.stamp) for place, own in enumerate(item.pictures) if own.key}
            for place, picture in shown.items() or [(-1, (None, None, None))]:
                yield item.id, *picture, item.title, item.language, row, identity, terms, variants.get(place, [])


class _Lease:
    def __init__(self, file: Path) -> None:
        lease = file.open("rb")
        weakref.finalize(self, lease.close)
        fcntl.flock(lease, fcntl.LOCK_SH)
