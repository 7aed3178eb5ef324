import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from retrieval import Index, InputError
from retrieval.catalog import folders as listing
from retrieval.files.keys import content_key
from retrieval.index import folder as folders
from retrieval.index.features import FeatureStore
from retrieval.search.requests import SearchRequest
from tests.shop import draw, ids, tiny_backbone


@pytest.fixture
def small(photos, tiny, tmp_path):
    return Index.build(photos, tmp_path / "small", model=tiny)


def everything(index):
    return sorted(ids(index.search("anything", 1000)))


def test_only_new_content_is_encoded(small, photos, tmp_path):
    first, second, third, *_ = sorted(photos.iterdir())
    assert (small.update().encoded, small.update().generation) == (0, 1)
    (photos / "sub").mkdir()
    first.rename(photos / "sub/renamed.PNG")
    shutil.copy(second, photos / "copy.png")
    update = small.update()
    assert (update.pictures, update.encoded, update.removed) == (13, 0, 1)
    assert ids(small.search(like="copy.png", k=2)) == [second.name, "copy.png"]

    was = third.stat()
    draw("navy", "circle", np.random.default_rng(1)).save(third)
    os.utime(third, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert small.update().encoded == 1
    assert small.update(photos.rename(tmp_path / "moved")).encoded == 0


def test_unreadable_files_are_listed_and_the_job_goes_on(run, photos, tiny, tmp_path):
    (photos / "empty.jpg").touch()
    (photos / "cut.png").write_bytes((photos / "000.png").read_bytes()[:80])
    (photos / "logo.svg").write_text("<svg/>")
    (photos / "dangling.jpg").symlink_to("nowhere")
    (photos / "loop").symlink_to(photos)
    for ignored in ("._000.png", "notes.txt"):
        (photos / ignored).write_text("x")
    code, result, _ = run("index", photos, "--model", tiny, "--index", photos / ".clicksight", "--json")
    assert (code, result["pictures"], result["encoded"]) == (0, 12, 12)
    assert [item["id"] for item in result["skipped"]] == ["cut.png", "dangling.jpg", "empty.jpg", "logo.svg"]
    assert all(item["reason"] for item in result["skipped"])
    shutil.copy(photos / "000.png", photos / "cut.png")
    assert run("index", "--index", photos / ".clicksight", "--json")[1]["pictures"] == 13


def test_an_emptied_folder_does_not_empty_the_index(small, photos):
    for file in photos.iterdir():
        file.unlink()
    with pytest.raises(InputError, match="unchanged"):
        small.update()
    assert len(everything(small)) == 12


def test_a_folder_that_cannot_be_read_keeps_its_pictures(small, photos, monkeypatch):
    (photos / "sub").mkdir()
    (photos / "000.png").rename(photos / "sub/a.png")
    small.update()
    scandir = os.scandir

    def denying(path):  # permissions do not bind root
        if str(path).endswith("sub"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(listing.os, "scandir", denying)
    update = small.update()
    assert (update.removed, [item.id for item in update.skipped]) == (0, ["sub/"])


def test_a_small_change_shares_the_published_points_and_ranks_like_a_rebuild(index, shop, tiny, tmp_path):
    pictures = shutil.copytree(shop.pictures, tmp_path / "pictures")
    (base,) = index.searcher().generation.record.segments
    for step in range(2):
        (pictures / f"00{step}.png").unlink()
        draw("navy", "square", np.random.default_rng(step)).save(pictures / f"new{step}.png")
        catalog = (
            pl.read_csv(shop.catalog)
            .drop("id")
            .with_columns(pl.col("title").replace("Acme red circle KX-2", f"Zebra{step} mug"))
        )
        catalog.write_csv(tmp_path / "catalog.csv")
        assert index.update(pictures, catalog=tmp_path / "catalog.csv", force=True).encoded == 1
    record = index.searcher().generation.record
    assert record.segments[0] == base and len(record.segments) == 2
    fresh = Index.build(pictures, tmp_path / "fresh", catalog=tmp_path / "catalog.csv", model=tiny)
    for query in ("zebra1 mug", "zebra0", "red circle"):
        assert ids(index.search(query, 1000)) == ids(fresh.search(query, 1000))


def test_publish_rollback_and_status(run, small, photos):
    at = ["--index", small.folder.path, "--json"]
    (photos / "000.png").unlink()
    small.update()
    assert "--catalog" in run("rollback", *at)[2]
    assert run("rollback", "--catalog", *at)[1] == {"generation": 1}
    status = run("status", *at)[1]
    assert (status["generation"], status["pictures"], [g["live"] for g in status["generations"]]) == (
        1,
        12,
        [True, False],
    )
    assert len(everything(small)) == 12
    assert run("rollback", "--catalog", *at)[0] == run("publish", "9", *at)[0] == 2
    assert run("publish", *at)[1] == {"generation": 2}
    assert len(everything(small)) == 11


def test_old_generations_go_once_nobody_reads_them(small, photos):
    searcher = small.searcher()
    for file in sorted(photos.iterdir())[:7]:
        file.unlink()
        small.update()
    assert [row.generation for row in small.status()] == [1, 4, 5, 6, 7, 8]
    assert len(searcher.search(SearchRequest("dog", 100)).hits) == 12
    del searcher
    small.search("dog")
    small.update()
    assert [row.generation for row in small.status()] == [4, 5, 6, 7, 8]
    assert len(list((small.folder.path / "shards").iterdir())) <= 5


def test_lost_vectors_are_computed_from_the_features(small, photos):
    before = small.search("dog")
    shutil.rmtree(small.folder.path / "shards")
    shutil.rmtree(photos)
    assert ids(Index.open(small.folder.path).search("dog")) == ids(before)


def test_a_second_writer_is_told_who_holds_the_index(run, small):
    with small.folder.indexing():
        code, _, message = run("index", "--index", small.folder.path)
    assert code == 3 and f"process {os.getpid()}" in message


def test_a_model_that_does_not_fit_is_refused_by_name(run, small, tiny, trained, tmp_path):
    (tmp_path / "other").mkdir()
    other = tiny_backbone(tmp_path / "other", 3)
    code, _, message = run("index", "--model", other, "--index", small.folder.path)
    assert code == 2 and other in message and tiny in message
    assert small.update(model=other, reencode=True).encoded == 12
    with pytest.raises(InputError, match=str(trained[2])):
        small.update(model=trained[2])
    small.rollback()
    assert small.update(model=trained[2]).encoded == 0


def test_other_folders_and_newer_formats_are_left_alone(run, small, photos, monkeypatch):
    assert "other things" in run("index", photos, "--index", photos)[2]
    assert len(list(photos.iterdir())) == 12
    monkeypatch.setattr(folders, "FORMAT", 2)
    before = {path: path.stat().st_mtime_ns for path in small.folder.path.rglob("*")}
    for command in (["index", photos], ["search", "a"], ["train"], ["serve"], ["remove", "000.png"], ["rollback"]):
        assert "has format 3" in run(*command, "--index", small.folder.path)[2]
    assert before == {path: path.stat().st_mtime_ns for path in small.folder.path.rglob("*")}


def test_a_server_that_is_down_is_named_and_not_remembered(run, small):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        code, _, message = run("index", "--qdrant", url, "--index", small.folder.path)
    assert code == 2 and url in message
    assert small.update().generation == 1


READER = """
import json, sys
from pathlib import Path
from retrieval import Index
index, sizes = Index.open(sys.argv[1]), []
while not (sizes and sizes[-1] == 4):
    sizes.append(len((index if len(sizes) % 2 else Index.open(sys.argv[1])).search("dog", 100)))
    len(sizes) == 1 and print("searching", flush=True)
print(json.dumps({"sizes": sizes, "heavy": [name for name in ("torch", "open_clip") if name in sys.modules]}))
"""


def test_processes_search_without_torch_while_another_rebuilds(small, photos):
    readers = [
        subprocess.Popen([sys.executable, "-c", READER, small.folder.path], stdout=subprocess.PIPE) for _ in range(2)
    ]
    try:
        assert [reader.stdout.readline() for reader in readers] == [b"searching\n"] * 2
        for _ in range(4):
            for file in sorted(photos.iterdir())[:2]:
                file.unlink()
            small.update()
        for reader in readers:
            seen = json.loads(reader.communicate(timeout=60)[0])
            assert seen["heavy"] == [] and seen["sizes"] == sorted(seen["sizes"], reverse=True)
            assert {12, 4} <= set(seen["sizes"]) <= {12, 10, 8, 6, 4}
    finally:
        for reader in readers:
            reader.kill()


def test_features_survive_merging_and_a_damaged_segment_counts_as_missing(tmp_path):
    store, keys = FeatureStore(tmp_path, 2), [content_key(bytes([n])) for n in range(20)] + ["ab" + "0" * 30]
    for n, key in enumerate(keys):
        with store.adding() as add:
            add(key, np.array([n, -n]))
    assert len(list(tmp_path.iterdir())) < 10
    assert store.get([keys[20], keys[3], keys[20], keys[0]])[:, 0].tolist() == [20, 3, 20, 0]
    next(tmp_path.glob("17-*")).write_bytes(b"damaged")
    assert store.missing(keys).tolist() == [True] * 17 + [False] * 4
