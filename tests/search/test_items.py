"""Items with variants, and results that end."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

from retrieval import Index, InputError
from retrieval.model.score import fill_text
from tests.shop import TITLES, ids, items


def test_an_item_is_one_hit_and_may_share_a_picture_or_have_none(boutique, run):
    hits = {hit.item: hit for hit in boutique.search("trail", 100)}
    assert len(hits) == len(boutique.search("trail", 100)) == len(TITLES) + 6
    assert (hits["C1"].id, hits["G1"].id) == ("000.png", None)
    status = run("status", "--index", boutique.folder.path, "--json")[1]
    assert (status["items"], status["pictures"]) == (len(hits), len(TITLES) + 7)


def test_filters_hold_within_one_variant_which_the_hit_shows(boutique):
    assert boutique.search("hoodie", where={"color": "red", "size": "M", "in_stock": True}) == []
    for colour, pictures in (("red", {"000.png"}), ("green", {"036.png", "037.png"}), ("blue", {"072.png"})):
        for (hit,) in (
            boutique.search("hoodie", where={"color": colour, "price>": 50}),
            boutique.search(f"{colour} hoodie size XL"),
            boutique.search(f"h1-xl-{colour}", matches=True),
        ):
            assert hit.fields["id"].lower() == f"h1-xl-{colour}" and hit.id in pictures


def test_an_item_is_shown_in_its_best_picture(boutique):
    assert boutique.search(like="037.png")[0].id == "037.png"
    assert set(items(boutique.search(like="H1", k=2))) == {"H1", "C1"}


def test_total_counts_and_sorting_follow_the_matches(built):
    everything = built.answer("acme circle", 1000, counts=["colour"])
    flags, scores = [hit.match for hit in everything.hits], [hit.score for hit in everything.hits[:50]]
    assert flags == sorted(flags, reverse=True) and scores == sorted(scores, reverse=True)
    assert 30 <= everything.total == sum(flags) < 360
    matches = built.search("acme circle", 1000, matches=True)
    assert matches == everything.hits[: everything.total]
    for count in everything.counts["colour"]:
        assert count.count == built.answer("acme circle", where={"colour": count.value}).total
    by_colour = built.search("acme circle", 1000, sort="-colour")
    assert sorted(items(by_colour)) == sorted(items(matches))
    assert [hit.fields["colour"] for hit in by_colour] == sorted(
        (hit.fields["colour"] for hit in matches), reverse=True
    )
    pages = [built.answer("acme circle", 7, offset=start, matches=True) for start in range(0, everything.total, 7)]
    assert [hit for page in pages for hit in page.hits] == matches and not pages[-1].more and pages[-2].more


def test_a_filter_makes_no_match_of_a_near_miss(built):
    answer = built.answer("KX-204", where={"colour": "red"})
    assert (answer.total, len(answer.hits)) == (0, 10)


def test_browsing_lists_all_that_pass_in_the_variant_that_sorts_them(boutique, run):
    answer = run("search", "--sort", "-price", "--where", "price>20", "--index", boutique.folder.path, "--json")[1]
    assert [hit["fields"]["price"] for hit in answer["hits"][:3]] == ["55", "31", "30"] and answer["total"] == 13
    assert items(boutique.search("under $12", sort="price")) == ["T0", "T1"]


def test_the_parts_of_a_score_add_up(boutique):
    hits = boutique.search("puma t-shirt", 30, explain=True)
    assert [sum(hit.explain.values()) for hit in hits] == pytest.approx([hit.score for hit in hits])
    assert {"picture", "text"} <= hits[0].explain.keys()


def test_an_untitled_picture_gets_only_the_credit_of_those_that_look_as_right():
    visual = np.array([0.9, 0.8, 0.7, 0.3, 0.2, 0.1, 0.85, 0.15])
    filled = fill_text(visual, np.array([1.0, 1, 1, 0, 0, 0, 0, 0]), np.arange(8) < 6)
    assert filled[6:] == pytest.approx([1, 0])


def test_a_resized_copy_is_collapsed_and_another_colour_is_not(shop, tiny, tmp_path):
    (folder := tmp_path / "p").mkdir()
    for name in ("000", "036", "012"):
        picture = Image.open(shop.pictures / f"{name}.png").resize((480, 480), Image.Resampling.BICUBIC)
        picture.save(folder / f"{name}.png")
    Image.open(folder / "000.png").resize((200, 200)).save(folder / "small.jpg", quality=70)
    shutil.copy(folder / "036.png", folder / "twin.png")
    answer = Index.build(folder, tmp_path / "index", model=tiny).answer(collapse=True)
    assert (ids(answer.hits), answer.total) == (["000.png", "012.png", "036.png"], 3)


def test_an_item_is_removed_as_a_whole_and_a_picture_alone(own_boutique):
    assert own_boutique.remove("t4", "072.png").removed == ["T4", "072.png"]
    with pytest.raises(InputError, match="one variant of the item 'H1'"):
        own_boutique.remove("H1-M-Red")
    own_boutique.update()
    assert "T4" not in items(own_boutique.search("nike", 100))
    assert own_boutique.search("hoodie", where={"color": "blue"})[0].id != "072.png"
    own_boutique.restore("T4")
    assert "T4" in items(own_boutique.search("nike", 100))


def test_an_item_whose_rows_are_gone_is_gone_and_other_columns_can_be_searched(own_boutique, tmp_path):
    table = pl.read_csv(own_boutique.folder.manifest().catalog)
    table.filter(pl.col("item") != "T4").write_csv(tmp_path / "c.csv")
    assert "text" not in own_boutique.search("margin", explain=True)[0].explain
    own_boutique.update(catalog=tmp_path / "c.csv", searchable=["Cost"])
    assert "T4" not in items(own_boutique.search("nike", 100)) and own_boutique.search("margin")[0].item == "H1"


@pytest.mark.parametrize("export", ["magento.csv", "shopify.csv", "woocommerce.csv", "merchant.xml"])
def test_each_export_of_one_shop_gives_its_items(data, tiny, tmp_path, export):
    index = Index.build(data / "luma/pictures", tmp_path, catalog=data / "luma" / export, model=tiny)
    expected = pl.read_csv(data / "luma/shopify.csv", infer_schema=False)
    assert sorted(items(index.search("jacket", 1000))) == sorted(set(expected["Handle"]))
    hits = index.search("jacket", 1000, where={"size": "M", "color": "black", "in_stock": "true"})
    assert {hit.fields["id"] for hit in hits} == {sku for sku in expected["Variant SKU"] if sku.endswith("-M-Black")}
    assert all("black" in hit.id for hit in hits)


def test_the_reported_catalogue(data, tiny, tmp_path):
    (tmp_path / "p").mkdir()
    others = pl.read_csv(data / "fashion/catalog.csv").head(300).select("image", "title")
    others = others.filter(~pl.col("title").str.contains("SHN-3017D|NB6027"))  # random weights would choose among them
    table = pl.concat([pl.read_csv(data / "reported/catalog.csv"), others], how="diagonal").unique(
        "image", keep="first"
    )
    for name in table["image"]:
        (tmp_path / "p" / name).symlink_to(data / "fashion/catalog" / name)
    table.write_csv(tmp_path / "c.csv")
    index = Index.build(tmp_path / "p", tmp_path / "index", catalog=tmp_path / "c.csv", model=tiny)
    firsts = {
        46449: "hermes|SHN-3017D",
        2118: "zentrix|NB6027",
        10720: "izmir|ışıklı",
        28518: "สีน้ำเงิน",
        7462: "c++|it crowd t shirt",
    }
    for picture, queries in firsts.items():
        assert {hits[0].id for hits in index.search_batch(queries.split("|"))} == {f"{picture}.jpg"}
    passing = {"tags=sale": 2, "price=20": 1, "added<=2026-06-11": 2, "added>2026-06-11": 3}
    assert {where: index.answer(where=[where]).total for where in passing} == passing
