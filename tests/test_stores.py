"""One suite for every store: embedded, qdrant-client's local mode, and a real server when QDRANT_URL is set."""

import os

import numpy as np
import pytest
from qdrant_client import QdrantClient

from retrieval import Index
from retrieval.stores import embedded, server
from retrieval.stores.contract import PartMissing, Point, Request, open_store
from tests.shop import QUICK, ids
from training import train

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(600, 16)).astype(np.float32)
POINTS = [
    Point(n, vector, {n % 40: 1.0, 100 + n % 7: 0.5} if n % 5 else {}, {"id": n, "where": [f"a={n % 3}", f"b={n % 4}"]})
    for n, vector in enumerate(VECTORS)
]


@pytest.fixture(params=["embedded", "local mode", "server"])
def url(request, monkeypatch):
    if request.param == "server":
        return os.environ.get("QDRANT_URL") or pytest.skip("QDRANT_URL does not name a Qdrant server")
    if request.param == "local mode":
        client = QdrantClient(":memory:")
        monkeypatch.setattr(server, "connect", lambda url: client)
        return "http://127.0.0.1:1"
    return None


@pytest.fixture
def store(url, tmp_path):
    store = open_store(tmp_path, os.urandom(6).hex(), url)
    store.write("first", 16, len(POINTS), [POINTS[:250], POINTS[250:]])
    yield store
    store.keep_only(set())


@pytest.mark.parametrize("title", [{}, {3: 4.0, 102: 2.0}, {999: 1.0}])
@pytest.mark.parametrize("where", [[], [["a=1"]], [["a=0", "a=2"], ["b=3"]], [["a=9"]]])
def test_search_equals_brute_force(store, title, where):
    hidden = list(range(0, 600, 11))
    requests = [Request(query, title, 12, where) for query in VECTORS[:3]]
    for request, answer in zip(requests, store.open("first", hidden).search(requests), strict=True):
        scores = {
            p.number: p.picture @ request.picture + sum(p.title.get(term, 0) * weight for term, weight in title.items())
            for p in POINTS
            if p.number not in hidden and all(set(group) & set(p.payload["where"]) for group in where)
        }
        best = sorted(scores, key=scores.get, reverse=True)[:12]
        assert [payload["id"] for _, payload in answer] == best
        assert [score for score, _ in answer] == pytest.approx([scores[n] for n in best], abs=1e-4)


def test_only_named_parts_are_kept(store):
    store.write("second", 16, 2, [POINTS[:2]])
    store.keep_only({"second"})
    assert len(store.open("second").search([Request(VECTORS[0], {}, 1000)])[0]) == 2
    with pytest.raises(PartMissing):
        store.open("first")


def test_the_whole_loop(url, index, shop, built):
    index.update(qdrant=url)
    before = ids(index.search("red ball", where={"brand": "acme"}))
    assert before == ids(built.search("red ball", where={"brand": "acme"}))
    assert train(index, shop.log, settings=QUICK).published
    assert {hit.fields["shape"] for hit in Index.open(index.folder.path).search("red ball", 5)} == {"circle"}
    index.rollback()
    assert ids(index.search("red ball", where={"brand": "acme"})) == before
    if url:
        (alias,) = [
            a for a in server.connect(url).get_aliases().aliases if index.folder.manifest().identity in a.alias_name
        ]
        assert alias.collection_name.endswith(index.current()[0].generation.record.base)
    index.folder.store(url).keep_only(set())


def test_a_large_shard_finds_nearly_all_through_its_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "EXACT_UP_TO", 1000)
    vectors = (RANDOM.normal(size=(6000, 12)) @ RANDOM.normal(size=(12, 512))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    store = embedded.EmbeddedStore(tmp_path)
    store.write("large", 512, 6000, [[Point(n, vector, {}, {"id": n}) for n, vector in enumerate(vectors)]])
    assert list(tmp_path.rglob("graph.bin"))
    answers = store.open("large").search([Request(query, {}, 10) for query in vectors[:30]])
    exact = np.argsort(-vectors[:30] @ vectors.T)[:, :10]
    assert np.mean([p["id"] in best for answer, best in zip(answers, exact, strict=True) for _, p in answer]) > 0.97
