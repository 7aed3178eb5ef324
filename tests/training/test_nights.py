"""The nightly loop on the drawn shop, with simulated shoppers; and what the second stage does with their clicks."""

import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from retrieval import Index
from retrieval.events.erasure import erase_user
from retrieval.events.event import Search
from retrieval.events.journal import Journal
from retrieval.files.keys import content_key
from retrieval.model.behaviour import Estimates
from retrieval.model.model import Model, _hubness
from retrieval.search.requests import SearchRequest
from tests.shop import QUICK, SHAPES, ids
from training import train
from training.shoppers import Shoppers, Wish, make_wishes
from training.simulation import rankings, shop_for_a_day


def copy_of(index, to):
    return Index.open(shutil.copytree(index.folder.path, to / "copy"))


def shoppers_of(shop):
    catalog = pl.read_csv(shop.catalog)
    wishes = make_wishes(catalog["shape"], [catalog["brand"], catalog["Colour"]], 60, seed=0)
    return Shoppers(catalog["id"], wishes, seed=0)


@pytest.fixture(scope="module")
def nights(built, shop, tmp_path_factory):
    """The index after a quiet day and a busier one, each night's report, and the share before and after each."""
    index, shoppers = copy_of(built, tmp_path_factory.mktemp("nights")), shoppers_of(shop)
    reports, shares = [], [shoppers.share(rankings(index, shoppers.wishes))]
    for searches in (250, 700):
        shop_for_a_day(index, shoppers, searches)
        reports.append(train(index, settings=QUICK))
        shares.append(shoppers.share(rankings(index, shoppers.wishes)))
    return index, reports, shares


def test_search_gets_better_every_night_from_a_few_hundred_clicks_on(nights):
    _, reports, shares = nights
    assert reports[0].data.clicks < 500 and all(report.published and not report.data.robot_clicks for report in reports)
    assert shares == sorted(shares) and shares[1] > shares[0] + 0.1 and shares[-1] > shares[0] + 0.3
    assert reports[-1].table[-1].group == "later searches"


def test_the_model_says_what_it_gained_and_what_people_ask(nights, shop):
    model = nights[0].searcher().model
    assert model.report["reason"] == nights[1][-1].reason and model.report["table"][-1] == vars(nights[1][-1].table[-1])
    assert min(model.popular_queries.values()) >= 3 and "circle" in model.popular_queries


def test_users_are_shown_other_items_only_below_the_first_ten_and_pages_do_not_repeat(nights):
    searcher = nights[0].searcher()

    def hits(user, k, offset=0):
        return searcher.search(searcher.for_user(SearchRequest("circle", k, offset), user)).hits

    pages = [ids(hits(f"user{n}", 20)) for n in range(12)]
    assert {tuple(page[:10]) for page in pages} == {tuple(ids(hits(None, 10)))} and len(set().union(*pages)) > 30
    paged = [hit for offset in range(0, 360, 24) for hit in hits("ada", 24, offset)]
    assert paged == hits("ada", 360) and len(set(ids(paged))) == 360
    assert [hit.score for hit in paged] == sorted((hit.score for hit in paged), reverse=True)


def test_a_rolled_back_model_takes_new_data_to_return(nights, shop, tmp_path):
    index = copy_of(nights[0], tmp_path)
    index.rollback()
    assert "rolled back" in train(index, settings=QUICK).reason
    shop_for_a_day(index, shoppers_of(shop), 200)
    assert train(index, settings=QUICK).published


def test_a_model_that_the_owners_judgments_speak_against_is_refused(index, shop):
    queries = [f"{colour} {shape}" for colour in ("red", "blue", "pink", "teal") for shape in SHAPES.values()]
    rows = [(query, hit.item, 1) for query in queries for hit in index.search(query)]
    table = pl.DataFrame(rows, ["query", "item", "relevance"], orient="row")
    table.write_csv(index.folder.path / "judgments.tsv", separator="\t")
    report = train(index, shop.log, settings=QUICK)
    assert not report.published and "judgments.tsv" in report.reason and report.table[-1].before == 1


def test_after_an_erasure_nothing_that_was_learned_from_it_remains(nights, tmp_path):
    index, secret = copy_of(nights[0], tmp_path), "my secret illness"
    journal, (item, identity) = Journal(index.folder.path), index.searcher().generation.table["item", "identity"].row(0)
    for user in ("ada", "ada's phone", "ada's tablet"):
        journal.click(journal.search(Search(secret, [None], [item], [identity], user=user)), item=item)
    assert train(index, settings=QUICK).published and secret in index.searcher().model.popular_queries
    store = index.folder.text_features(index.searcher().model.backbone)
    assert not store.missing([content_key(secret.encode())]).any()

    assert sum(erase_user(index.folder.path, user) for user in ("ada", "ada's phone", "ada's tablet")) == 6
    index = Index.open(index.folder.path)  # a reader keeps its model from being cleared away
    report = train(index, settings=QUICK)
    assert report.published and not report.chosen.get("warm_start") and not index.searcher().model.has_seen(secret)
    assert store.missing([content_key(secret.encode()), content_key(b"circle")]).tolist() == [True, False]
    assert not any(secret.encode() in file.read_bytes() for file in index.folder.path.rglob("*") if file.is_file())
    assert not train(index, settings=QUICK).published


def test_a_model_goes_once_all_its_clicks_are_erased(run, nights, built, tmp_path):
    index = copy_of(nights[0], tmp_path)
    index.update(catalog="none")
    run("clicks", "erase", "--older-than", 0, "--index", index.folder.path)
    assert train(index, settings=QUICK).published and not index.searcher().model.trained


def test_training_goes_on_from_the_live_model(trained, shop, tmp_path):
    index, log = copy_of(trained[0], tmp_path), pl.read_csv(shop.log)
    later = log.head(8000).with_columns(pl.col("search") + 9000, pl.col("time").str.replace("-03-", "-04-"))
    pl.concat([log, later]).write_csv(tmp_path / "log.csv")
    report = train(index, tmp_path / "log.csv", settings=QUICK)
    assert report.published and report.chosen["warm_start"]
    assert report.table[0].before == pytest.approx(trained[1].table[0].after, abs=0.05)
    model = index.searcher().model
    seen = [(model.has_seen(query), model.before_refit().has_seen(query)) for query in log["query"].unique()]
    assert np.mean(seen, axis=0) == pytest.approx([1, 0.88], abs=0.04)


@pytest.fixture(scope="module")
def tastes(built, tmp_path_factory):
    """Trained on a log in which each query shows six right answers in a random order, and two are liked."""
    folder, random, rows = tmp_path_factory.mktemp("tastes"), np.random.default_rng(0), []
    index = copy_of(built, folder)
    for search in range(2400):
        day, (query, first, liked) = search // 40, [
            ("red circle", 0, [4, 5]), ("green circle", 36, [0 if search < 1600 else 1]),
            ("acme blue", 72, [0, 1]), ("blue acme", 72, [4, 5]),
        ][search % 4]  # fmt: skip
        for position, n in enumerate(random.permutation(6).tolist(), 1):
            clicked = random.random() < (0.7 if n in liked else 0.03) / position**0.7
            bought = first + n == 5 and random.random() < 0.5
            action = ("purchase" if bought else "click") if clicked else "impression"
            rows.append((1.77e9 + day * 86_400 + search, search, query, f"{first + n:03}.png", position, action))
    columns = ["time", "search", "query", "image", "position", "action"]
    pl.DataFrame(rows, columns, orient="row").write_csv(folder / "log.csv")
    assert train(index, folder / "log.csv", settings=replace(QUICK, tasks=("query",))).published
    return index


@pytest.mark.parametrize("query", ["red circle", "Circles, RED", "circle rouge"])
def test_purchases_count_above_clicks_for_every_wording(tastes, query):
    assert ids(tastes.search(query, 2)) == ["005.png", "004.png"]


def test_recent_clicks_count_above_old_ones(tastes):
    assert ids(tastes.search("green circle", 1)) == ["037.png"]


def test_word_orders_that_are_clicked_differently_are_not_pooled(tastes):
    def favourites(query):
        return set([name for name in ids(tastes.search(query, 360)) if "072" < name < "078"][:2])

    assert (favourites("acme blue"), favourites("blue acme")) == ({"072.png", "073.png"}, {"076.png", "077.png"})


def test_an_item_that_was_never_shown_comes_before_those_that_were_passed_over(tastes):
    assert set(ids(tastes.search("red circle", 8))[2:]) == {f"{n:03}.png" for n in range(6, 12)}


def test_an_answer_that_nobody_likes_is_still_a_match(tastes):
    assert {f"{n:03}.png" for n in range(12)} <= {hit.id for hit in tastes.search("red circle", 360) if hit.match}


def test_a_typo_that_makes_another_right_word_finds_what_its_users_mean(built, shop, tmp_path):
    """Whoever asks for the brand "cinder" here means "tinder", which an old log shows to be these nine."""
    index, catalog = copy_of(built, tmp_path), pl.read_csv(shop.catalog)
    meant = (catalog["Colour"] == "blue") & (catalog["shape"] == "square") & (catalog["brand"] != "cinder")
    old = pl.select(image=catalog["image"].filter(meant), query=pl.lit("tinder"))
    old.join(pl.select(user=pl.int_range(5)), how="cross").write_csv(tmp_path / "log.csv")
    typo = [Wish("cinder", 2 * meant.to_numpy())]
    shoppers = Shoppers(catalog["id"], [*typo, *shoppers_of(shop).wishes[:20]], seed=0)
    assert shoppers.share(rankings(index, typo), typo) < 0.1
    for _ in range(2):
        shop_for_a_day(index, shoppers, 700)
        assert train(index, tmp_path / "log.csv", settings=replace(QUICK, tasks=("query",))).published
    assert shoppers.share(rankings(index, typo), typo) > 0.5


@pytest.mark.parametrize(("chosen_match", "mistaken"), [(True, []), (False, [2])])
def test_matches_are_given_up_only_if_people_choose_other_things(chosen_match, mistaken):
    relevance, tried = np.array([0.99, 0.99, 0.001, 0.3, 0.001]), np.array([True, True, True, True, False])
    estimates = Estimates(*np.zeros((4, 5)), relevance, tried)
    assert np.flatnonzero(estimates.mistaken(np.array([chosen_match] * 2 + [True] * 3))).tolist() == mistaken


def test_a_model_of_format_1_loads_under_its_old_name(trained, tmp_path):
    old = trained[0].searcher().model.before_refit().without("domain.")
    old = replace(old, data_digest=None, popular_queries={}, report={}, erasures=None)
    old.save(tmp_path)
    settings = json.loads((tmp_path / "model.json").read_text()) | {"clicksight_model_format": 1}
    assert set(settings) == {"clicksight_model_format", "backbone", "mix", "languages", "tasks", "trained_until"}
    (tmp_path / "model.json").write_text(json.dumps(settings))
    loaded, features = Model.load(tmp_path), trained[0].searcher().encoder.texts(["red ball", "red balll"])
    assert loaded.digest() == old.digest() and loaded.queries(features, ["red ball", "red balll"])[1].tolist() == [1, 0]


@pytest.mark.parametrize("texts", [3, 200, 3000])
def test_hubness_matches_a_naive_loop(texts):
    random = np.random.default_rng(0)
    pictures, bank = (random.standard_normal((count, 8), np.float32) for count in (700, texts))
    assert _hubness(pictures, bank) == pytest.approx(np.sort(pictures @ bank.T)[:, -8:].mean(axis=1), abs=1e-5)
