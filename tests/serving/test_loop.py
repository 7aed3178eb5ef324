"""Serve, record clicks, retrain and swap, on a server that keeps running."""

import itertools
import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import polars as pl
import pytest

from datagen.examples import gather
from retrieval import Index, InputError
from retrieval.events.event import Search
from retrieval.events.journal import Journal
from retrieval.events.recorded import empty_log, log_rows
from retrieval.index.generation import Generation
from tests.server import serving, until
from tests.shop import BRANDS, COLOURS, QUICK, SHAPES, draw, ids
from training import train


def recorded(index):
    return pl.concat([empty_log(), *log_rows(Generation.live(index.folder), everything=True)])


@contextmanager
def clients(count, work):
    """Repeat `work` on so many threads; whatever it raises fails the test."""
    stop = threading.Event()

    def repeat(client):
        for step in itertools.count():
            if stop.is_set():
                return
            work(client, step)

    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(repeat, client) for client in range(count)]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def test_clicks_over_http_make_the_same_server_rank_better(index):
    wishes = list(itertools.product(COLOURS, SHAPES, ["", *BRANDS], ["", "cheap", "nice", "new"]))
    with serving(index.folder.path, "--field", "colour", "--field", "shape", "--field", "brand") as server:

        def right(hit, colour, shape, brand=""):
            return (hit["fields"]["colour"], hit["fields"]["shape"]) == (colour, shape) and brand in (
                "",
                hit["fields"]["brand"],
            )

        def precision():
            asked = itertools.product(COLOURS, SHAPES)
            return np.mean([right(hit, c, s) for c, s in asked for hit in server.search(f"{c} {SHAPES[s]}")["hits"]])

        before = precision()
        for user, (colour, shape, brand, word) in enumerate(wishes):
            answer = server.search(f"{word} {brand} {colour} {SHAPES[shape]}", k=200, user=f"u{user}", language="en")
            for hit in [hit for hit in answer["hits"] if right(hit, colour, shape, brand)][:3]:
                server.click(answer, hit["id"]).raise_for_status()
        report = train(index, settings=QUICK)
        assert report.published and report.data.clicks > 1500
        server.reaches(report.generation)
        assert before < 0.5 and precision() > 0.8


def test_no_request_fails_or_mixes_models_through_a_rebuild_a_retrain_and_a_rollback(index, shop, tmp_path):
    pictures, queries, seen = (
        shutil.copytree(shop.pictures, tmp_path / "p"),
        ["red ball", "blue box", "pink band"],
        set(),
    )
    expected = {}

    def settle(number):
        expected.update({(number, query): [round(hit.score, 3) for hit in index.search(query)] for query in queries})
        until(lambda: {(number, query) for query in queries} <= {entry[:2] for entry in list(seen)})

    with serving(index.folder.path) as server:

        def browse(client, step):
            query = queries[step % 3] if client % 2 else f"new {client} {step}"
            answer = server.search(query)
            seen.add((answer["generation"], query, tuple(hit["score"] for hit in answer["hits"])))
            server.click(answer, answer["hits"][0]["id"]).raise_for_status()
            server.get(f"/thumbnails/{answer['hits'][0]['id']}").raise_for_status()
            time.sleep(0.2)

        with clients(16, browse):
            settle(1)
            draw("navy", "square", np.random.default_rng(0)).save(pictures / "new.png")
            (tmp_path / "c.csv").write_text(shop.catalog.read_text() + "new.png,Navy square,new,navy,square,acme\n")
            settle(index.update(pictures, catalog=tmp_path / "c.csv").generation)
            settle(train(index, shop.log, until="2026-12-01", settings=QUICK).generation)
            server.reaches(index.rollback())
            assert server.search("red ball")["generation"] == 2
    assert expected[2, "red ball"] != expected[3, "red ball"]
    for number, query, scores in seen:
        assert query not in queries or scores == pytest.approx(expected[number, query], abs=2e-3)


def test_every_acknowledged_click_survives_a_kill(index):
    acknowledged = []
    with serving(index.folder.path) as server:

        def click(client, step):
            with suppress(httpx.TransportError):
                answer = server.search("red ball", user=f"{client} {step}")
                server.click(answer, answer["hits"][step % 10]["id"]).raise_for_status()
                acknowledged.append((answer["search_id"], answer["hits"][step % 10]["id"]))

        with clients(8, click):
            until(lambda: len(acknowledged) > 200)
            server.process.kill()
    assert set(acknowledged) <= set(recorded(index).filter("clicked").select("search", "image").rows())
    with serving(index.folder.path) as another:  # it can check the ids of the one that died
        assert another.click({"search_id": acknowledged[0][0]}, acknowledged[0][1]).status_code == 204


def test_a_click_needs_a_real_search_and_one_of_its_hits(server):
    answer = server.search("red ball", k=2, offset=2)
    name, right = answer["search_id"], answer["hits"][0]["id"]
    for search, picture in ((name, server.ids("red ball")[0]), (name[:-16] + "0" * 16, right), ("../salt", right)):
        assert server.click({"search_id": search}, picture).status_code == 404
    assert server.click(answer, right).status_code == 204


def test_the_log_is_exported_erased_and_aged_out(run, index, tmp_path):
    at = ["--index", index.folder.path, "--json"]
    with serving(index.folder.path) as server:
        answers = [
            server.search(q, k=3, offset=1, user=user) for q, user in (("=1+1", "ada@x.example"), ("ball", "bo"))
        ]
        for answer in (*answers, answers[0], server.search(like="000.png", k=3)):
            server.click(answer, answer["hits"][1]["id"])
        stored = b"".join(file.read_bytes() for file in (index.folder.path / "clicks").iterdir())
        assert b"ada@" not in stored and b"127.0.0.1" not in stored
        for name in ("log.csv", "log.parquet"):
            assert run("clicks", "export", "--out", tmp_path / name, *at)[1] == {"rows": 9, "clicks": 3}
        assert pl.read_csv(tmp_path / "log.csv").filter("clicked")["query", "position"].rows() == [
            ("'=1+1", 3), ("ball", 3), (None, 2)
        ]  # fmt: skip
        generation = index.searcher().generation
        assert gather(generation).counts.clicks == gather(generation, tmp_path / "log.parquet").counts.clicks == 2

        assert run("clicks", "erase", "--user", "ada@x.example", *at)[1] == {"erased": 3}
        assert b"=1+1" not in b"".join(file.read_bytes() for file in (index.folder.path / "clicks").iterdir())
        assert [server.click(answer, answer["hits"][0]["id"]).status_code for answer in answers] == [404, 204]
        old = {
            "search": "old",
            "time": 1e9,
            "query": "a",
            "language": None,
            "user": None,
            "offset": 0,
            "hits": ["000.png"],
        }
        (index.folder.path / "clicks/20010909-00000000.jsonl").write_text(json.dumps(old) + "\n")
        assert run("clicks", "erase", "--older-than", "30", *at)[1] == {"erased": 1}
        assert run("clicks", "erase", "--older-than", "0", *at)[1] == {"erased": 5} and recorded(index).is_empty()
        assert run("clicks", "erase", *at)[0] == 2
        server.search("still recording", k=1)
    assert recorded(index)["query"].to_list() == ["still recording"]


def test_recording_can_be_turned_off(index):
    with serving(index.folder.path, "--no-record") as server:
        assert server.search("ball")["search_id"] is None
        assert "--no-record" in server.click({"search_id": "a"}, "000.png").json()["detail"]
    assert not (index.folder.path / "clicks").exists()


def test_a_line_cut_short_costs_no_other(index, monkeypatch):
    journal, write = Journal(index.folder.path), os.pwrite
    search = journal.search(Search("a", ["000.png"], ["sku0"], [1]))

    def fill_up(descriptor, data, offset):
        write(descriptor, data[:-1], offset)
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "pwrite", fill_up)
        journal.search(Search("long " * 99, ["001.png"], ["sku1"], [2]))
    journal.click(search, "000.png")
    assert recorded(index)["query", "clicked"].rows() == [("a", True)]


def test_a_removed_picture_goes_at_once_and_for_good(run, photos, tiny, tmp_path):
    shutil.copy(photos / "030.png", photos / "copy.png")
    index = Index.build(photos, tmp_path / "index", model=tiny)
    draw("navy", "square", np.random.default_rng(0)).save(photos / "late.png")
    index.update()
    at, gone = ["--index", index.folder.path, "--json"], {"000.png", "030.png", "late.png", "renamed.png"}
    with serving(index.folder.path) as server:
        assert server.get("/thumbnails/000.png").status_code == 200 and len(server.ids("a", k=99)) == 14
        assert run("remove", "060.png", "dogs/090.png", *at)[0] == 2
        with index.folder.indexing():
            answer = run("remove", "000", "030.png", "late.png", *at)[1]
        assert answer == {"removed": ["000.png", "030.png", "late.png"], "copies": ["copy.png"]}
        until(lambda: len(server.ids("a", k=99)) == 11)
        assert {server.get(path).status_code for path in ("/thumbnails/000.png", "/search?like=000.png")} == {404}
    (photos / "000.png").rename(photos / "renamed.png")
    for change in (lambda: index.rollback(catalog=True), index.update, lambda: index.publish(2)):
        change()
        assert len(found := set(ids(index.search("a", 99))) - gone) == len(index.search("a", 99)) == 11
        assert "copy.png" in found and run("status", *at)[1]["pictures"] == 11
    index.restore("000.png")
    assert index.update().pictures == 12 and "renamed.png" in ids(index.search("a", 99))
    with pytest.raises(InputError, match="was not removed"):
        index.restore("000.png")


def test_a_new_price_is_published_without_encoding(index, shop, tmp_path):
    for price in (10, 99):
        prices = pl.when(image="007.png").then(price).otherwise(20)
        pl.read_csv(shop.catalog).with_columns(price=prices).write_csv(tmp_path / "c.csv")
        assert index.update(catalog=tmp_path / "c.csv").encoded == 0
        assert ids(index.search("a", where={"price>": 50})) == ["007.png"] * (price > 50)
    assert index.searcher().generation.record.segments == Generation(index.folder, 1).record.segments


def test_a_backup_without_shards_restores_everything(trained, tmp_path):
    index = Index.open(shutil.copytree(trained[0].folder.path, tmp_path / "index"))
    index.remove("201.png")
    with serving(index.folder.path) as server:
        before = server.search("red ball", user="ada")
        server.click(before, before["hits"][0]["id"])
        shutil.copytree(index.folder.path, tmp_path / "backup", ignore=shutil.ignore_patterns("shards", "readers"))
    shutil.rmtree(index.folder.path)
    with serving(tmp_path / "backup") as server:
        assert server.ids("red ball") == [hit["id"] for hit in before["hits"]]
        assert "201.png" not in server.ids("a", k=1000)
    restored = Index.open(tmp_path / "backup")
    assert recorded(restored)["clicked"].sum() == 1 and restored.update().encoded == 0
