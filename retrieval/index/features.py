"""Backbone features, stored once under the hash of what they were made from."""

import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from retrieval.catalog.arrays import Multimap
from retrieval.encoders.encoder import Encoder
from retrieval.errors import InputError
from retrieval.files.durable import staged
from retrieval.files.keys import content_key
from retrieval.progress import progress

_SAVE_EVERY = 3  # seconds of encoding that a crash can cost
_FULL = 8192  # rows of a segment
_MOST_PARTLY_FULL = 16


class FeatureStore:
    """A folder of segments that are only ever added or merged, so any process may write to it."""

    def __init__(self, folder: Path, dimensions: int) -> None:
        self.folder, self.dimensions = folder, dimensions

    def missing(self, keys: Sequence[str]) -> np.ndarray:
        """Return a mask of the keys that have no feature."""
        return self.missing_points(_points(_packed(keys)))

    def missing_points(self, points: np.ndarray) -> np.ndarray:
        absent = np.ones(len(points), bool)
        for rows, _ in self._find(points, load=False) if len(points) else ():
            absent[rows] = False
        return absent

    def get(self, keys: Sequence[str]) -> np.ndarray:
        """Return float16 [keys, dimensions]."""
        return self.of_points(_points(_packed(keys)))

    def of_points(self, points: np.ndarray) -> np.ndarray:
        """The same, by the numbers that a store has for those keys."""
        features, absent = np.empty((len(points), self.dimensions), np.float16), np.ones(len(points), bool)
        for rows, vectors in self._find(points, load=True):
            features[rows], absent[rows] = vectors, False
        if absent.any():
            raise InputError(f"{absent.sum():,} features are missing from {self.folder}; run `clicksight index` again.")
        return features

    @contextmanager
    def adding(self) -> Iterator[Callable[[str, np.ndarray], None]]:
        """Yield a function that adds one feature. What was added is kept even if the job is interrupted."""
        pending: dict[str, np.ndarray] = {}
        saved = time.monotonic()

        def flush() -> None:
            nonlocal saved
            if pending:
                self._write(_packed(list(pending)), np.stack(list(pending.values())))
            pending.clear()
            saved = time.monotonic()

        def add(key: str, feature: np.ndarray) -> None:
            pending[key] = feature
            if len(pending) >= _FULL or time.monotonic() - saved > _SAVE_EVERY:
                flush()

        try:
            yield add
        finally:
            flush()
        self._merge()

    def keep_only(self, keys: Sequence[str]) -> None:
        """Erase every other feature. A process that loses one meanwhile is told to run again."""
        files, kept = (
            list(self._segments()),
            [key for key, gone in zip(keys, self.missing(keys), strict=True) if not gone],
        )
        for start in range(0, len(kept), _FULL):
            self._write(_packed(kept[start : start + _FULL]), self.get(kept[start : start + _FULL]))
        for file in files:
            file.unlink(missing_ok=True)

    def _find(self, points: np.ndarray, load: bool) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """For each segment, yield the rows of `points` that it holds and, with `load`, their features."""
        wanted = Multimap.of(points, np.arange(len(points)))
        for file in self._segments():
            held = _read(file, "keys")
            if held is None:
                continue
            sources, rows = wanted.join(_points(held))
            if not len(rows):
                continue
            if not load:
                yield rows, None
            elif (vectors := _read(file, "vectors")) is not None:
                yield rows, vectors[sources]

    def _segments(self) -> Iterator[Path]:
        """Lists again until nothing is new, since a merge may replace segments while they are read."""
        done: set[Path] = set()
        while new := set(self.folder.glob("[!.]*.safetensors")) - done:
            yield from sorted(new)
            done |= new

    def _write(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        with staged(self.folder / f"{len(keys)}-{uuid.uuid4().hex}.safetensors") as draft:
            draft.write_bytes(
                save({"keys": keys.view(np.uint8).reshape(-1, 16), "vectors": vectors.astype(np.float16)})
            )

    def _merge(self) -> None:
        small = [file for file in self._segments() if _rows(file) < _FULL]
        if len(small) <= _MOST_PARTLY_FULL:
            return
        group: list[tuple[Path, np.ndarray, np.ndarray]] = []
        for file in small:
            keys, vectors = _read(file, "keys"), _read(file, "vectors")
            if keys is not None and vectors is not None:
                group.append((file, keys, vectors))
            if group and (file is small[-1] or sum(len(keys) for _, keys, _ in group) >= _FULL):
                files, all_keys, all_vectors = zip(*group, strict=True)
                self._write(np.concatenate(all_keys), np.concatenate(all_vectors))
                for merged in files:
                    merged.unlink(missing_ok=True)
                group = []


def text_features(store: FeatureStore, encoder: Callable[[], Encoder], texts: Sequence[str]) -> np.ndarray:
    """Return float16 [texts, dimensions], encoding only the texts that the store lacks."""
    keys = [content_key(text.encode()) for text in texts]
    new = {keys[row]: texts[row] for row in np.flatnonzero(store.missing(keys)).tolist()}
    if new and not _is_writable(store.folder):  # a read-only index can still be evaluated
        fresh = dict(zip(new, encoder().texts(list(new.values())), strict=True))
        known = [key for key in keys if key not in fresh]
        fresh |= dict(zip(known, store.get(known), strict=True))
        return np.array([fresh[key] for key in keys], np.float16)
    if new:
        running, todo = encoder(), sorted(new, key=lambda key: len(new[key]))
        step = max(64, 4 * running.text_batch)
        with store.adding() as add, progress("Encoding texts", len(todo), "texts") as advance:
            for start in range(0, len(todo), step):
                batch = todo[start : start + step]
                for key, feature in zip(batch, running.texts([new[key] for key in batch]), strict=True):
                    add(key, feature)
                advance(len(batch))
    return store.get(keys)


def _is_writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


def _packed(keys: Sequence[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(keys)), "S16")


def _points(keys: np.ndarray) -> np.ndarray:
    """`point_of`, for many."""
    return (keys.view(">u8").reshape(-1, 2)[:, 0] >> 1).astype(np.int64)


def _rows(segment: Path) -> int:
    return int(segment.name.partition("-")[0])


def _read(segment: Path, name: str) -> np.ndarray | None:
    """None if the segment was merged away or is damaged; what it held is then found elsewhere or encoded again."""
    with suppress(FileNotFoundError, SafetensorError), safe_open(segment, "numpy") as file:
        return file.get_tensor(name)
    return None
