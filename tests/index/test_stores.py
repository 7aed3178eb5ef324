"""One suite for every store: embedded, qdrant-client's local mode, and a real server when QDRANT_URL is set."""

import os
import shutil
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from retrieval import Index, InputError
from retrieval.index.stores import embedded, server
from retrieval.index.stores.contract import Bound, PartMissing, Point, Request, open_store
from tests.shop import QUICK, ids
from training import train

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(600, 16)).astype(np.float32)
POINTS = [
    Point(
        n,
        vector,
        {n % 40: 1.0, 100 + n % 7: 0.5} if n % 5 else {},
        {"id": n, "where": [f"a={n % 3}", f"b={n % 4}"], "numbers": {"p": [n, n + 1000]}},
    )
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


def test_bounds_hold_for_one_and_the_same_number(store):
    bounds = [Bound("p", "gt", 590), Bound("p", "gte", 3), Bound("p", "lte", 1002), Bound("p", "lt", 2000)]
    part = store.open("first")
    (answer,) = part.search([Request(VECTORS[0], {3: 1.0}, 100, [], bounds)])
    assert sorted(payload["id"] for _, payload in answer) == [0, 1, 2, *range(591, 600)]
    assert part.vector(7) == pytest.approx(VECTORS[7])


class Troubled(QdrantClient):
    """Local mode, made to fail and to index slowly as a server might."""

    def __init__(self, failures, states):
        super().__init__(":memory:")
        self.failures, self.states = failures, states

    def create_collection(self, *arguments, **settings):
        self.settings = settings
        return super().create_collection(*arguments, **settings)

    def upsert(self, *arguments, **settings):
        if self.failures and (status := self.failures.pop(0)):
            raise UnexpectedResponse(status, "", b"", {})
        return super().upsert(*arguments, **settings)

    def get_collection(self, name):
        status, indexed = self.states.pop(0) if len(self.states) > 1 else self.states[0]
        update = {"status": models.CollectionStatus(status), "indexed_vectors_count": indexed}
        return super().get_collection(name).model_copy(update=update)


@pytest.mark.parametrize(
    ("failures", "states", "published"),
    [
        ([503, 0, 429], [*[("green", 0)] * 5, ("yellow", 360), ("green", 360)], True),
        ([401], [("green", 360)], False),
        ([503] * 5, [("green", 360)], False),
        ([], [("yellow", 9), ("red", 9)], False),
    ],
)
def test_a_server_is_retried_and_goes_live_only_once_it_has_indexed(index, monkeypatch, failures, states, published):
    client = Troubled(failures, states)
    for name, value in {"connect": lambda url: client, "EXACT_UP_TO": 100, "_UNINDEXED": 0, "_POLL": 0}.items():
        monkeypatch.setattr(server, name, value)
    monkeypatch.setattr(server._persistently, "sleep", lambda seconds: None)
    monkeypatch.setenv("CLICKSIGHT_QDRANT_REPLICAS", "2")
    monkeypatch.setenv("CLICKSIGHT_QDRANT_SHARDS", "6")
    with nullcontext() if published else pytest.raises(InputError, match=r"127\.0\.0\.1:1"):
        index.update(qdrant="http://127.0.0.1:1")
    assert (index.folder.live(), len(client.get_aliases().aliases), failures, len(states)) == (
        1 + published,
        published,
        [],
        1,
    )
    assert (client.settings["shard_number"], client.settings["replication_factor"]) == (6, 2)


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
    points = [Point(n, vector, {n % 50: 0.1}, {"id": n, "where": [str(n % 3)]}) for n, vector in enumerate(vectors)]
    store.write("large", 512, 6000, [points])
    assert list(tmp_path.rglob("graph.bin"))
    part, numbers, cosines = store.open("large"), np.arange(6000), vectors[:30] @ vectors.T
    for title, where, scores in (
        ({}, [], cosines),
        ({7: 1}, [["0"]], np.where(numbers % 3, -1, cosines + 0.1 * (numbers % 50 == 7))),
    ):
        answers = part.search([Request(query, title, 10, where) for query in vectors[:30]])
        found = np.array([[payload["id"] for _, payload in answer] for answer in answers])
        assert (found[:, :, None] == np.argsort(-scores)[:, None, :10]).any(axis=2).mean() > 0.97
        assert np.allclose([[s for s, _ in own] for own in answers], np.take_along_axis(scores, found, 1), atol=0.002)
    assert part.search([Request(vectors[0], {7: 1}, 10, [["none"]])]) == [[]]


def test_a_search_on_an_old_copy_leaves_the_live_index_alone(url, index, shop, tmp_path):
    index.update(qdrant=url)
    old = shutil.copytree(index.folder.path, tmp_path / "old", ignore=shutil.ignore_patterns("shards", "readers"))
    for price in range(7):
        pl.read_csv(shop.catalog).with_columns(price=price).write_csv(tmp_path / "c.csv")
        index.update(catalog=tmp_path / "c.csv")

    def state():
        client = server.connect(url) if url else None
        on_server = client and (client.get_collections(), client.get_aliases())
        return on_server, (old / "clicksight-index.json").read_text(), sorted(old.glob("generations/*"))

    before = state()
    assert ids(Index.open(old).search("red ball")) == ids(index.search("red ball"))
    assert state() == before
    index.folder.store(url).keep_only(set())
