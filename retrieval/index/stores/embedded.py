"""Qdrant's engine inside this process: a shard for each segment."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import qdrant_edge as edge
from filelock import FileLock, Timeout

from retrieval.errors import InputError
from retrieval.files.durable import discard, is_intact, is_sealed, seal, staged
from retrieval.files.sharing import make_folder
from retrieval.index.stores.contract import (
    EXACT_UP_TO,
    PICTURE,
    SCANNED_UP_TO,
    SEARCH_WIDTH,
    Batch,
    Scored,
    SegmentMissing,
    graph_effort,
    needs_exact_search,
    scored,
)

_BYTES_A_POINT, _SPARE = 500, 4_000_000  # on disk, beside the vectors; and for a shard however small
# int8 cannot order the nearest, whose scores differ little.
_RESCORED = edge.SearchParams(SEARCH_WIDTH, quantization=edge.QuantizationSearchParams(rescore=True))
_EXACTLY = edge.SearchParams(exact=True, quantization=edge.QuantizationSearchParams(ignore=True))


class EmbeddedStore:
    grows = False

    def __init__(self, folder: Path) -> None:
        self._shards, self._readers = folder / "shards", folder / "readers"

    def check(self) -> None:
        """It is part of this process."""

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Batch]) -> None:
        discard(self._shards / name)
        with staged(self._shards / name) as draft:
            draft.mkdir()
            _require_room(draft, count * (6 * dimensions + _BYTES_A_POINT))
            with _writing(draft), closing(edge.EdgeShard.create(str(draft), _config(dimensions, count))) as shard:
                for points, vectors in batches:
                    both = zip(points.tolist(), vectors.tolist(), strict=True)
                    shard.update(edge.UpdateOperation.upsert_points([edge.Point(n, {PICTURE: v}) for n, v in both]))
                if count > EXACT_UP_TO:
                    shard.optimize()
                shard.flush()
            seal(draft)

    def add(self, name: str, batches: Iterable[Batch]) -> None:
        raise TypeError("Readers share a shard's files, so it never changes.")

    def open(self, name: str) -> "_Shard":
        source = self._shards / name
        if not source.exists() or (is_sealed(source) and not is_intact(source)):
            raise SegmentMissing(f"{source} is gone or damaged")
        with suppress(Exception):  # the index may be read-only or its disk full; the engine raises nothing specific
            make_folder(self._readers)
            _require_room(self._readers, 0)
            return _load(source, self._readers)
        try:
            return _load(source, None)
        except Exception as error:
            raise SegmentMissing(str(error)) from error

    def announce(self, name: str) -> None:
        """Nothing else reads these shards."""

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            discard(self._shards / name)
        for links in self._readers.glob("*/shard"):  # left by readers that were killed
            with suppress(Timeout, OSError), FileLock(links.parent / "lock", blocking=False):
                shutil.rmtree(links.parent)


def _config(dimensions: int, count: int) -> edge.EdgeConfig:
    """A large segment is searched in int8, in memory; its float16 vectors stay on disk, for rescoring."""
    if count <= EXACT_UP_TO:
        vectors, int8 = edge.EdgeVectorParams(dimensions, edge.Distance.Dot), None
    else:
        half = edge.VectorStorageDatatype.Float16
        vectors = edge.EdgeVectorParams(dimensions, edge.Distance.Dot, datatype=half, memory=edge.Memory.Cold)
        int8 = edge.ScalarQuantizationConfig(edge.ScalarType.Int8, memory=edge.Memory.Cached)
    return edge.EdgeConfig(
        vectors={PICTURE: vectors},
        hnsw_config=edge.HnswIndexConfig(
            16, graph_effort(count), full_scan_threshold=SCANNED_UP_TO * dimensions // 512
        ),  # kB
        quantization_config=int8,
        optimizers=edge.EdgeOptimizersConfig(
            default_segment_number=1, max_segment_size=20_000_000, indexing_threshold=1
        ),
        wal_enabled=False,  # a shard is flushed before anyone can see it
    )


def _require_room(folder: Path, size: int) -> None:
    """The engine writes through memory maps, where a full disk ends the process instead of raising an error."""
    if shutil.disk_usage(folder).free < size + _SPARE:
        raise InputError(f"The disk of {folder.parent} is too full; free {(size + _SPARE) / 1e6:,.0f} MB on it.")


@contextmanager
def _writing(draft: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error) is not Exception:  # the engine's own errors have no class
            raise
        raise InputError(f"The vectors cannot be written to {draft.parent} ({error}); check the free space.") from error


def _load(source: Path, below: Path | None) -> "_Shard":
    """Loading a shard writes to its folder, so each reader loads hard links of its own."""
    with ExitStack() as cleanup:
        private = Path(tempfile.mkdtemp(prefix="clicksight-", dir=below))
        cleanup.callback(shutil.rmtree, private, ignore_errors=True)
        cleanup.enter_context(FileLock(private / "lock", thread_local=False))
        shutil.copytree(source, private / "shard", copy_function=_link)
        part = _Shard(cleanup.enter_context(closing(edge.EdgeShard.load(str(private / "shard")))))
        weakref.finalize(part, cleanup.pop_all().close)
        return part


class _Shard:
    def __init__(self, shard: edge.EdgeShard) -> None:
        self._shard = shard

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        return self._query(query, k, among, _EXACTLY if needs_exact_search(among) else _RESCORED)

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        return self._query(query, len(points), points, _EXACTLY)

    def vectors(self, points: np.ndarray) -> Batch:
        found: Any = self._shard.retrieve(points.tolist(), False, [PICTURE])
        return np.array([p.id for p in found], np.int64), np.array([p.vector[PICTURE] for p in found], np.float32)

    def _query(self, query: np.ndarray, k: int, among: np.ndarray | None, params: edge.SearchParams) -> Scored:
        where = None if among is None else edge.Filter(must=[edge.HasIdCondition(set(among.tolist()))])
        request = edge.QueryRequest(k, query=edge.Query.Nearest(query.tolist(), PICTURE), filter=where, params=params)
        return scored(self._shard.query(request))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)
