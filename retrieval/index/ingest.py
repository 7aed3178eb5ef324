"""Reads pictures from their source, and gives them their features."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from retrieval.catalog.catalog import Catalog
from retrieval.catalog.folders import stamp
from retrieval.catalog.items import UPLOADED, Picture
from retrieval.catalog.sources.contract import FETCHED, Found
from retrieval.encoders.backbones import Backbone
from retrieval.encoders.encoder import Encoder, bulk_encoder
from retrieval.errors import InputError
from retrieval.index.features import FeatureStore
from retrieval.index.files import file_of
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from retrieval.progress import progress

GATHERING = 3  # seconds for which pictures are left to arrive, before those that have are encoded


class Ingest:
    def __init__(self, folder: IndexFolder, source: str, backbone: Backbone, ray: str | None = None) -> None:
        self._folder, self._source, self._backbone, self._ray = folder, source, backbone, ray
        self.features = folder.picture_features(backbone)
        self.arrived: list[Found] = []  # it only grows, so other threads may look at it
        self.failed: dict[str, str] = {}  # the ids of pictures that could not be encoded, with the reasons
        self.encoded = 0

    def take(self, reading: Generator[Found], total: int) -> None:
        """Reading runs ahead on a thread of its own, so a slow source and the encoder do not wait for each other."""
        read, over, taken = Future[None](), threading.Event(), 0
        threading.Thread(target=self._read, args=(reading, read, over), daemon=True).start()
        try:
            with progress("Indexing pictures", total, "pictures") as advance:
                while True:
                    finished = wait([read], None if self._ray else GATHERING).done  # a cluster is slow to start
                    batch = self.arrived[taken:]
                    taken += len(batch)
                    pictures = [Picture(own.id, own.key, own.stamp) for own in batch if own.key]
                    advance(len(batch) - len(pictures))
                    self.encode(pictures, advance)
                    if finished:
                        return read.result()
        finally:
            over.set()

    def encode(self, pictures: Sequence[Picture], advance: Callable[[int], object]) -> None:
        """Store a feature for each content that has none."""
        copies: dict[str, list[Picture]] = {}
        for at in np.flatnonzero(self.features.missing([own.key for own in pictures])).tolist():
            copies.setdefault(pictures[at].key, []).append(pictures[at])
        advance(len(pictures) - len(copies))
        if not copies:
            return
        files = [file_of(self._folder, self._source, same[0]) for same in copies.values()]
        with closing(self._encoder.pictures(files)) as results, self.features.adding() as add:
            for (key, same), file, result in zip(copies.items(), files, results, strict=True):
                if isinstance(result, np.ndarray) and _still(file, same[0].stamp):  # else it is another key's feature
                    add(key, result)
                    self.encoded += 1
                else:
                    changed = isinstance(result, np.ndarray)
                    reason = "changed while it was read; the next run takes it" if changed else str(result)
                    self.failed |= dict.fromkeys((own.id for own in same), reason)
                advance(1)

    def with_features(self, pictures: Sequence[Found]) -> dict[str, Found]:
        read = [own for own in pictures if own.key]
        missing = self.features.missing([own.key for own in read])
        return {own.id: own for own, lacks in zip(read, missing, strict=True) if not lacks}

    def _read(self, reading: Generator[Found], read: Future[None], over: threading.Event) -> None:
        try:
            with closing(reading):
                for found in reading:
                    if over.is_set():
                        break
                    self.arrived.append(found)
            read.set_result(None)
        except Exception as error:
            read.set_exception(error)

    @cached_property
    def _encoder(self) -> Encoder:
        return bulk_encoder(self._backbone, self._ray)


def complete_features(generation: Generation, backbone: Backbone) -> FeatureStore:
    """The features of a generation's pictures under this backbone, encoding any that are lacking."""
    return complete(generation.folder, generation.catalog, generation.record.source, backbone)


def complete(folder: IndexFolder, catalog: Catalog, source: str, backbone: Backbone) -> FeatureStore:
    ingest, rows = Ingest(folder, source, backbone), catalog.rows
    missing = ingest.features.missing_points(rows.picture_points)
    lacking = set(rows.picture_items[missing & catalog.alive[rows.picture_items]].tolist())
    pictures = sorted({own for row in lacking for own in catalog.item(row).pictures if own.key}, key=lambda own: own.id)
    with progress("Encoding pictures", len(pictures), "pictures") as advance:
        ingest.encode(pictures, advance)
    for name, reason in ingest.failed.items():
        raise InputError(f"{name} is not as it was when indexed ({reason}); run `clicksight index` first.")
    return ingest.features


def _still(path: Path, expected: str) -> bool:
    try:
        return expected in (UPLOADED, FETCHED, stamp(path.stat()))
    except OSError:
        return False
