"""A Qdrant server: a collection for each segment."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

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
    scored,
)
from retrieval.progress import log

_POINTS_A_REQUEST = 128  # a request may be 32 MB at most
_TRIES = 5  # of each write, 1, 2, 4 and 8 seconds apart
_POINTS_A_SHARD = 5_000_000
_POLL, _STALLED = 1.0, 3600.0  # seconds between looks at indexing, and without progress before giving up
_UNINDEXED = 10_000  # points that may stay outside the graph: Qdrant builds none for a small segment


def connect(url: str) -> QdrantClient:
    return QdrantClient(url=url, api_key=os.environ.get("QDRANT_API_KEY"), timeout=120, check_compatibility=False)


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


class ServerStore:
    grows = True

    def __init__(self, url: str, identity: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not the address of a Qdrant server; write it as http://localhost:6333.")
        self._url, self._client, self._alias = url, connect(url), f"clicksight-{identity}"

    def check(self) -> None:
        with _talking_to(self._url):
            self._client.get_collections()

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Batch]) -> None:
        collection, large = f"{self._alias}-{name}", count > EXACT_UP_TO
        with _talking_to(self._url):
            self._create(collection, dimensions, count)
            self.add(name, batches)
            if (held := _persistently(self._client.count, collection, exact=True).count) != count:
                raise StoreDown(f"{self._url} holds {held:,} of the {count:,} points sent; see its log, and try again.")
            if large:
                self._build_graph(collection, count)

    def add(self, name: str, batches: Iterable[Batch]) -> None:
        with _talking_to(self._url):
            for points, vectors in batches:
                for start in range(0, len(points), _POINTS_A_REQUEST):
                    span = slice(start, start + _POINTS_A_REQUEST)
                    batch = models.Batch(ids=points[span].tolist(), vectors={PICTURE: vectors[span].tolist()})
                    _persistently(self._client.upsert, f"{self._alias}-{name}", batch, wait=True)

    def _create(self, collection: str, dimensions: int, count: int) -> None:
        large, replicas = count > EXACT_UP_TO, count_from("CLICKSIGHT_QDRANT_REPLICAS")
        needed = count // _POINTS_A_SHARD + 1 if count > _POINTS_A_SHARD else None  # None: one for each node
        int8 = models.ScalarQuantizationConfig(type=models.ScalarType.INT8, always_ram=True)
        half = models.Datatype.FLOAT16 if large else None
        self._client.delete_collection(collection)
        self._client.create_collection(
            collection,
            {PICTURE: models.VectorParams(size=dimensions, distance=models.Distance.DOT, on_disk=large, datatype=half)},
            hnsw_config=models.HnswConfigDiff(full_scan_threshold=SCANNED_UP_TO * dimensions // 512),  # kB
            shard_number=count_from("CLICKSIGHT_QDRANT_SHARDS") or needed,
            replication_factor=replicas,
            write_consistency_factor=replicas,  # a search may go to any replica
            quantization_config=models.ScalarQuantization(scalar=int8) if large else None,
            optimizers_config=models.OptimizersConfigDiff(indexing_threshold=0),  # no graph while points arrive
        )

    def _build_graph(self, collection: str, count: int) -> None:
        """A collection is green before indexing begins, too, so the indexed vectors are counted as well."""
        start = models.OptimizersConfigDiff(indexing_threshold=1)  # kB
        _persistently(self._client.update_collection, collection, optimizers_config=start)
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
            if not self._client.collection_exists(collection):
                raise SegmentMissing(f"{self._url} has no collection {collection}")
        return _Collection(self._url, self._client, collection)

    def announce(self, name: str) -> None:
        alias = models.CreateAlias(collection_name=f"{self._alias}-{name}", alias_name=self._alias)
        with _talking_to(self._url):
            _persistently(self._client.update_collection_aliases, [models.CreateAliasOperation(create_alias=alias)])

    def delete(self, names: Iterable[str]) -> None:
        with _talking_to(self._url):
            for name in names:
                self._client.delete_collection(f"{self._alias}-{name}")


class _Collection:
    def __init__(self, url: str, client: QdrantClient, name: str) -> None:
        self._url, self._client, self._name = url, client, name

    def nearest(self, query: np.ndarray, k: int, among: np.ndarray | None = None) -> Scored:
        rescored = models.QuantizationSearchParams(rescore=True)
        return self._query(query, k, among, models.SearchParams(hnsw_ef=SEARCH_WIDTH, quantization=rescored))

    def scores(self, query: np.ndarray, points: np.ndarray) -> Scored:
        exactly = models.SearchParams(exact=True, quantization=models.QuantizationSearchParams(ignore=True))
        return self._query(query, len(points), points, exactly)

    def vectors(self, points: np.ndarray) -> Batch:
        with _talking_to(self._url):
            found: Any = self._client.retrieve(self._name, points.tolist(), False, [PICTURE])
        return np.array([p.id for p in found], np.int64), np.array([p.vector[PICTURE] for p in found], np.float32)

    def _query(self, query: np.ndarray, k: int, among: np.ndarray | None, params: models.SearchParams) -> Scored:
        where = None if among is None else models.Filter(must=[models.HasIdCondition(has_id=among.tolist())])
        with _talking_to(self._url):
            found = self._client.query_points(
                self._name,
                query.tolist(),
                PICTURE,
                query_filter=where,
                search_params=params,
                limit=k,
                with_payload=False,
            )
        return scored((point.id, point.score) for point in found.points)
