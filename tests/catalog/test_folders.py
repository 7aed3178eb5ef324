"""Folders as they really come."""

import os
import shutil
import unicodedata

import pytest

from retrieval import Index
from retrieval.encoders.encoder import CpuEncoder
from tests.shop import ids


def indexed(index):
    return sorted(ids(index.search("anything", 1000)))


def test_names_that_are_alike_or_odd_stay_apart(shop, tiny, tmp_path):
    names = ["a.jpg", "a.png", "x/a.jpg", "y/a.jpg", "A B.JPG", "写真/كلب.png", "-[1]*.png", "no extension"]
    names.append(unicodedata.normalize("NFD", "café.png"))
    for n, name in enumerate([*names, "._a.jpg", ".hidden/b.jpg", "__MACOSX/a.jpg", "a.txt"]):
        (tmp_path / "p" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shop.pictures / f"{n * 25:03}.png", tmp_path / "p" / name)
    (tmp_path / "p/LICENSE").write_text("words")
    (tmp_path / "p/x/loop").symlink_to(tmp_path / "p")
    (tmp_path / "p/knot.jpg").symlink_to("knot.jpg")
    os.mkfifo(tmp_path / "p/pipe")
    (tmp_path / "c.csv").write_text("Filename,title\nC:\\shoot\\y\\a.jpg,second\ncafé,coffee\na.png,first\n")
    index = Index.build(tmp_path / "p", tmp_path / "p/index", catalog=tmp_path / "c.csv", model=tiny)
    shutil.copy(shop.pictures / "001.png", tmp_path / "p/index/stray.png")
    update = index.update()
    assert (indexed(index), update.generation, [item.id for item in update.skipped]) == (sorted(names), 1, ["knot.jpg"])
    titles = {hit.title: hit.id for hit in index.search("a", 99) if hit.title}
    assert titles == {"second": "y/a.jpg", "coffee": names[-1], "first": "a.png"}


def test_a_folder_moved_with_its_index_inside_costs_nothing(photos, tiny, tmp_path):
    before = indexed(Index.build(photos, photos / ".clicksight", model=tiny))
    moved = shutil.move(photos, tmp_path / "moved")
    index = Index.open(moved / ".clicksight")
    assert indexed(index) == before
    update = index.update(moved)
    assert (update.encoded, update.removed, indexed(index)) == (0, 0, before)


def test_a_linked_drive_that_is_not_mounted_keeps_its_pictures(photos, shop, tiny, tmp_path):
    (tmp_path / "drive").mkdir()
    shutil.copy(shop.pictures / "001.png", tmp_path / "drive")
    (photos / "archive").symlink_to(tmp_path / "drive")
    index = Index.build(photos, tmp_path / "index", model=tiny)
    (tmp_path / "drive").rename(tmp_path / "elsewhere")
    assert [item.id for item in index.update().skipped] == ["archive"] and "archive/001.png" in indexed(index)
    (photos / "archive").unlink()
    assert index.update().removed == 1


def test_files_that_change_during_the_run_are_taken_by_the_next(photos, shop, tiny, tmp_path, monkeypatch):
    encode = CpuEncoder.pictures

    def meddle(self, files):
        (photos / "000.png").unlink()
        shutil.copy(shop.pictures / "359.png", photos / "030.png")
        return encode(self, files)

    with monkeypatch.context() as patch:
        patch.setattr(CpuEncoder, "pictures", meddle)
        index = Index.build(photos, tmp_path / "index", model=tiny)
    assert len(indexed(index)) == 10 and index.update().encoded == 1
    best = index.search(like=shop.pictures / "359.png")[0]
    assert (best.id, best.score) == ("030.png", pytest.approx(1, abs=1e-3))


def test_a_truncated_file_is_tried_again_once_it_is_whole(photos, tiny, tmp_path):
    whole = (photos / "000.png").read_bytes()
    (photos / "000.png").write_bytes(whole[:100])
    index = Index.build(photos, tmp_path / "index", model=tiny)
    assert [(item.id, "truncated" in item.reason) for item in index.update().skipped] == [("000.png", True)]
    (photos / "000.png").write_bytes(whole)
    assert (index.update().encoded, len(indexed(index))) == (1, 12)


def test_every_public_format_is_indexed(data, tiny, tmp_path):
    expected = [path.relative_to(data / "formats").as_posix() for path in (data / "formats").rglob("*.*")]
    assert indexed(Index.build(data / "formats", tmp_path / "index", model=tiny)) == sorted(
        name for name in expected if not name.endswith((".md", ".txt", ".LICENSE", ".README"))
    )
