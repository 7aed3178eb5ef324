"""A version of the catalogue, as `index` wrote it, and as writes and removals have changed it since."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import orjson
from safetensors import SafetensorError
from safetensors.numpy import save

from retrieval.catalog.arrays import StoredArrays
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.items import UPLOADED, Item, Picture
from retrieval.errors import Damaged, NotIndexed
from retrieval.files.durable import staged
from retrieval.index.delta import Delta
from retrieval.index.folder import IndexFolder
from retrieval.index.removals import Tombstones
from retrieval.index.writes import Write, WriteLog

ARRAYS, NOTES = "catalog.safetensors", "version.json"


@dataclass(frozen=True)
class Override:
    """Writes to one item or picture, which hold until its source changes."""

    source: str | None  # a digest of the item's rows, or the key of the picture's file, when they were made
    writes: list[Write]


@dataclass(frozen=True)
class Notes:
    position: int = 0  # in the log of writes; those before it are in this version
    items: dict[str, Override] = field(default_factory=dict)
    pictures: dict[str, Override] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Notes":
        try:
            notes = orjson.loads((folder / NOTES).read_bytes())
            items, pictures = (
                {name: Override(own["source"], [Write(**w) for w in own["writes"]]) for name, own in notes[k].items()}
                for k in ("items", "pictures")
            )
            return cls(notes["position"], items, pictures)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise Damaged(folder / NOTES) from None

    @property
    def uploads(self) -> dict[str, Picture]:
        return {name: Picture(name, own.writes[-1].key or "", UPLOADED) for name, own in self.pictures.items()}


@dataclass(frozen=True)
class Draft:
    """A version that is ready to be written. Its name is a digest, so one that is already there is not compiled."""

    items: Sequence[Item]
    has_items: bool
    searchable: Collection[str]
    notes: Notes

    @cached_property
    def name(self) -> str:
        digest = hashlib.sha256(orjson.dumps([self.has_items, sorted(self.searchable), self.notes]))
        for item in self.items:
            digest.update(item.to_json())
        return digest.hexdigest()[:12]

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.of(self.items, self.has_items, self.searchable)

    def write(self, folder: IndexFolder) -> None:
        with staged(folder.catalog_path(self.name)) as draft:
            draft.mkdir()
            (draft / ARRAYS).write_bytes(save(dict(self.catalog.stored)))
            (draft / NOTES).write_bytes(orjson.dumps(self.notes))


def read_catalog(folder: Path) -> Catalog:
    try:
        return Catalog.read(StoredArrays(folder / ARRAYS))
    except (FileNotFoundError, SafetensorError, ValueError):
        raise Damaged(folder / ARRAYS) from None


@dataclass(frozen=True, eq=False)
class LiveCatalog:
    written: Catalog  # with the writes up to `position`
    shown: Catalog  # and without what has been taken down
    position: int
    uploads: dict[str, Picture]
    tombstones: Tombstones = field(default_factory=lambda: Tombstones({}))
    versions: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())  # of the log and the removals

    @classmethod
    def of(cls, catalog: Catalog, notes: Notes) -> "LiveCatalog":
        return cls(catalog, catalog, notes.position, notes.uploads)

    def refreshed(self, folder: IndexFolder) -> "LiveCatalog":
        """Itself, if nothing has changed."""
        log = WriteLog(folder.path)
        versions = log.version(), folder.removals.version()
        if versions == self.versions:
            return self
        (writes, position), delta = log.read(self.position), Delta(self.written, self.uploads)
        for write in writes:
            with suppress(NotIndexed):  # this version lacks the item
                delta.apply(write)
        written, tombstones = self.written.changed(delta.changes) if delta.changes else self.written, self.tombstones
        if versions[1] != self.versions[1]:
            tombstones = Tombstones(folder.removals.read())
            shown = tombstones.applied(written)
        elif tombstones:
            shown = self.shown.changed({name: tombstones.left_of(item) for name, item in delta.changes.items()})
        else:
            shown = written
        return replace(
            self,
            written=written,
            shown=shown,
            position=position,
            uploads=delta.uploads,
            tombstones=tombstones,
            versions=versions,
        )
