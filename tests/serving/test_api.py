"""The HTTP API of a running server."""

import io
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from retrieval import Index
from retrieval.search.encoding import QueryEncoder
from tests.server import serving
from tests.shop import ODD, ids


def metric(server, name):
    families = text_string_to_metric_families(server.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


def test_about_says_how_to_show_fields_and_has_examples_from_all_over(server):
    about = server.get("/about").json()
    assert {field["name"]: field["kind"] for field in about["fields"]} == {
        "brand": "choice",
        "colour": "choice",
        "price": "price",
    }
    assert len({hit["fields"].get("colour") for hit in about["examples"]}) >= 10
    assert about["version"] == server.search("ball")["version"]


def test_values_are_found_by_a_part_and_counted_over_the_matches(server):
    asked = {"field": "Brand", "containing": "É", "q": "red", "where": "colour=red"}
    counted = server.search("red", where="colour=red", counts="brand")["counts"]["brand"]
    assert server.get("/values", params=asked).json()["values"] == [own for own in counted if "e" in own["value"]] != []
    assert server.get("/values?field=cost").status_code == 400


def test_it_answers_as_python_does_and_shows_only_named_fields(server, store_front):
    answer, expected = server.search("red circle", k=20), store_front.search("red circle", 20)
    assert [(hit["id"], hit["score"]) for hit in answer["hits"]] == [(hit.id, hit.score) for hit in expected]
    assert {name for hit in answer["hits"] for name in hit["fields"]} == {"id", "colour", "brand", "price"}
    assert (answer["generation"], answer["more"], answer["truncated"], answer["weak"]) == (2, True, False, False)
    assert "secret" not in server.get("/about").text


@pytest.mark.parametrize("asking", ["where={}=x", "where={}>=1", "counts={}"])
def test_a_private_column_cannot_be_told_from_none(server, asking):
    private, absent = (server.get(f"/search?q=a&{asking.format(name)}") for name in ("cost", "nope"))
    assert private.status_code == 400 and "shape" not in private.text
    assert private.text.replace("cost", "nope") == absent.text


def test_pages_neither_repeat_nor_miss_past_the_first_thousand(tiny, tmp_path):
    (tmp_path / "p").mkdir()
    for n in range(1300):  # each twice, so that there are ties at the edges of pages
        Image.new("RGB", (8, 8), (n // 2 % 26 * 9, n // 52 * 9, 99)).save(tmp_path / f"p/{n}.png")
    (tmp_path / "c.csv").write_text("image,title\n" + "\n".join(f"{n}.png,item {'red' * (n % 3)}" for n in range(1300)))
    Index.build(tmp_path / "p", tmp_path / "index", catalog=tmp_path / "c.csv", model=tiny)
    with serving(tmp_path / "index") as server:
        pages = [server.search("red item", k=77, offset=offset) for offset in range(0, 1400, 77)]
        assert sorted(hit["id"] for page in pages for hit in page["hits"]) == sorted(f"{n}.png" for n in range(1300))
        assert [page["more"] for page in pages] == [True] * 16 + [False] * 3
        collapsed = [
            name for offset in range(0, 800, 400) for name in server.ids("red", k=400, offset=offset, collapse=1)
        ]
        assert sorted(int(name[:-4]) // 2 for name in collapsed) == list(range(650))


def test_counts_are_what_each_filter_would_give(server):
    where = ["colour=RED", "colour=green", "price>10.5", "price<=40,5"]
    answer = server.search("", k=1000, where=where, counts=["brand", "Colour"])
    assert sorted(float(hit["fields"]["price"]) for hit in answer["hits"]) == [n + 0.5 for n in range(11, 41)]
    for field, others in (("brand", where), ("Colour", where[2:])):
        counts = {entry["value"]: entry["count"] for entry in answer["counts"][field]}
        assert counts == {value: len(server.ids("", k=1000, where=[*others, f"{field}={value}"])) for value in counts}
        assert sum(counts.values()) == 30


def test_by_picture_in_each_way(server, shop, store_front):
    file, expected = shop.pictures / "100.png", ids(store_front.search(like="100.png", k=5))
    answers = [
        server.get("/search", params={"like": "100.png", "k": 5}),
        server.post("/search?k=5", content=file.read_bytes()),
        server.post("/search", data={"k": 5}, files={"picture": file.read_bytes()}),
    ]
    assert [[hit["id"] for hit in answer.json()["hits"]] for answer in answers] == [expected] * 3
    both = server.post("/search?where=brand=acme", data={"q": "green"}, files={"file": file.read_bytes()}).json()
    assert [hit["id"] for hit in both["hits"]] == ids(store_front.search("green", like=file, where={"brand": "acme"}))


def test_a_long_text_is_cut_and_says_so(server):
    assert server.search("red ball " * 100)["truncated"]


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/search?q=a&colour=red", 422),
        ("/search?sort=cost", 400),
        ("/search?q=" + "a" * 1001, 422),
        ("/search?q=a&k=1001", 422),
        ("/search?q=a&k=0", 422),
        ("/search?q=a&offset=10000", 422),
        ("/search?q=a&where=price<cheap", 400),
        ("/search?q=a&where=brand>1", 400),
        ("/search?q=a" + "&where=brand=a" * 101, 422),
        ("/search?like=../secret.png", 404),
        ("/search?like=http://127.0.0.1:1/a.png", 404),
        *(
            (f"/{route}/{name}", 404)
            for route in ("pictures", "thumbnails")
            for name in ("..%2Fsecret.png", "000", "%00")
        ),
        ("/page/..%2Froutes.py", 404),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_is_refused_in_a_sentence(server, address, status):
    response = server.get(address)
    assert response.status_code == status and isinstance(response.json()["detail"], str)


def test_uploads_have_limits(server):
    Image.new("1", (9000, 8000)).save(wide := io.BytesIO(), "PNG")
    unannounced = (b"x" * 30_000 for _ in range(3))
    responses = [
        server.post("/search", content=b"no picture"),
        server.post("/search", data={"q": "a"}, files={"q": (None, "a")}),
        server.post("/search", content=wide.getvalue()),
        server.post("/search", content=bytes(20 * 1024 * 1024 + 1)),
        server.post("/clicks", content=unannounced, headers={"content-type": "application/json"}),
    ]
    assert [response.status_code for response in responses] == [400, 400, 413, 413, 413]


def test_previews_are_bounded_and_bare(server):
    for route, side in (("pictures", 1280), ("thumbnails", 400)):
        response = server.get(f"/{route}/{quote(ODD)}")
        assert Image.open(io.BytesIO(response.content)).width == side and b"secret" not in response.content
        assert server.get(response.url, headers={"if-none-match": response.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("options", [[], ["--originals"]])
def test_only_what_was_indexed_is_served(photos, tiny, shop, tmp_path, options):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    kept, touched, linked, piped, *_ = sorted(photos.iterdir())
    shutil.copy(shop.pictures / "001.png", photos / "new.png")
    touched.write_bytes(touched.read_bytes())
    for file in (linked, piped):
        file.unlink()
    linked.symlink_to(shop.pictures / "001.png")
    os.mkfifo(piped)
    with serving(index.folder.path, *options) as server:
        found = [server.get(f"/pictures/{file.name}") for file in (kept, touched, linked, piped, photos / "new.png")]
    assert [response.status_code for response in found] == [200, 200, 404, 404, 404]
    assert (found[0].content == kept.read_bytes()) == bool(options)
    assert found[0].headers["content-type"] == ("image/png" if options else "image/jpeg")


def test_a_repeated_query_is_answered_from_memory_under_a_new_id(server):
    first, before = server.search("teal band"), metric(server, "clicksight_cached_searches_total")
    second = server.search(" teal  band")
    assert metric(server, "clicksight_cached_searches_total") == before + 1
    assert first["hits"] == second["hits"] and first["search_id"] != second["search_id"]
    assert metric(server, "clicksight_pictures") == 362 and "teal" not in server.get("/metrics").text


def test_queries_that_wait_are_encoded_together_and_once(built):
    encoder, batches, started, go = built.searcher().encoder, [], threading.Event(), threading.Event()

    class Held:
        text_batch = encoder.text_batch

        def texts(self, texts):
            batches.append(texts)
            started.set()
            go.wait(60)
            return encoder.texts(texts)

    queries, texts = QueryEncoder(Held()), ["first", "a", "b", "a", "b"]
    with ThreadPoolExecutor(5) as pool:
        running = [pool.submit(queries.features, texts[:1])]
        started.wait()
        running += [pool.submit(queries.features, [text]) for text in texts[1:]]
        while queries._batcher._waiting.qsize() < 2:
            started.wait()
        go.set()
    assert sorted(text for batch in batches for text in batch) == ["a", "b", "first"]
    assert len(batches) == 2 or len(os.sched_getaffinity(0)) == 1
    assert np.concatenate([each.result() for each in running]) == pytest.approx(encoder.texts(texts), abs=1e-3)


def test_keywords(server, shop):
    asked = server.post("/keywords", json={"title": "acme red circle", "k": 3}).json()
    assert ({found["keyword"] for found in asked["keywords"]}, asked["language"]) == ({"red", "ball", "warm"}, "en")
    fields = {"language": "de", "threshold": 0, "k": 4}
    by_id = server.post("/keywords", json=fields | {"id": "005.png"}).json()["keywords"]
    by_file = server.post("/keywords", data=fields, files={"picture": (shop.pictures / "005.png").read_bytes()}).json()
    assert len(by_id) == 4 and [found["keyword"] for found in by_id] == [s["keyword"] for s in by_file["keywords"]]
    for body, words in (({"title": " "}, "empty"), ({"title": "a", "language": "xx"}, "name one of"), ([], "body")):
        assert words in server.post("/keywords", json=body).json()["detail"]


def test_schemathesis_finds_no_server_error(server, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "0"]
    checks = [
        "--checks",
        "not_a_server_error,response_schema_conformance,status_code_conformance",
        "--max-examples",
        "40",
    ]
    result = subprocess.run([*command, *checks], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_description_is_never_served_as_the_title(index, tmp_path):
    (tmp_path / "c.csv").write_text("image,description\n000.png,secret supplier\n")
    index.update(catalog=tmp_path / "c.csv", force=True)
    with serving(index.folder.path) as server:
        assert "secret" not in server.get("/search?q=ball&k=1000").text + server.get("/about").text
