import pytest
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from retrieval import Index
from tests.shop import ids, items

RULES = """Query;Action;Item;Value
jeans;pin;T9;2
t-shirt;hide;T5;
t-shirt;bury;T4;
;boost;T8;50
pullover;synonym;;hoodie
bikini;nothing;;
"""


@pytest.fixture
def steered(own_boutique, run, file):
    assert run("rules", "import", file(RULES), "--index", own_boutique.folder.path, "--json")[1] == {"rules": 6}
    return own_boutique


def test_each_action(steered):
    pinned = steered.answer("Jeans", explain=True)
    assert (pinned.hits[1].item, pinned.hits[1].match, pinned.pinned) == ("T9", True, [1]) and "pin" in pinned.hits[
        1
    ].explain
    assert steered.answer("blue jeans").pinned == [] and "T9" not in items(steered.search("jeans", where=["price<12"]))
    shirts = steered.search("white t-shirts", 100)
    assert "T5" not in items(shirts) and items(steered.search("t-shirt", matches=True))[-1] == "T4"
    assert steered.search("sports shoes", explain=True)[0].explain["rules"] > 0
    assert steered.search("red pullover")[0].fields["id"] == "H1-M-Red"
    assert (steered.search("Bikinis for girls"), steered.answer("bikini").total) == ([], 0)


def test_they_survive_a_rebuild_and_an_export(steered, run, tmp_path):
    before, at = steered.search("jeans"), ["--index", steered.folder.path]
    steered.update(searchable=["cost"])
    for name in ("rules.csv", "rules.parquet"):
        run("rules", "export", "--out", tmp_path / name, *at)
        assert run("rules", "import", tmp_path / name, *at)[0] == 0
        assert items(steered.search("jeans")) == items(before) and len(steered.folder.rules.read()) == 6


def test_a_rule_follows_a_picture_that_is_moved(photos, tiny, run, file, tmp_path):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    run("rules", "import", file("query,action,item\ndog,pin,330.png"), "--index", index.folder.path)
    (photos / "330.png").rename(photos / "moved.png")
    index.update()
    assert (
        ids(index.search("dogs"))[0] == "moved.png"
        and "moved.png" in run("rules", "export", "--index", index.folder.path)[1]
    )


def test_a_rule_stays_with_a_picture_whose_caption_is_edited_but_not_with_another(photos, tiny, run, file, tmp_path):
    index = Index.build(photos, tmp_path / "index", model=tiny)
    run("rules", "import", file("query,action,item\n,hide,330.png"), "--index", index.folder.path)
    for caption, name in (("A dog", "330.png"), ("A brown dog", "moved.png")):
        (notes := PngInfo()).add_text("Description", caption)
        Image.open(photos / "330.png").copy().save(photos / "330.png", pnginfo=notes)
        assert index.update().encoded == 1
        (photos / "330.png").rename(photos / name)
        index.update()
        assert name not in ids(index.search("", 1000))
    ImageOps.invert(Image.open(photos / name).convert("RGB")).save(photos / name)
    index.update()
    assert name in ids(index.search("", 1000))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,lift,T1,", "not an action"),
        ("a,pin,nope,", "no item 'nope'"),
        ("a,pin,T1,0", "position"),
        (",nothing,,", "needs a query"),
    ],
)
def test_a_wrong_table_changes_nothing(steered, run, file, row, message):
    code, _, said = run("rules", "import", file(f"query,action,item,value\n{row}"), "--index", steered.folder.path)
    assert code == 2 and message in said and "line 2" in said and len(steered.folder.rules.read()) == 6
