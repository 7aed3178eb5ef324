"""Qdrant's engine inside this process: a shard for each part."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import qdrant_edge as edge
from filelock import FileLock, Timeout

from retrieval.durable import discard, staged
from retrieval.stores.contract import (
    CANDIDATES,
    EXACT_UP_TO,
    PICTURE,
    SEARCH_WIDTH,
    TITLE,
    WHERE,
    PartMissing,
    Point,
    Request,
    Sparse,
)


class EmbeddedStore:
    layered = True

    def __init__(self, folder: Path) -> None:
        self._shards, self._readers = folder / "shards", folder / "readers"

    def check(self) -> None:
        """It is part of this process."""

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Sequence[Point]]) -> None:
        large = count > EXACT_UP_TO
        config = edge.EdgeConfig(
            vectors={PICTURE: edge.EdgeVectorParams(dimensions, edge.Distance.Dot)},
            sparse_vectors={TITLE: edge.EdgeSparseVectorParams()},
            quantization_config=edge.ScalarQuantizationConfig(edge.ScalarType.Int8) if large else None,
            wal_enabled=False,  # a shard is flushed before anyone can see it
        )
        discard(self._shards / name)
        with staged(self._shards / name) as draft, ExitStack() as cleanup:
            draft.mkdir()
            shard = edge.EdgeShard.create(str(draft), config)
            cleanup.callback(shard.close)
            shard.update(edge.UpdateOperation.create_field_index(WHERE, edge.PayloadSchemaType.Keyword))
            for batch in batches:
                points = [
                    edge.Point(p.number, {PICTURE: p.picture.tolist(), TITLE: _sparse(p.title)}, p.payload)
                    for p in batch
                ]
                shard.update(edge.UpdateOperation.upsert_points(points))
            if large:
                shard.optimize()
            shard.flush()

    def open(self, name: str, hidden: Sequence[int] = ()) -> "_Shard":
        """Loading a shard writes to its folder, so each reader loads hard links of its own."""
        with ExitStack() as cleanup:
            try:
                self._readers.mkdir(exist_ok=True)
                private = Path(tempfile.mkdtemp(dir=self._readers))
            except OSError:  # a read-only index
                private = Path(tempfile.mkdtemp(prefix="clicksight-"))
            cleanup.callback(discard, private)
            cleanup.enter_context(FileLock(private / "lock", thread_local=False))
            try:
                shutil.copytree(self._shards / name, private / "shard", copy_function=_link)
                shard = edge.EdgeShard.load(str(private / "shard"))
            except Exception as error:  # the engine raises nothing more specific
                raise PartMissing(str(error)) from error
            cleanup.callback(shard.close)
            part = _Shard(shard, hidden)
            weakref.finalize(part, cleanup.pop_all().close)
            return part

    def announce(self, name: str) -> None:
        """Nothing else reads these shards."""

    def keep_only(self, names: set[str]) -> None:
        for shard in self._shards.glob("*"):
            if shard.name not in names:
                discard(shard)
        for links in self._readers.glob("*/shard"):  # left by readers that were killed
            with suppress(Timeout, OSError), FileLock(links.parent / "lock", blocking=False):
                discard(links.parent)


class _Shard:
    def __init__(self, shard: edge.EdgeShard, hidden: Sequence[int]) -> None:
        self._shard = shard
        self._hidden: Any = [edge.HasIdCondition(set(hidden))] if hidden else None

    def search(self, requests: Sequence[Request]) -> list[list[tuple[float, dict[str, Any]]]]:
        answers = (self._shard.query(self._query(request)) for request in requests)
        return [[(point.score, point.payload or {}) for point in answer] for answer in answers]

    def _query(self, request: Request) -> edge.QueryRequest:
        must: Any = [edge.FieldCondition(WHERE, edge.MatchAny(list(values))) for values in request.where]
        where = edge.Filter(must=must, must_not=self._hidden) if must or self._hidden else None
        params = edge.SearchParams(
            SEARCH_WIDTH, quantization=edge.QuantizationSearchParams(rescore=True, oversampling=2)
        )
        picture = edge.Query.Nearest(request.picture.tolist(), PICTURE)
        if not request.title:
            return edge.QueryRequest(request.k, query=picture, filter=where, params=params, with_payload=True)
        both, limit = (picture, edge.Query.Nearest(_sparse(request.title), TITLE)), max(request.k, CANDIDATES)
        candidates = [edge.Prefetch(limit, query, filter=where, params=params) for query in both]
        scores = [edge.Expression.Variable(f"$score[{i}]") for i in (0, 1)]
        return edge.QueryRequest(
            request.k,
            prefetches=[edge.Prefetch(2 * limit, query, candidates, params) for query in both],  # each scores them all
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
