"""Pictures and items that were taken down. The list lies outside the generations, so it holds for all of them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from retrieval.catalog.arrays import hash_of
from retrieval.catalog.catalog import Catalog
from retrieval.catalog.items import Item, Picture, point_of
from retrieval.errors import InputError
from retrieval.files.durable import file_version, write_json
from retrieval.files.sharing import shared_lock

ITEM = "/"  # comes before the id of an item in the list; no picture's id begins with it


@dataclass(frozen=True)
class Removal:
    key: str  # the content stays down under any new name,
    copies: list[str]  # but not under the other ids that it already had: they may be other products
    was_hit: bool = True  # the picture was an item itself, so a product that later has no other goes with it


class Removals:
    """It has a lock of its own, so that a picture can go down in the middle of a long rebuild."""

    def __init__(self, folder: Path) -> None:
        self._file, self._lock = folder / "removed.json", folder / "removed.lock"

    def version(self) -> tuple[int, ...]:
        """Changes whenever the list does."""
        return file_version(self._file)

    def read(self) -> dict[str, Removal]:
        try:
            return {picture: Removal(**entry) for picture, entry in json.loads(self._file.read_text()).items()}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"{self._file} is damaged; restore it from a backup.") from None

    @contextmanager
    def editing(self) -> Iterator[dict[str, Removal]]:
        with shared_lock(self._lock):
            removed = self.read()
            yield removed
            write_json(self._file, {picture: asdict(entry) for picture, entry in removed.items()})


class Tombstones:
    """What the list leaves of items."""

    def __init__(self, removed: Mapping[str, Removal]) -> None:
        self._removed, self._spared = removed, dict[str, set[str]]()
        for entry in removed.values():
            if entry.key:
                self._spared.setdefault(entry.key, set()).update(entry.copies)

    def __bool__(self) -> bool:
        return bool(self._removed)

    def left_of(self, item: Item | None) -> Item | None:
        if item is None or (item.named and ITEM + item.id in self._removed):
            return None
        if not any(map(self._is_down, item.pictures)):
            return item
        if not item.named or all(own.id in self._removed and self._removed[own.id].was_hit for own in item.pictures):
            return None
        return item.with_pictures(lambda own: Picture(own.id) if self._is_down(own) else own)

    def applied(self, catalog: Catalog) -> Catalog:
        names = np.array([hash_of(name.removeprefix(ITEM)) for name in self._removed], np.int64)
        pictures = catalog.points.join(np.array(list(map(point_of, self._spared)), np.int64))[1]
        rows = np.union1d(catalog.names.join(names)[1], catalog.rows.picture_items[pictures])
        items = map(catalog.item, rows[catalog.alive[rows]].tolist())
        changes = {item.id: left for item in items if (left := self.left_of(item)) is not item}
        return catalog.changed(changes) if changes else catalog

    def _is_down(self, picture: Picture) -> bool:
        return picture.id in self._removed or picture.id not in self._spared.get(picture.key, (picture.id,))
