"""Writes to single items and pictures, over HTTP and from Python."""

import json
import os
import random
import signal
import time
from contextlib import suppress

import polars as pl
import pytest
from qdrant_client import QdrantClient

from retrieval import Index, InputError
from retrieval.catalog.filters import conditions_of
from retrieval.index.stores import server as stores
from retrieval.index.writes import WriteLog
from retrieval.search.requests import SearchRequest
from retrieval.search.searcher import Searcher
from tests.server import serving, until
from tests.shop import ids, items

ADMIN, SEARCH = {"authorization": "Bearer owner"}, {"authorization": "Bearer shopper"}
KEYS = {"CLICKSIGHT_API_KEY": "shopper", "CLICKSIGHT_ADMIN_KEY": "owner"}
SCARF = [{"id": f"S-{size}", "title": "Zebra Scarf", "size": size, "price": 9.5, "image": "new/s.png"} for size in "SM"]


def price_of(index, item):
    return {
        variant.fields.get("price") for own in index.searcher().catalog if own.id == item for variant in own.variants
    }


def test_writes_show_on_every_server_and_need_the_admin_key(own_boutique, shop):
    at, picture = own_boutique.folder.path, (shop.pictures / "359.png").read_bytes()
    with serving(at, "--field", "price", **KEYS) as one, serving(at, "--field", "price") as other:
        for route in (
            "PUT /items/a",
            "PATCH /items/H1",
            "DELETE /items/H1",
            "PUT /pictures/a",
            "POST /items",
            "GET /items/H1",
        ):
            method, path = route.split()
            refusals = [one.request(method, path, headers=SEARCH), one.request(method, f"{path}?key=owner")]
            assert [r.status_code for r in (*refusals, other.request(method, path, headers=ADMIN))] == [401, 401, 403]
        one.headers.update(ADMIN)
        with own_boutique.folder.indexing(), own_boutique.folder.training(), own_boutique.folder.publishing():
            for response in (
                one.put("/items/a/scarf", json={"rows": SCARF}),
                one.put("/pictures/new/s.png", content=picture),
                one.patch("/items/H1", params={"variant": "H1-M-Red"}, json={"Price": 1}),
                one.delete("/items/T0"),
            ):
                assert response.status_code == 204
        until(lambda: "T0" not in [hit["item"] for hit in other.search("jeans", k=100)["hits"]])
        first = other.search("zebra scarves")["hits"][0]
        assert (first["item"], first["id"], first["fields"]["price"]) == ("a/scarf", "new/s.png", "9.5")
        assert other.get("/thumbnails/new/s.png").status_code == 200 and other.ids(like="new/s.png")[0] == "new/s.png"
        assert [hit["fields"]["id"] for hit in other.search(where="price<2")["hits"]] == ["H1-M-Red"]

        batch = [{"action": "patch", "item": "C1", "cells": {"price": 77}}, {"action": "delete", "item": "nope"}]
        wrong = [
            one.post("/items", json={"writes": batch}),
            one.patch("/items/H1?variant=nope", json={"price": 1}),
            one.patch("/items/H1", json={"price": "cheap"}),
            one.patch("/items/H1", json={"image": "000.png"}),
            one.put("/items/a", json={"rows": []}),
            one.put("/pictures/a.png", content=b"no picture"),
            one.put("/pictures/a%2F..%2F..%2Fb.png", content=picture),
        ]
        assert [response.status_code for response in wrong] == [404, 404, 400, 400, 400, 400, 400]
        assert price_of(own_boutique, "C1") == {"12"}

        del one.headers["authorization"]
        answer = one.search("cap", k=50, key="shopper")
        beacon = json.dumps({"search_id": answer["search_id"], "item": "C1", "action": "purchase", "value": 25})
        sent = one.post("/clicks?key=shopper", content=beacon, headers={"content-type": "text/plain"})
        assert [
            r.status_code for r in (sent, one.get("/thumbnails/000.png?key=shopper"), one.get("/suggest?q=a&key=x"))
        ] == [204, 200, 401]
        assert one.get("/suggest?q=wra&key=shopper").json()["suggestions"][0] == "wrangler"


def test_remembered_rankings_and_counts_follow_every_write(own_boutique):
    def answers(searcher):
        options = ({}, {"where": conditions_of("price<50")}, {"counts": ("price", "size")}, {"sort": "price"})
        texts = ("hoodie", "trail under 50", "")
        return [searcher.search(SearchRequest(text, 30, **own)) for text in texts for own in options]

    choose, before = random.Random(0).choice, answers(own_boutique.searcher())
    for number in range(12):
        cells = choose([{"price": choose([5, 45, 500])}, {"in_stock": number % 2 == 0}, {"title": f"Hoodie {number}"}])
        own_boutique.patch_item(choose(["H1", "C1", "G1"]), cells)
        searcher = own_boutique.searcher()
        assert answers(searcher) == answers(Searcher(searcher.generation))
    assert answers(searcher) != before


def test_index_keeps_a_write_until_the_items_own_rows_change(own_boutique, shop, tmp_path):
    index, table = own_boutique, pl.read_csv(own_boutique.folder.manifest().catalog)
    index.put_picture("new/s.png", (shop.pictures / "359.png").read_bytes())
    index.put_item("scarf", SCARF)
    for item in ("C1", "T1", "scarf"):
        index.patch_item(item, {"price": 2})
    index.delete_item("T2")

    def reprice(*changed):
        table.with_columns(price=pl.when(pl.col("item").is_in(changed)).then(99).otherwise("price")).write_csv(
            tmp_path / "c.csv"
        )
        index.update(catalog=tmp_path / "c.csv")
        return [price_of(index, item) for item in ("C1", "T1", "scarf", "T2")]

    for other in range(3, 10):  # until the log itself has been cleared
        assert reprice(f"T{other}") == [{"2"}, {"2"}, {"2"}, set()]
    assert WriteLog(index.folder.path).read(0)[0] == [] and index.search("zebra")[0].id == "new/s.png"
    index.patch_item("T1", {"price": 3})
    assert reprice("T1", "T2") == [{"2"}, {"99"}, {"2"}, {"99"}]
    index.rollback(catalog=True)
    assert price_of(index, "T1") == {"3"}


def test_a_picture_put_into_a_plain_folder_is_an_item_and_a_takedown_holds_for_it(photos, tiny, shop, tmp_path):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    index.remove("000.png")
    index.put_picture("again.png", (photos / "000.png").read_bytes())
    index.put_picture("up.png", (shop.pictures / "001.png").read_bytes())
    index.put_item("up.png", [{"image": "up.png", "title": "Zebra"}])
    for _ in range(2):
        assert len(found := ids(index.search("zebra", 99))) == 12 and found[0] == "up.png" and "again.png" not in found
        assert index.update().encoded == 0
    with pytest.raises(InputError, match="no item"):
        index.patch_item("gone.png", {"price": 1})


def test_a_small_change_writes_only_its_own_points_to_a_server(own_boutique, monkeypatch, tmp_path):
    client, sent, table = QdrantClient(":memory:"), [], pl.read_csv(own_boutique.folder.manifest().catalog)
    upsert = client.upsert
    monkeypatch.setattr(stores, "connect", lambda url: client)
    own_boutique.update(qdrant="http://127.0.0.1:1")
    monkeypatch.setattr(
        client, "upsert", lambda name, batch, **more: sent.extend(batch.ids) or upsert(name, batch, **more)
    )
    more = pl.DataFrame({"item": "N1", "image": "001.png", "title": "Zebra"})
    pl.concat([table.with_columns(pl.col("price") + 1), more], how="diagonal").write_csv(tmp_path / "c.csv")
    own_boutique.update(catalog=tmp_path / "c.csv")
    assert len(sent) == len(client.get_collections().collections) == 1
    assert items(own_boutique.search(like="001.png"))[0] == "N1"


def test_200_kills_lose_no_acknowledged_write(own_boutique):
    """Each writer is forked, killed at a seeded moment, and tells of each write only after it was answered."""
    seeded, at = random.Random(0), own_boutique.folder.path
    for kill in range(200):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            with suppress(BaseException):
                index = Index.open(at)
                for step in range(1000):
                    index.write(_both(kill * 1000 + step))
                    os.write(writing, b"x")
            os._exit(1)
        os.close(writing)
        with os.fdopen(reading, "rb", buffering=0) as pipe:
            acknowledged = len(pipe.read(1) + pipe.read(1))
            time.sleep(seeded.random() * 0.004)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            acknowledged += len(pipe.read())
        (one,), (other,) = (price_of(own_boutique, item) for item in ("C1", "T1"))
        assert one == other and int(one) - kill * 1000 in (acknowledged - 1, acknowledged) and acknowledged >= 2


def _both(price):
    return [{"action": "patch", "item": item, "cells": {"price": price}} for item in ("C1", "T1")]
