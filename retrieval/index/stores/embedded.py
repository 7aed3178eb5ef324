"""Qdrant's engine inside this process: a shard for each part."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import qdrant_edge as edge
from filelock import FileLock, Timeout

from retrieval.errors import InputError
from retrieval.files.durable import discard, is_intact, is_sealed, seal, staged
from retrieval.index.stores.contract import (
    EXACT_UP_TO,
    PICTURE,
    TITLE,
    WHERE,
    PartMissing,
    Point,
    Request,
    Sparse,
    number_paths,
)

_BYTES_A_POINT, _SPARE = 1500, 4_000_000  # on disk, beside the vectors; and for a shard however small


class EmbeddedStore:
    layered = True

    def __init__(self, folder: Path) -> None:
        self._shards, self._readers = folder / "shards", folder / "readers"

    def check(self) -> None:
        """It is part of this process."""

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Sequence[Point]]) -> None:
        discard(self._shards / name)
        with staged(self._shards / name) as draft:
            draft.mkdir()
            _require_room(draft, count * (6 * dimensions + _BYTES_A_POINT))
            with _writing(draft), closing(edge.EdgeShard.create(str(draft), _config(dimensions, count))) as shard:
                indexes: dict[str, Any] = {WHERE: edge.KeywordIndexParams(memory=edge.Memory.Pinned)}
                for batch in batches:
                    points = [
                        edge.Point(p.number, {PICTURE: p.picture.tolist(), TITLE: _sparse(p.title)}, p.payload)
                        for p in batch
                    ]
                    shard.update(edge.UpdateOperation.upsert_points(points))
                    indexes |= dict.fromkeys(number_paths(batch), edge.PayloadSchemaType.Float)
                for path, kind in indexes.items():
                    shard.update(edge.UpdateOperation.create_field_index(path, kind))
                if count > EXACT_UP_TO:
                    shard.optimize()
                shard.flush()
            seal(draft)

    def open(self, name: str, hidden: Sequence[int] = ()) -> "_Shard":
        source = self._shards / name
        if not source.exists() or (is_sealed(source) and not is_intact(source)):
            raise PartMissing(f"{source} is gone or damaged")
        with suppress(Exception):  # the index may be read-only or its disk full; the engine raises nothing specific
            self._readers.mkdir(exist_ok=True)
            _require_room(self._readers, 0)
            return _load(source, self._readers, hidden)
        try:
            return _load(source, None, hidden)
        except Exception as error:
            raise PartMissing(str(error)) from error

    def announce(self, name: str) -> None:
        """Nothing else reads these shards."""

    def keep_only(self, names: set[str]) -> None:
        for shard in self._shards.glob("*"):
            if shard.name not in names:
                discard(shard)
        for links in self._readers.glob("*/shard"):  # left by readers that were killed
            with suppress(Timeout, OSError), FileLock(links.parent / "lock", blocking=False):
                shutil.rmtree(links.parent)


def _config(dimensions: int, count: int) -> edge.EdgeConfig:
    """A large part is searched in int8, in memory; its float16 vectors stay on disk, for rescoring."""
    if count <= EXACT_UP_TO:
        vectors, int8 = edge.EdgeVectorParams(dimensions, edge.Distance.Dot), None
    else:
        half = edge.VectorStorageDatatype.Float16
        vectors = edge.EdgeVectorParams(dimensions, edge.Distance.Dot, datatype=half, memory=edge.Memory.Cold)
        int8 = edge.ScalarQuantizationConfig(edge.ScalarType.Int8, memory=edge.Memory.Cached)
    return edge.EdgeConfig(
        vectors={PICTURE: vectors},
        sparse_vectors={TITLE: edge.EdgeSparseVectorParams()},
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


def _load(source: Path, below: Path | None, hidden: Sequence[int]) -> "_Shard":
    """Loading a shard writes to its folder, so each reader loads hard links of its own."""
    with ExitStack() as cleanup:
        private = Path(tempfile.mkdtemp(prefix="clicksight-", dir=below))
        cleanup.callback(shutil.rmtree, private, ignore_errors=True)
        cleanup.enter_context(FileLock(private / "lock", thread_local=False))
        shutil.copytree(source, private / "shard", copy_function=_link)
        part = _Shard(cleanup.enter_context(closing(edge.EdgeShard.load(str(private / "shard")))), hidden)
        weakref.finalize(part, cleanup.pop_all().close)
        return part


class _Shard:
    def __init__(self, shard: edge.EdgeShard, hidden: Sequence[int]) -> None:
        self._shard = shard
        self._hidden: Any = [edge.HasIdCondition(set(hidden))] if hidden else None

    def search(self, requests: Sequence[Request]) -> list[list[tuple[float, dict[str, Any]]]]:
        answers = (self._shard.query(self._query(request)) for request in requests)
        return [[(point.score, point.payload or {}) for point in answer] for answer in answers]

    def vector(self, number: int) -> list[float]:
        vectors: Any = self._shard.retrieve([number], False, [PICTURE])[0].vector
        return vectors[PICTURE]

    def _query(self, request: Request) -> edge.QueryRequest:
        must: Any = [edge.FieldCondition(WHERE, edge.MatchAny(list(values))) for values in request.where]
        must += [edge.FieldCondition(key, range=edge.RangeFloat(**ends)) for key, ends in request.ranges().items()]
        where = edge.Filter(must=must, must_not=self._hidden) if must or self._hidden else None

        def searching(**quantization: Any) -> edge.SearchParams:
            int8, acorn = edge.QuantizationSearchParams(**quantization), edge.AcornSearchParams(request.strays)
            return edge.SearchParams(request.width, quantization=int8, acorn=acorn)

        picture = edge.Query.Nearest(request.picture.tolist(), PICTURE)
        if not request.title:
            params = searching(rescore=True, oversampling=request.oversampling)
            return edge.QueryRequest(request.k, query=picture, filter=where, params=params, with_payload=True)
        both, limit = (picture, edge.Query.Nearest(_sparse(request.title), TITLE)), request.candidates
        # As nested prefetches, the candidates would be searched for twice.
        params = searching(rescore=False)
        found = (self._shard.query(edge.QueryRequest(limit, query=own, filter=where, params=params)) for own in both)
        candidates = edge.Filter(must=[edge.HasIdCondition({point.id for points in found for point in points})])
        exactly = edge.SearchParams(exact=True, quantization=edge.QuantizationSearchParams(ignore=True))
        scores = [edge.Expression.Variable(f"$score[{i}]") for i in (0, 1)]
        return edge.QueryRequest(
            request.k,
            prefetches=[edge.Prefetch(2 * limit, own, filter=candidates, params=exactly) for own in both],
            query=edge.Formula(edge.Expression.Sum(scores), {"$score[1]": 0.0}),
            with_payload=True,
        )


def _sparse(weights: Sparse) -> edge.SparseVector:
    return edge.SparseVector(list(weights), list(weights.values()))


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, target)
