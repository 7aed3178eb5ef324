"""A Qdrant server: a collection for each segment."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_after_delay, wait_exponential

from retrieval.environment import count_from
from retrieval.errors import InputError, StoreDown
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
from retrieval.progress import log

LEAST_VERSION = (1, 10)  # the first with `query_points` and float16 vectors
_REQUEST_BYTES, _NUMBER_BYTES = 8_000_000, 25  # a request may be 32 MB at most; the longest number in its JSON
_READ_SECONDS, _WRITE_SECONDS = 5, 120  # for an answer
_TRIES = 5  # of each write, 1, 2, 4 and 8 seconds apart
_POINTS_A_SHARD = 5_000_000
_POLL, _STALLED = 1.0, 3600.0  # seconds between looks at indexing, and without progress before giving up
_UNINDEXED = 10_000  # points that may stay outside the graph: Qdrant builds none for a small segment
_RESCORED = models.SearchParams(hnsw_ef=SEARCH_WIDTH, quantization=models.QuantizationSearchParams(rescore=True))
_EXACTLY = models.SearchParams(exact=True, quantization=models.QuantizationSearchParams(ignore=True))


def connect(url: str) -> QdrantClient:
    port = None if url.startswith("https://") else 6333  # unless the address names one
    key = os.environ.get("QDRANT_API_KEY")
    return QdrantClient(url=url, port=port, api_key=key, timeout=_READ_SECONDS, check_compatibility=False)


@contextmanager
def _talking_to(url: str) -> Iterator[None]:
    try:
        yield
    except (ApiException, QdrantException) as error:
        cause = " ".join(str(error).split())[:200]
        raise StoreDown(
            f"The Qdrant server at {url} failed ({cause}); check the address and QDRANT_API_KEY."
        ) from error


def _passing(error: BaseException) -> bool:
    """Whether the same request may succeed later: the connection failed, or the server is busy."""
    if isinstance(error, UnexpectedResponse):
        return (error.status_code or 500) >= 500 or error.status_code in (408, 429)
    return isinstance(error, ApiException | QdrantException)


_persistently = Retrying(
    retry=retry_if_exception(_passing), stop=stop_after_attempt(_TRIES), wait=wait_exponential(), reraise=True
)
# Someone waits for a read, so it is tried again only at once, and not after a timeout.
_briefly = _persistently.copy(stop=stop_after_attempt(3) | stop_after_delay(1), wait=wait_exponential(0.05))


def _write(request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    return _persistently(request, *arguments, timeout=_WRITE_SECONDS, **options)


def _spans(count: int, numbers_each: int) -> list[slice]:
    """Parts of so many points that each fit in one request."""
    size = max(1, _REQUEST_BYTES // (_NUMBER_BYTES * numbers_each))
    return [slice(start, start + size) for start in range(0, count, size)]


class ServerStore:
    grows = True

    def __init__(self, url: str, identity: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not the address of a Qdrant server; write it as http://localhost:6333.")
        self._url, self._client, self._alias = url, connect(url), f"clicksight-{identity}"

    def check(self) -> None:
        with _talking_to(self._url):
            version = _briefly(self._client.info).version
            _briefly(self._client.get_collections)  # this needs the key
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < LEAST_VERSION:
            least = ".".join(map(str, LEAST_VERSION))
            raise InputError(f"The Qdrant server at {self._url} is version {version}; upgrade it to {least} or later.")

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Batch]) -> None:
        collection, large = f"{self._alias}-{name}", count > EXACT_UP_TO
        with _talking_to(self._url):
            self._create(collection, dimensions, count)
            self.add(name, batches)
            if (held := _write(self._client.count, collection, exact=True).count) != count:
                raise StoreDown(f"{self._url} holds {held:,} of the {count:,} points sent; see its log, and try again.")
            if large:
                self._build_graph(collection, count)

    def add(self, name: str, batches: Iterable[Batch]) -> None:
        with _talking_to(self._url):
            for points, vectors in batches:
                for span in _spans(len(points), vectors.shape[1] + 1):
                    batch = models.Batch(ids=points[span].tolist(), vectors={PICTURE: vectors[span].tolist()})
                    _write(self._client.upsert, f"{self._alias}-{name}", batch, wait=True)

    def _create(self, collection: str, dimensions: int, count: int) -> None:
        large, replicas = count > EXACT_UP_TO, count_from("CLICKSIGHT_QDRANT_REPLICAS")
        needed = count // _POINTS_A_SHARD + 1 if count > _POINTS_A_SHARD else None  # None: one for each node
        int8 = models.ScalarQuantizationConfig(type=models.ScalarType.INT8, always_ram=True)
        half = models.Datatype.FLOAT16 if large else None
        _write(self._client.delete_collection, collection)
        self._client.create_collection(
            collection,
            {PICTURE: models.VectorParams(size=dimensions, distance=models.Distance.DOT, on_disk=large, datatype=half)},
            hnsw_config=models.HnswConfigDiff(
                ef_construct=graph_effort(count), full_scan_threshold=SCANNED_UP_TO * dimensions // 512
            ),  # kB
            shard_number=count_from("CLICKSIGHT_QDRANT_SHARDS") or needed,
            replication_factor=replicas,
            write_consistency_factor=replicas,  # a search may go to any replica
            quantization_config=models.ScalarQuantization(scalar=int8) if large else None,
            optimizers_config=models.OptimizersConfigDiff(indexing_threshold=0),  # no graph while points arrive
            timeout=_WRITE_SECONDS,
        )

    def _build_graph(self, collection: str, count: int) -> None:
        """A collection is green before indexing begins, too, so the indexed vectors are counted as well."""
        start = models.OptimizersConfigDiff(indexing_threshold=1)  # kB
        _write(self._client.update_collection, collection, optimizers_config=start)
        log.info("Waiting for the Qdrant server to index %s pictures.", f"{count:,}")
        before, since, calm = None, time.monotonic(), 0
        while calm < 3:
            time.sleep(_POLL)
            info = _persistently(self._client.get_collection, collection)
            state = info.status, info.indexed_vectors_count or 0
            calm = calm + 1 if state[0] == models.CollectionStatus.GREEN and state[1] >= count - _UNINDEXED else 0
            if state != before:
                before, since = state, time.monotonic()
            waited = state[0] != models.CollectionStatus.YELLOW and time.monotonic() - since > _STALLED
            if state[0] == models.CollectionStatus.RED or waited:
                raise StoreDown(f"{self._url} did not index {collection} ({info.optimizer_status}); see its log.")

    def open(self, name: str) -> "_Collection":
        collection = f"{self._alias}-{name}"
        with _talking_to(self._url):
            if not _briefly(self._client.collection_exists, collection):
                raise SegmentMissing(f"{self._url} has no collection {collection}")
        return _Collection(self._url, self._client, collection)

    def announce(self, name: str) -> None:
        alias = models.CreateAlias(collection_name=f"{self._alias}-{name}", alias_name=self._alias)
        with _talking_to(self._url):
            _write(self._client.update_collection_aliases, [models.CreateAliasOperation(create_alias=alias)])

    def delete(self, names: Iterable[str]) -> None:
        with _talking_to(self._url):
            for name in names:
                self._client.delete_collection(f"{self._alias}-{name}", timeout=_WRITE_SECONDS)


class _Collection:
    def __init__(self, url: str, client: QdrantClient, name: str) -> None:
        self._url, self._client, self._name = url, client, name

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        return self._query(query, k, among, _EXACTLY if needs_exact_search(among) else _RESCORED)

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        return self._query(query, len(points), points, _EXACTLY)

    def vectors(self, points: np.ndarray) -> Batch:
        parts = (points[span].tolist() for span in _spans(len(points), 1))
        found = [point for part in parts for point in self._read(self._client.retrieve, part, False, [PICTURE])]
        return np.array([p.id for p in found], np.int64), np.array([p.vector[PICTURE] for p in found], np.float32)

    def _query(self, query: np.ndarray, k: int, among: np.ndarray | None, params: models.SearchParams) -> Scored:
        filters = [None] if among is None else [_only(among[span]) for span in _spans(len(among), 1)]
        options = {"search_params": params, "limit": k, "with_payload": False}
        answers = [
            self._read(self._client.query_points, query.tolist(), PICTURE, query_filter=where, **options)
            for where in filters
        ]
        found = sorted((point for answer in answers for point in answer.points), key=lambda point: -point.score)
        return scored(found[:k])

    def _read(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with _talking_to(self._url):
            try:
                return _briefly(request, self._name, *arguments, **options)
            except UnexpectedResponse as error:
                # A proxy in front of a server that is down may say 404 too.
                if error.status_code == 404 and not self._client.collection_exists(self._name):
                    raise SegmentMissing(f"{self._url} has no collection {self._name}") from None
                raise


def _only(points: np.ndarray) -> models.Filter:
    return models.Filter(must=[models.HasIdCondition(has_id=points.tolist())])
