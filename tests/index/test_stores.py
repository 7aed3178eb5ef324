"""One suite for every store: embedded, qdrant-client's local mode, and a real server when QDRANT_URL is set."""

import itertools
import os
import shutil
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from retrieval import Index, InputError
from retrieval.index.segments import Segments
from retrieval.index.stores import contract, embedded, server
from retrieval.index.stores.choice import open_store
from retrieval.index.stores.contract import SegmentMissing
from retrieval.index.stores.memory import MemorySegment
from tests.shop import QUICK, ids
from training import train

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.normal(size=(600, 16)).astype(np.float32)
POINTS = np.sort(RANDOM.integers(2**63, size=600))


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
    store.write("first", 16, len(POINTS), [(POINTS[:250], VECTORS[:250]), (POINTS[250:], VECTORS[250:])])
    yield store
    store.delete(["first", "second"])


@pytest.mark.parametrize("rows", [np.arange(600), np.arange(0, 600, 7), np.arange(3)], ids=len)
def test_search_equals_brute_force(store, rows):
    among = None if len(rows) == 600 else np.append(POINTS[rows], 5)  # no segment has the point 5
    for segment, query in itertools.product([store.open("first"), MemorySegment(POINTS, VECTORS)], VECTORS[:3]):
        exact = dict(zip(POINTS[rows].tolist(), VECTORS[rows] @ query, strict=True))
        best = {point: exact[point] for point in sorted(exact, key=exact.get, reverse=True)[:12]}
        assert dict(zip(*segment.nearest(query, 12, among), strict=True)) == pytest.approx(best, abs=1e-4)
        scores = segment.scores(query, np.append(POINTS[rows], 5))
        assert dict(zip(*scores, strict=True)) == pytest.approx(exact, abs=1e-4)
        points, vectors = segment.vectors(np.array([5, POINTS[7]]))
        assert points.tolist() == [POINTS[7]] and vectors[0] == pytest.approx(VECTORS[7])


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
    monkeypatch.setattr(server, "_REQUEST_BYTES", 200_000)  # so that there are several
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


def test_a_segment_can_be_deleted(store):
    store.write("second", 16, 2, [(POINTS[:2], VECTORS[:2])])
    store.delete(["first"])
    assert len(store.open("second").nearest(VECTORS[0], 1000)[0]) == 2
    with pytest.raises(SegmentMissing):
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
        assert alias.collection_name.endswith(index.searcher().generation.record.segments[0])
    Segments(index.folder).keep_only(())


def test_a_large_shard_finds_nearly_all_through_its_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "EXACT_UP_TO", 1000)
    for module in (embedded, contract):
        monkeypatch.setattr(module, "SCANNED_UP_TO", 1000)
    vectors = (RANDOM.normal(size=(6000, 12)) @ RANDOM.normal(size=(12, 512))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    store = embedded.EmbeddedStore(tmp_path)
    store.write("large", 512, 6000, [(np.arange(6000), vectors)])
    assert list(tmp_path.rglob("graph.bin"))
    segment, cosines = store.open("large"), vectors[:30] @ vectors.T
    for among in (None, np.arange(0, 6000, 3)):
        scores = cosines if among is None else np.where(np.arange(6000) % 3, -1, cosines)
        found, got = map(np.array, zip(*(segment.nearest(query, 20, among) for query in vectors[:30]), strict=True))
        assert (found[:, :10, None] == np.argsort(-scores)[:, None, :10]).any(axis=2).mean() > 0.97
        assert np.allclose(got, np.take_along_axis(scores, found, 1), atol=0.002)


def test_a_search_on_an_old_copy_leaves_the_live_index_alone(url, index, built, shop, tmp_path):
    index.update(qdrant=url)
    old = shutil.copytree(index.folder.path, tmp_path / "old", ignore=shutil.ignore_patterns("shards", "readers"))
    for price in range(7):
        pl.read_csv(shop.catalog).head(int(360 * 0.9 ** (price + 1))).write_csv(tmp_path / "c.csv")
        index.update(catalog=tmp_path / "c.csv")

    def state():
        client = server.connect(url) if url else None
        on_server = client and (client.get_collections(), client.get_aliases())
        return on_server, (old / "clicksight-index.json").read_text(), sorted(old.glob("generations/*"))

    before = state()
    assert ids(Index.open(old).search("red ball")) == ids(built.search("red ball"))
    assert state() == before
    Segments(index.folder).keep_only(())
