"""`index` with shops' exports, remote pictures, captions inside files, and imports that are broken."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import polars as pl
import pytest
from PIL import Image

from datagen.examples import gather
from retrieval import Index
from retrieval.catalog.sources import downloads
from retrieval.encoders.contract import Encoder
from retrieval.errors import InputError
from retrieval.index import ingest, interim
from retrieval.index.folder import IndexFolder
from retrieval.index.generation import Generation
from tests.catalog.test_metadata import packet
from tests.remote import s3, website
from tests.server import serving, until
from tests.shop import ids


@pytest.fixture
def site(shop, monkeypatch):
    monkeypatch.setattr(downloads, "FIRST_PAUSE", 0.001)
    with website() as running:
        running.files = {f"{n}.png": (shop.pictures / f"{n * 30:03}.png").read_bytes() for n in range(6)}
        yield running


@pytest.fixture
def table(photos, tmp_path):
    """Rows for the twelve photos, and a way to save some as the catalogue."""
    rows = [{"image": file.name, "title": f"thing {file.stem}", "price": "104.99"} for file in sorted(photos.iterdir())]

    def save(rows):
        pl.DataFrame(rows).write_csv(tmp_path / "c.csv")
        return tmp_path / "c.csv"

    return pl.DataFrame(rows), save


def by_item(index):
    return {hit.item: hit for hit in index.search("", 1000)}


def test_a_shopify_export_is_indexed_from_its_urls_and_a_second_run_downloads_none(run, data, site, tiny, tmp_path):
    root = data / "luma/pictures"
    site.files = {f"media/catalog/product/{f.relative_to(root)}": f.read_bytes() for f in root.rglob("*.jpg")}
    export = (data / "luma/shopify.csv").read_text().replace("https://shop.example/", site.url(""))
    (tmp_path / "shopify.csv").write_text(export)
    command = ["index", "--index", tmp_path / "index", "--json"]
    first = [*command, "--catalog", tmp_path / "shopify.csv", "--model", tiny]
    code, _, said = run(*first)
    assert code == 2 and "--fetch-from 127.0.0.1" in said and not site.asked
    done = run(*first, "--fetch-from", "127.0.0.1")[1]
    assert (done["items"], done["pictures"], done["skipped"], site.downloads.total()) == (147, 675, [], 675)
    assert run(*command)[1] == done | {"encoded": 0} and site.downloads.total() == 675
    hit = Index.open(tmp_path / "index").search("Chaz Kangeroo", where=["color=Orange", "size=M"])[0]
    assert (hit.item, hit.fields["id"]) == ("MH01", "MH01-M-Orange") and "mh01-orange_main.jpg" in hit.id
    assert "width" not in hit.fields
    # With the folder, the same URLs mean its files, whose features are there already.
    assert [run(*command, root)[1][name] for name in ("pictures", "encoded")] == [675, 0]
    assert site.asked.total() == 2 * 675


def test_a_url_that_changes_fails_or_goes(site, table, shop, tiny, tmp_path):
    rows = [{"id": name[0], "title": "thing", "image": site.url(f"{name}?v=1")} for name in [*site.files, "9.png"]]
    index = Index.build(at=tmp_path / "index", catalog=table[1](rows), model=tiny, fetch_from=[site.host])
    assert by_item(index)["9"].id is None
    first = index.searcher().generation.catalog.find_picture(rows[0]["image"]).key
    site.files["0.png"] = (shop.pictures / "359.png").read_bytes()
    del site.files["1.png"], site.files["2.png"]
    rows[2]["image"] = site.url("2.png?v=2")
    table[1](rows)
    for encoded in (1, 0):
        update = index.update()
        assert (update.encoded, update.pictures) == (encoded, 6)
        assert [item.reason for item in update.skipped] == ["HTTP 404; its last version stays"] * 2 + ["HTTP 404"]
    assert index.search(like=shop.pictures / "359.png")[0].item == "0"
    assert index.folder.copies.path(first).exists()  # a rollback needs it
    for price in range(5):
        index.update(catalog=table[1]([row | {"price": price} for row in rows]))
    assert not index.folder.copies.path(first).exists()


def test_urls_beside_a_folder(photos, site, table, tiny, tmp_path):
    rows = [{"id": "030", "image_url": site.url("0.png")}, {"id": "x", "image_url": site.url("1.png")}]
    index = Index.build(photos, tmp_path / "a", catalog=table[1](rows), model=tiny, fetch_from=site.host)
    assert {item: hit.id for item, hit in by_item(index).items()} == {"030": "030.png", "x": site.url("1.png")}
    index.put_item("y", [{"title": "put", "image": site.url("2.png")}])
    assert by_item(index)["y"].id is None and list(site.asked) == ["1.png"]
    index.update()
    assert by_item(index)["y"].id == site.url("2.png")
    described = table[1]([{"image": site.url(name), "title": "thing"} for name in ("000.png", "3.png")])
    assert len(by_item(Index.build(photos, tmp_path / "b", catalog=described, model=tiny, fetch_from=site.host))) == 12
    assert "3.png" not in site.asked


def test_a_folder_moves_to_a_bucket(run, photos, tiny, tmp_path):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    before = index.searcher().generation.table.select("item", "identity")
    with s3() as store:
        store.create_bucket(Bucket="shop")
        for file in photos.iterdir():
            store.put_object(Bucket="shop", Key=f"p/{file.name}", Body=file.read_bytes())
        shutil.rmtree(photos)
        done = run("index", "s3://shop/p", "--index", index.folder.path, "--json")[1]
        assert (done["pictures"], done["encoded"], done["removed"]) == (12, 0, 0)
        assert index.searcher().generation.table.select("item", "identity").equals(before)
        store.delete_object(Bucket="shop", Key="p/000.png")
        assert index.update().removed == 1
    shutil.rmtree(index.folder.path / "features")  # encoding again needs only the copies
    live = Generation.live(index.folder)
    assert not ingest.complete_features(live, live.model.backbone).missing(live.table["key"].to_list()).any()


def test_captions_are_searched_trained_on_and_filtered_but_a_catalogue_overrules_them(photos, table, tiny, tmp_path):
    Image.new("RGB", (40, 60)).save(photos / "a.jpg", xmp=packet("Heron at dawn", ["marsh", "bird"]))
    index = Index.build(photos, tmp_path / "index", model=tiny)

    def best_text(query):  # the tiny backbone's own scores are noise
        return max(index.search(query, 99, explain=True), key=lambda hit: hit.explain.get("text", 0)).id

    assert best_text("herons") == best_text("marsh") == "a.jpg"
    assert ids(index.search("", where=["orientation=portrait"])) == ids(index.search("", where={"height>": 50}))
    assert ids(index.search("", where={"keywords": "bird"})) == ["a.jpg"]
    assert len(index.search("portrait", 99)) == 13  # a word of a query is not a filter on the shape
    assert sorted(gather(index.searcher().generation).titles.texts) == ["Heron at dawn", "bird, marsh"]
    (photos / "030.xmp").write_bytes(packet("Otter"))
    assert index.update().encoded == 0 and best_text("otter") == "030.png"
    index.update(catalog=table[1]([{"image": "a.jpg", "headline": "Egret", "width": "2 m"}]))
    fields = {name: hit.fields for name, hit in by_item(index).items()}
    assert (fields["a.jpg"]["headline"], fields["a.jpg"]["width"], fields["030.png"].get("width")) == (
        "Egret",
        "2 m",
        None,
    )


def test_serving_captions_copies_odd_names_and_deleted_files(photos, site, table, tiny, tmp_path):
    Image.new("RGB", (40, 60)).save(photos / (odd := "line\nbreak.jpg"), xmp=packet("Secret heron", ["marsh"]))
    rows = [{"id": str(n), "image": name} for n, name in enumerate([odd, "000.png", site.url("1.png?v=1")])]
    index = Index.build(photos, tmp_path / "index", catalog=table[1](rows), model=tiny, fetch_from=[site.host])
    site.asked.clear()
    with serving(index.folder.path, "--field", "keywords") as server:
        hit = server.search("heron")["hits"][0]
        assert (hit["id"], hit["title"], hit["fields"]["keywords"]) == (odd, None, "marsh")
        assert "secret" not in (str(hit) + server.get("/suggest?q=sec").text + server.get("/about").text).lower()
        paths = [f"/thumbnails/{quote(row['image'], safe='')}" for row in rows]
        answers = [server.get(path) for path in paths]
        assert [answer.status_code for answer in answers] == [200] * 3 and not site.asked
        (photos / "000.png").unlink()
        for headers in ({}, {"if-none-match": answers[1].headers["etag"]}):
            assert server.get(paths[1], headers=headers).status_code == 404


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_broken_catalogue_changes_nothing(run, photos, table, tiny, tmp_path, has_ids):
    rows, save = table
    rows = rows.with_columns(id=pl.col("image").str.head(3)).select("id", pl.exclude("id")) if has_ids else rows
    index = Index.build(photos, tmp_path / "index", catalog=save(rows), model=tiny)
    whole, manifest = (tmp_path / "c.csv").read_text(), index.folder.manifest()
    lines = whole.splitlines(keepends=True)
    broken = [
        ("".join(lines[:4])[:-6], "middle of a line"),
        (whole[:-6], "middle of a line"),
        ("".join(lines[:4]), "9 of 12 items"),
        (whole.replace("title", "titel"), "the titles of 12 of 12 items"),
        (whole.replace("price", "preis"), "the `price` of 12 of 12 items"),
        (whole.replace("104.99", ""), "the `price` of 12"),
    ]
    for text, loss in broken + [(whole.replace("id,", "nr,"), "12 of 12 items")] * has_ids:
        (tmp_path / "c.csv").write_text(text)
        code, _, said = run("index", "--index", index.folder.path)
        assert code == 2 and loss in said and "--force" in said and index.folder.manifest() == manifest
    assert run("index", "--index", index.folder.path, "--force")[0] == 0 and index.folder.live() == 2


def test_an_empty_mount_point_changes_nothing(photos, tiny, tmp_path):
    (photos / "drive").mkdir()
    for file in sorted(photos.glob("*.png"))[1:]:
        file.rename(photos / "drive" / file.name)
    index = Index.build(photos, tmp_path / "index", model=tiny)
    (photos / "drive").rename(photos / "moved")
    assert index.update().pictures == 12
    (photos / "moved").rename(tmp_path / "elsewhere")
    (photos / "moved").mkdir()
    with pytest.raises(InputError, match=r"11 of 12 pictures \(such as 'moved/030.png'\).*--force"):
        index.update()
    assert len(by_item(index)) == 12 and index.update(force=True).pictures == 1


def test_ordinary_and_deliberate_changes_need_no_force(photos, table, tiny, tmp_path):
    rows, save = table
    index = Index.build(photos, tmp_path / "index", catalog=save(rows.with_columns(sale_price=5)), model=tiny)
    index.update(catalog=save(rows.with_columns(sale_price=None)))  # the sale is over
    index.update(catalog=save(rows.with_columns(item=pl.int_range(12) // 3)))
    assert index.update(catalog="none").items == 12
    assert index.update(exclude=["[0-2]*"]).pictures == index.update().pictures == 2
    assert index.update(exclude=["none"]).pictures == 12
    for file in sorted(photos.iterdir())[:4]:
        file.unlink()
    assert index.update().removed == 4
    index.remove(*(down := [file.name for file in sorted(photos.iterdir())[:6]]))
    for name in down:
        (photos / name).unlink()
    assert index.update().pictures == 2


def test_which_column_meant_what_is_remembered(photos, table, tiny, tmp_path):
    rows, save = table[0].rename({"title": "name"}), table[1]
    index = Index.build(photos, tmp_path / "index", catalog=save(rows), model=tiny)
    index.update(catalog=save(rows.with_columns(caption=pl.lit("internal note"))))
    assert by_item(index)["000.png"].title == "thing 000"
    index.update(catalog=save(rows.rename({"name": "Product name"})), force=True)
    assert by_item(index)["000.png"].title == "thing 000"


@pytest.mark.parametrize("has_ids", [False, True])
def test_a_long_first_index_is_searchable_as_it_goes(photos, table, tiny, tmp_path, monkeypatch, has_ids):
    for name, value in {"LONG": 5, "FIRST": 0, "SOON": 0.05, "_SHARE": 1}.items():
        monkeypatch.setattr(interim, name, value)
    monkeypatch.setattr("retrieval.index.features._SAVE_EVERY", 0)
    rows, save = table
    catalog = save(rows.with_columns(id=pl.col("image")) if has_ids else rows)
    index, turns, encode = Index(IndexFolder.create(tmp_path / "index")), threading.Semaphore(0), Encoder.pictures

    def five_and_a_failure(self, files):
        for number, feature in enumerate(encode(self, files)):
            if not turns.acquire(timeout=120) or number == 5:
                raise OSError("stopped")
            yield feature

    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(Encoder, "pictures", five_and_a_failure)
        running = pool.submit(index.update, photos, catalog=catalog, model=tiny)
        try:
            until(lambda: index.folder.manifest().history)
            hit = index.search("thing 330")[0]
            assert (hit.item, hit.id, hit.title) == ("330.png", None, "thing 330")
            turns.release(5)
            until(lambda: sum(hit.id is not None for hit in by_item(index).values()) == 5)
            index.patch_item("330.png", {"price": 7})
        finally:
            turns.release(6)
    assert isinstance(running.exception(), OSError) and len(by_item(index)) == 12
    update = index.update()
    assert (update.encoded, update.pictures, update.items, by_item(index)["330.png"].fields["price"]) == (
        7,
        12,
        12,
        "7",
    )
    with pytest.raises(InputError, match="No catalogue is kept"):
        index.rollback(catalog=True)


def test_suggested_keywords_go_to_sidecars_and_from_there_into_the_index(
    run, keyword_model, photos, table, tiny, tmp_path
):
    index = Index.build(photos, tmp_path / "index", catalog=table[1](table[0]), model=tiny)
    (photos / "000.xmp").write_bytes(packet("Mine", ["kept"]))
    (photos / "030.xmp").write_bytes(b"<damaged")
    before = {file: file.read_bytes() for file in [*photos.glob("*.png"), photos / "030.xmp"]}
    command = ["keywords", "suggest", "--model", keyword_model[0], "--index", index.folder.path, "--sidecars", "--json"]
    command += ["--threshold", 0, "--language", "en"]
    assert run(*command, "-k", 2, "--all")[1] == {"sidecars": 11}
    assert run(*command, "-k", 5, "--picture", photos / "060.png")[1] == {"sidecars": 1}
    assert run(*command, "--picture", "030.png")[0] == 2
    assert {file: file.read_bytes() for file in before} == before and index.update().encoded == 0
    fields = by_item(index)["000.png"].fields
    assert fields["headline"] == "Mine" and "kept" in fields["keywords"] and fields["keywords"].count(",") == 2
