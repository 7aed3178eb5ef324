"""What can go wrong between Clicksight and a Qdrant server, over HTTP."""

import os

import numpy as np
import pytest

from retrieval import Index, InputError
from retrieval.errors import StoreDown
from retrieval.index.segments import Segments
from retrieval.index.stores import server
from tests.qdrant import mock_qdrant
from tests.server import serving, until
from tests.shop import ids


@pytest.fixture
def qdrant():
    with mock_qdrant() as mock:
        yield mock


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("https://qdrant.example", "https://qdrant.example"),
        ("https://qdrant.example:6333", "https://qdrant.example:6333"),
        ("http://qdrant.example", "http://qdrant.example:6333"),
        ("http://qdrant.example:80/behind", "http://qdrant.example:80/behind"),
    ],
)
def test_the_port(given, used):
    assert server.connect(given)._client.rest_uri == used  # nothing is sent


def test_an_old_server_is_refused_before_anything_is_written(qdrant, index):
    qdrant.version = "1.9.7"
    with pytest.raises(InputError, match=r"version 1\.9\.7; upgrade it to 1\.10"):
        index.update(qdrant=qdrant.url)
    assert not qdrant.local.get_collections().collections


def test_requests_stay_small_however_wide_the_vectors_or_long_the_filter(qdrant, monkeypatch):
    monkeypatch.setattr(server, "_REQUEST_BYTES", 20_000)
    random, store = np.random.default_rng(0), server.ServerStore(qdrant.url, "own")
    points, vectors = np.sort(random.integers(2**63, size=3000)), random.normal(0, 1e-5, (40, 200)).astype(np.float32)
    store.write("wide", 200, 40, [(points[::75], vectors)])
    found, _ = store.open("wide").nearest(vectors[0] * 1e5, 5, points)
    assert found.tolist() == points[::75][np.argsort(-vectors @ vectors[0])[:5]].tolist()
    assert 15_000 < max(qdrant.sizes) < 25_000


def test_a_read_is_tried_again_unless_it_was_refused(qdrant, index, built):
    index.update(qdrant=qdrant.url)
    index.searcher()
    qdrant.failures = [503, 502]
    assert ids(index.search("red ball")) == ids(built.search("red ball"))
    for failures in ([401], [503] * 3):
        qdrant.failures = [*failures, 200]
        with pytest.raises(StoreDown):
            index.search("blue ball")
        assert qdrant.failures == [200]


@pytest.mark.parametrize("real", [False, True])
def test_a_collection_that_is_lost_under_a_reader_is_noticed_and_written_again(qdrant, index, built, real):
    url = (os.environ.get("QDRANT_URL") or pytest.skip("QDRANT_URL does not name a server")) if real else qdrant.url
    index.update(qdrant=url)
    index.folder.store(url).delete(index.searcher().generation.record.segments)
    assert ids(index.search("red ball")) == ids(built.search("red ball")) and index.searcher().vectors.lost
    assert Index.open(index.folder.path).update().encoded == 0
    assert ids(index.search("red ball")) == ids(built.search("red ball")) and not index.searcher().vectors.lost
    Segments(index.folder).keep_only(())


def test_a_hung_store_holds_up_neither_clicks_nor_the_health_check(qdrant, index):
    index.update(qdrant=qdrant.url)
    with serving(index.folder.path) as site:
        answer = site.search("red ball")
        qdrant.awake.clear()
        for _ in range(20):
            site.get("/healthz", timeout=5)
        assert site.click(answer, answer["hits"][0]["id"]).status_code == 204
        assert site.get("/search?q=blue").status_code == 503
        until(lambda: site.get("/healthz").json()["status"] == "store-down")
        qdrant.awake.set()
        until(lambda: site.get("/healthz").status_code == 200)
        assert site.ids("blue")
