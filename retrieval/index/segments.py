"""Which vectors the store holds. A segment serves every version of the catalogue that has nearly its pictures."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from retrieval.catalog.catalog import Catalog
from retrieval.errors import InputError
from retrieval.files.durable import discard, staged
from retrieval.index.clusters import update_clusters
from retrieval.index.features import FeatureStore
from retrieval.index.folder import IndexFolder
from retrieval.index.stores.contract import Batch, SegmentMissing
from retrieval.model.model import Model
from retrieval.progress import progress

_MOST_CHANGED, _MOST_IN_DELTA = 0.15, 10_000  # a share of the points, and a number; beyond either, all are written
_FEATURES_AT_ONCE, _POINTS_AT_ONCE = 131_072, 1024


@dataclass(frozen=True)
class Entry:
    name: str
    model: str  # empty until the segment is whole, and for one of an old format
    qdrant: str | None
    points: np.ndarray  # ascending


class Segments:
    """Each has a file in the index, written before the store is touched. So clean-up deletes only what this folder
    made, and never the collections of another copy of it. The caller holds the lock for publishing."""

    def __init__(self, folder: IndexFolder) -> None:
        self._folder, self._path = folder, folder.path / "segments"

    def covering(self, catalog: Catalog, model: Model, qdrant: str | None) -> list[str]:
        """The segments that together hold this catalogue's pictures, writing as few points as will do."""
        points, store, digest = np.unique(catalog.rows.picture_points), self._folder.store(qdrant), model.digest()
        if not len(points):
            return []
        update_clusters(self._folder.picture_features(model.backbone), points)
        own = [entry for entry in self.entries() if (entry.model, entry.qdrant) == (digest, qdrant)]
        lacks = {entry.name: np.setdiff1d(points, entry.points, assume_unique=True) for entry in own}
        for base in sorted(own, key=lambda entry: len(lacks[entry.name])):
            lacking = lacks[base.name]
            changed = 2 * len(lacking) + len(base.points) - len(points)  # those that it lacks, and those that are gone
            if changed > _MOST_CHANGED * len(points) or not self.is_whole([base.name], qdrant):
                continue
            if not len(lacking):
                return [base.name]
            if store.grows:
                store.add(base.name, vectors_of(lacking, model, self._folder.picture_features(model.backbone)))
                self._note(Entry(base.name, digest, qdrant, np.union1d(base.points, lacking)))
                return [base.name]
            if len(lacking) <= _MOST_IN_DELTA:
                same = (e.name for e in own if np.array_equal(e.points, lacking) and self.is_whole([e.name], qdrant))
                return [base.name, next(same, None) or self._write(lacking, model, qdrant)]
        return [self._write(points, model, qdrant)]

    def is_whole(self, names: Collection[str], qdrant: str | None) -> bool:
        try:
            for name in names:
                self._folder.store(qdrant).open(name)
        except SegmentMissing:
            return False
        return True

    def entries(self) -> list[Entry]:
        """Oldest first."""
        found = []
        for file in sorted(self._path.glob("[!.]*"), key=lambda file: file.stat().st_mtime_ns):
            with suppress(SafetensorError), safe_open(file, "numpy") as stored:
                notes = stored.metadata()
                found.append(Entry(file.stem, notes["model"], notes["qdrant"] or None, stored.get_tensor("points")))
        return found

    def note_unused(self, name: str, qdrant: str | None) -> None:
        self._note(Entry(name, "", qdrant, np.zeros(0, np.int64)))

    def keep_only(self, names: Collection[str]) -> None:
        unused = [entry for entry in self.entries() if entry.name not in names]
        for qdrant in {None, *(entry.qdrant for entry in unused)}:
            own = [entry.name for entry in unused if entry.qdrant == qdrant]
            with suppress(InputError):  # a server that is no longer used may be gone
                self._folder.store(qdrant).delete(own)
            for name in own:
                discard(self._path / f"{name}.safetensors")

    def _write(self, points: np.ndarray, model: Model, qdrant: str | None) -> str:
        name, features = uuid.uuid4().hex[:12], self._folder.picture_features(model.backbone)
        self.note_unused(name, qdrant)
        self._folder.store(qdrant).write(name, model.width, len(points), vectors_of(points, model, features))
        self._note(Entry(name, model.digest(), qdrant, points))
        return name

    def _note(self, entry: Entry) -> None:
        with staged(self._path / f"{entry.name}.safetensors") as draft:
            draft.write_bytes(save({"points": entry.points}, {"model": entry.model, "qdrant": entry.qdrant or ""}))


def vectors_of(points: np.ndarray, model: Model, features: FeatureStore) -> Iterator[Batch]:
    with progress("Writing vectors", len(points), "pictures") as advance:
        for chunk in np.split(points, range(_FEATURES_AT_ONCE, len(points), _FEATURES_AT_ONCE)):
            stored = features.of_points(chunk)
            for start in range(0, len(chunk), _POINTS_AT_ONCE):
                span = slice(start, start + _POINTS_AT_ONCE)
                yield chunk[span], model.pictures(stored[span])
                advance(len(chunk[span]))
