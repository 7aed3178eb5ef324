"""A Qdrant server: a collection for each part."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from retrieval.environment import count_from
from retrieval.errors import InputError, StoreDown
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
from retrieval.progress import log

_POINTS_A_REQUEST, _SEARCHES_A_REQUEST = 128, 32  # a request may be 32 MB at most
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
    layered = False  # the alias can name one collection only

    def __init__(self, url: str, identity: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"{url!r} is not the address of a Qdrant server; write it as http://localhost:6333.")
        self._url, self._client, self._alias = url, connect(url), f"clicksight-{identity}"

    def check(self) -> None:
        with _talking_to(self._url):
            self._client.get_collections()

    def write(self, name: str, dimensions: int, count: int, batches: Iterable[Sequence[Point]]) -> None:
        collection, large, indexed = f"{self._alias}-{name}", count > EXACT_UP_TO, set[str]()
        with _talking_to(self._url):
            self._create(collection, dimensions, count)
            for batch in batches:
                # Payload indexes come before the graph, which then gets links for their values.
                for path in sorted(({WHERE} | number_paths(batch)) - indexed):
                    kind = models.PayloadSchemaType.KEYWORD if path == WHERE else models.PayloadSchemaType.FLOAT
                    _persistently(self._client.create_payload_index, collection, path, kind)
                    indexed.add(path)
                for start in range(0, len(batch), _POINTS_A_REQUEST):
                    points = list(map(_point, batch[start : start + _POINTS_A_REQUEST]))
                    _persistently(self._client.upsert, collection, points, wait=True)
            if (held := _persistently(self._client.count, collection, exact=True).count) != count:
                raise StoreDown(f"{self._url} holds {held:,} of the {count:,} points sent; see its log, and try again.")
            if large:
                self._build_graph(collection, count)

    def _create(self, collection: str, dimensions: int, count: int) -> None:
        large, replicas = count > EXACT_UP_TO, count_from("CLICKSIGHT_QDRANT_REPLICAS")
        needed = count // _POINTS_A_SHARD + 1 if count > _POINTS_A_SHARD else None  # None: one for each node
        int8 = models.ScalarQuantizationConfig(type=models.ScalarType.INT8, always_ram=True)
        half = models.Datatype.FLOAT16 if large else None
        self._client.delete_collection(collection)
        self._client.create_collection(
            collection,
            {PICTURE: models.VectorParams(size=dimensions, distance=models.Distance.DOT, on_disk=large, datatype=half)},
            sparse_vectors_config={TITLE: models.SparseVectorParams()},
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

    def open(self, name: str, hidden: Sequence[int] = ()) -> "_Collection":
        collection = f"{self._alias}-{name}"
        with _talking_to(self._url):
            if not self._client.collection_exists(collection):
                raise PartMissing(f"{self._url} has no collection {collection}")
        return _Collection(self._url, self._client, collection, hidden)

    def announce(self, name: str) -> None:
        alias = models.CreateAlias(collection_name=f"{self._alias}-{name}", alias_name=self._alias)
        with _talking_to(self._url):
            _persistently(self._client.update_collection_aliases, [models.CreateAliasOperation(create_alias=alias)])

    def keep_only(self, names: set[str]) -> None:
        with _talking_to(self._url):
            for collection in self._client.get_collections().collections:
                owner, _, name = collection.name.rpartition("-")
                if owner == self._alias and name not in names:
                    self._client.delete_collection(collection.name)


class _Collection:
    def __init__(self, url: str, client: QdrantClient, name: str, hidden: Sequence[int]) -> None:
        self._url, self._client, self._name = url, client, name
        self._hidden: Any = [models.HasIdCondition(has_id=list(hidden))] if hidden else None

    def search(self, requests: Sequence[Request]) -> list[list[tuple[float, dict[str, Any]]]]:
        answers = []
        with _talking_to(self._url):
            for start in range(0, len(requests), _SEARCHES_A_REQUEST):
                queries = [self._query(request) for request in requests[start : start + _SEARCHES_A_REQUEST]]
                answers += self._client.query_batch_points(self._name, queries)
        return [[(point.score, point.payload or {}) for point in answer.points] for answer in answers]

    def vector(self, number: int) -> list[float]:
        with _talking_to(self._url):
            vectors: Any = self._client.retrieve(self._name, [number], False, [PICTURE])[0].vector
        return vectors[PICTURE]

    def _query(self, request: Request) -> models.QueryRequest:
        must: Any = [models.FieldCondition(key=WHERE, match=models.MatchAny(any=list(v))) for v in request.where]
        must += [models.FieldCondition(key=key, range=models.Range(**ends)) for key, ends in request.ranges().items()]
        where = models.Filter(must=must, must_not=self._hidden) if must or self._hidden else None
        rescoring = models.QuantizationSearchParams(rescore=True, oversampling=request.oversampling)
        acorn = models.AcornSearchParams(enable=request.strays)
        params = models.SearchParams(hnsw_ef=request.width, quantization=rescoring, acorn=acorn)
        picture: dict[str, Any] = {"query": request.picture.tolist(), "using": PICTURE, "params": params}
        if not request.title:
            return models.QueryRequest(**picture, limit=request.k, filter=where, with_payload=True)
        both, limit = (picture, {"query": _sparse(request.title), "using": TITLE}), request.candidates
        candidates = [models.Prefetch(**query, limit=limit, filter=where) for query in both]
        return models.QueryRequest(
            prefetch=[models.Prefetch(**query, limit=2 * limit, prefetch=candidates) for query in both],
            query=models.FormulaQuery(
                formula=models.SumExpression(sum=["$score[0]", "$score[1]"]), defaults={"$score[1]": 0.0}
            ),
            limit=request.k,
            with_payload=True,
        )


def _point(point: Point) -> models.PointStruct:
    vectors: Any = {PICTURE: point.picture.tolist(), TITLE: _sparse(point.title)}
    return models.PointStruct(id=point.number, vector=vectors, payload=point.payload)


def _sparse(weights: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=list(weights), values=list(weights.values()))
