"""A Qdrant server: a collection for each part."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import ApiException

from retrieval.errors import InputError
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

_POINTS_A_REQUEST, _SEARCHES_A_REQUEST = 256, 32  # a request may be 32 MB at most


def connect(url: str) -> QdrantClient:
    return QdrantClient(url=url, api_key=os.environ.get("QDRANT_API_KEY"), timeout=120, check_compatibility=False)


@contextmanager
def _talking_to(url: str) -> Iterator[None]:
    try:
        yield
    except ApiException as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"The Qdrant server at {url} failed ({cause}); check the address and QDRANT_API_KEY."
        ) from error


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
        collection = f"{self._alias}-{name}"
        int8 = models.ScalarQuantization(scalar=models.ScalarQuantizationConfig(type=models.ScalarType.INT8))
        points = (
            models.PointStruct(
                id=p.number, vector={PICTURE: p.picture.tolist(), TITLE: _sparse(p.title)}, payload=p.payload
            )
            for batch in batches
            for p in batch
        )
        with _talking_to(self._url):
            self._client.delete_collection(collection)
            self._client.create_collection(
                collection,
                {PICTURE: models.VectorParams(size=dimensions, distance=models.Distance.DOT)},
                sparse_vectors_config={TITLE: models.SparseVectorParams()},
                quantization_config=int8 if count > EXACT_UP_TO else None,
            )
            self._client.create_payload_index(collection, WHERE, models.PayloadSchemaType.KEYWORD)
            self._client.upload_points(collection, points, batch_size=_POINTS_A_REQUEST, wait=True)

    def open(self, name: str, hidden: Sequence[int] = ()) -> "_Collection":
        collection = f"{self._alias}-{name}"
        with _talking_to(self._url):
            if not self._client.collection_exists(collection):
                raise PartMissing(f"{self._url} has no collection {collection}")
        return _Collection(self._url, self._client, collection, hidden)

    def announce(self, name: str) -> None:
        alias = models.CreateAlias(collection_name=f"{self._alias}-{name}", alias_name=self._alias)
        with _talking_to(self._url):
            self._client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])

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

    def _query(self, request: Request) -> models.QueryRequest:
        must: Any = [models.FieldCondition(key=WHERE, match=models.MatchAny(any=list(v))) for v in request.where]
        where = models.Filter(must=must, must_not=self._hidden) if must or self._hidden else None
        rescoring = models.QuantizationSearchParams(rescore=True, oversampling=2)
        params = models.SearchParams(hnsw_ef=SEARCH_WIDTH, quantization=rescoring)
        picture: dict[str, Any] = {"query": request.picture.tolist(), "using": PICTURE, "params": params}
        if not request.title:
            return models.QueryRequest(**picture, limit=request.k, filter=where, with_payload=True)
        both, limit = (picture, {"query": _sparse(request.title), "using": TITLE}), max(request.k, CANDIDATES)
        candidates = [models.Prefetch(**query, limit=limit, filter=where) for query in both]
        return models.QueryRequest(
            prefetch=[models.Prefetch(**query, limit=2 * limit, prefetch=candidates) for query in both],
            query=models.FormulaQuery(
                formula=models.SumExpression(sum=["$score[0]", "$score[1]"]), defaults={"$score[1]": 0.0}
            ),
            limit=request.k,
            with_payload=True,
        )


def _sparse(weights: Sparse) -> models.SparseVector:
    return models.SparseVector(indices=list(weights), values=list(weights.values()))
