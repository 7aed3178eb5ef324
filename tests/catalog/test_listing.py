"""Which files of a folder are pictures."""

import pytest
from PIL import Image

from retrieval.catalog.folders import Exclusions, list_pictures


@pytest.fixture
def listed(tmp_path):
    def run(names, **options):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 4)).save(tmp_path / name, "JPEG")
        return list_pictures(tmp_path, **options)

    return run


def test_bins_snapshots_and_caches_are_passed_over_but_not_their_namesakes(listed):
    system = ["#recycle", "x/@Recycle", "$RECYCLE.BIN/S-1", "#snapshot/GMT", "@Recently-Snapshot", "lost+found"]
    system += ["x/@eaDir", "Cat Previews.lrdata/1", "CaptureOne/Cache", "My.photoslibrary/resources/derivatives"]
    own = ["recycle", "Trash", "cache", "snapshots", "#summer", "@home", "My.photoslibrary/originals/0"]
    names = [f"{folder}/a.jpg" for folder in system + own]
    assert sorted(listed([*names, "made/CACHEDIR.TAG", "made/a.jpg"]).files) == sorted(names[len(system) :])
    assert [name for name in names if not Exclusions().covers(name)] == names[len(system) :]


def test_exclusions_are_written_as_for_git(listed):
    names = ["a.jpg", "a_small.jpg", "x/b_small.jpg", "x/keep_small.jpg", "x/drafts/c.jpg", "old/d.jpg", "x/old/e.jpg"]
    listing = listed([*names, "x/drafts/f.psd"], exclude=["*_small.jpg", "!keep*", "drafts", "/old/"])
    assert (sorted(listing.files), listing.skipped) == (["a.jpg", "x/keep_small.jpg", "x/old/e.jpg"], [])


def test_an_odd_extension_is_looked_into_unless_it_marks_a_leftover(listed, tmp_path):
    odd = ["a.jpg_large", "b.jpg:orig", "c.jpg?v=1", "d.jpg.1", "Shot 10.15.22", "image.php", "line\nbreak.jpg"]
    (tmp_path / "notes.rst").write_text("words")
    listing = listed([*odd, "a.jpg_original", "a.jpg~", "a.jpg.bak", "e.jpg.crdownload", "MVI_1.THM"])
    assert (sorted(listing.files), listing.skipped) == (sorted(odd), [])


def test_a_raw_file_gives_way_to_its_jpeg_and_sidecars_are_found(listed):
    listing = listed(["a.CR2", "a.JPG", "a.xmp", "b.nef", "b.XMP", "c.png", "c.png.xmp", "c.xmp", "d.jpg"])
    assert sorted(listing.files) == ["a.JPG", "b.nef", "c.png", "d.jpg"]
    assert listing.sidecars == {"a.JPG": "a.xmp", "b.nef": "b.XMP", "c.png": "c.png.xmp"}
