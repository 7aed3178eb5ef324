"""What the released versions stored, written by those versions' own code, opens whole."""

import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from datagen.examples import gather
from retrieval import Index
from retrieval.encoders.encoder import Encoder
from tests.shop import ids

RELEASES = {1: "d364d5a", 2: "5b4012d"}  # the last commit that wrote each format
OLD_PROGRAM = """
import json, sys
import retrieval, training
pictures, at, catalog, backbone, log = sys.argv[1:]
index = retrieval.Index.build(pictures, at, catalog=catalog, model=backbone)
recipe = {"steps": 40, "batch": 128, "hidden": 64, "rate": 1e-2}
assert training.train(index, log, settings=training.Settings(minutes=0, recipe=recipe)).published
if hasattr(index, "remove"):
    from retrieval.clicks.journal import Journal
    index.remove("005.png")
    journal = Journal(index.folder.path)
    journal.click(journal.search("red ball", "en", "ada", 0, ["001.png", "002.png"]), "002.png")
answers = index.search("red ball", 1000), index.search(like="000.png", k=1000)
print(json.dumps([{hit.id: [hit.score, hit.title, hit.fields] for hit in hits} for hits in answers]))
"""


@pytest.mark.parametrize(("version", "with_ids"), [(1, False), (2, False), (2, True)])
def test_an_old_index_opens_whole_and_is_migrated_without_encoding(
    shop, tiny, tmp_path, monkeypatch, version, with_ids
):
    command = ["git", "-C", Path(__file__).parents[2], "archive", RELEASES[version], "retrieval", "datagen", "training"]
    if (archive := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("the repository's history is not here")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    (pictures := tmp_path / "pictures").mkdir()
    for file in shop.pictures.iterdir():
        os.link(file, pictures / file.name)
    catalog = pl.read_csv(shop.catalog).select(
        "image", pl.col("title").str.replace(" KX.*", ""), "shape", price=pl.int_range(pl.len())
    )
    catalog = catalog.with_columns(id=pl.format("SKU-{}", "price")) if with_ids else catalog
    catalog.write_csv(tmp_path / "c.csv")
    arguments = [pictures, tmp_path / "index", tmp_path / "c.csv", tiny, shop.log]
    by_text, alike = json.loads(subprocess.check_output([sys.executable, "-c", OLD_PROGRAM, *arguments], cwd=tmp_path))
    monkeypatch.setattr(Encoder, "pictures", None)
    index = Index.open(tmp_path / "index")

    def check(**added):
        found = index.search(like="000.png", k=1000)
        assert {hit.id: [hit.score, hit.title, hit.fields] for hit in found} == {
            name: [pytest.approx(score, abs=1e-5), title, fields | added]
            for name, (score, title, fields) in alike.items()
        }
        hits = index.search("red ball", 20, explain=True)
        scores = [hit.explain["picture"] + hit.explain["text"] for hit in hits]
        assert scores == pytest.approx([by_text[hit.id][0] for hit in hits], abs=0.03 if version == 1 else 2e-3)
        assert ids(index.search(where={"price<": 2})) == ["000.png", "001.png"]
        assert gather(index.searcher().generation).counts.clicks == version - 1

    check()
    assert index.folder.manifest().format == version  # a reader changes nothing
    assert index.update().encoded == 0 and index.folder.manifest().format == 3
    check(width="48", height="48", orientation="square")  # `index` has now read the pictures' metadata
    (pictures / "002.png").rename(pictures / "moved.png")
    if with_ids:  # such a catalogue says which pictures there are
        catalog.with_columns(pl.col("image").replace("002.png", "moved.png")).write_csv(tmp_path / "c.csv")
    index.update()
    assert gather(index.searcher().generation).counts.clicks == version - 1
    index.rollback()
    assert not index.searcher().model.trained and len(index.search(k=1000)) == len(alike)
