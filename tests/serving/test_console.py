"""The console, in Chromium and over HTTP, on a trained index with some traffic."""

import os
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from retrieval import Index
from retrieval.evaluation.grades import read_grades
from retrieval.events import experiments
from retrieval.index.publishing import publish_model
from retrieval.search.requests import SearchRequest
from retrieval.search.searcher import Searcher
from tests.server import serving, until
from tests.serving.browsing import Late, drawn, eventually
from tests.serving.test_loop import recorded
from tests.shop import MARKUP, ids

ADMIN = {"authorization": "Bearer owner"}


@pytest.fixture(scope="module")
def owned(trained, shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("owned")
    index = Index.open(shutil.copytree(trained[0].folder.path, folder / "index", copy_function=os.link))
    pictures = shutil.copytree(shop.pictures, folder / "pictures")
    (pictures / "359.png").write_bytes(b"\x89PNG")
    index.update(pictures)
    return index


@pytest.fixture(scope="module")
def site(owned):
    with serving(owned.folder.path, "--field", "colour", CLICKSIGHT_ADMIN_KEY="owner") as server:
        for number in range(6):
            answer = server.search("red ball", user=f"u{number}")
            bought = {"search_id": answer["search_id"], "id": answer["hits"][0]["id"], "action": "purchase", "value": 5}
            number % 2 and server.post("/clicks", json=bought).raise_for_status()
        server.search(MARKUP)
        server.search("blue box", where="colour=plaid")
        yield server


@pytest.fixture(scope="module")
def untrained(owned):
    live = owned.searcher()
    return Searcher(live.generation, live.model.untrained(), live.queries)


@pytest.fixture
def console(page, site):
    page.add_init_script("sessionStorage.setItem('clicksight-admin-key', 'owner')")
    return lambda section: page.goto(f"{site.url}/admin#{section}")


def names(column):
    return column.locator(".name > span")


def test_nothing_but_its_own_files_is_open(site, server):
    reading = ["traffic", "models", "skipped", "results?model=untrained", "topics", "pool?q=a", "rules", "experiment"]
    writing = ["grades", "rules", "rules/remove", "publish", "rollback", "experiment/start", "experiment/stop"]
    assert {site.get(f"/admin/{path}").status_code for path in reading} == {401}
    assert {site.post(f"/admin/{path}", json={}).status_code for path in writing} == {401}
    assert {site.get(f"/admin/{path}", headers=ADMIN).status_code for path in reading} == {200}
    assert {server.get(f"/admin/{path}", headers=ADMIN).status_code for path in reading} == {403}
    assert site.get("/admin").status_code == site.get("/page/console/main.js").status_code == 200
    for path in ("traffic?days=0", "results?model=../generations", "results?model="):
        assert site.get(f"/admin/{path}", headers=ADMIN).status_code == 400


def test_it_asks_for_the_key_and_shows_the_traffic(page, site):
    page.goto(f"{site.url}/admin")
    page.get_by_label("Admin key").last.press_sequentially("wrong\n")
    expect(page.get_by_text("not accepted")).to_be_visible()
    page.keyboard.type("owner\n")
    expect(page.locator(".figure strong")).to_have_text(["8", "37.5%", "3", "12.5%"])
    expect(page.locator(".plot").first.locator(".mark")).to_have_count(2)
    expect(page.get_by_role("group", name="Failing queries")).to_contain_text("blue box")
    page.get_by_role("link", name=MARKUP).first.click()
    expect(page.get_by_label("Query", exact=True)).to_have_value(MARKUP)
    page.get_by_role("link", name="Skipped").click()
    expect(page.get_by_role("cell", name="359.png")).to_be_visible()
    assert page.locator("b, img[src=x]").count() == 0
    page.get_by_text("Lock").click()
    expect(page.locator("#key")).to_be_visible()


def test_two_models_side_by_side_with_pins_and_hiding(page, console, site, owned, untrained):
    searches, late = len(recorded(owned)), Late(page, "**/admin/results?q=blue*")
    console("compare?q=blue+box")
    late.wait()
    page.get_by_label("Query", exact=True).fill("red ball")
    page.keyboard.press("Enter")
    late.let_go()
    left, right, hits = *(page.locator(".ranking").nth(side) for side in (0, 1)), owned.search("red ball", 20)
    expect(names(left)).to_have_text([hit.title for hit in hits])
    expect(names(right)).to_have_text([hit.title for hit in untrained.search(SearchRequest("red ball", 20)).hits])
    expect(left.locator(".parts").first).to_contain_text("picture")
    drawn(page, left.locator("img").first)

    left.get_by_label(f"Pin {hits[4].title}", exact=True).click()
    expect(names(right).first).to_have_text(hits[4].title)
    expect(left.get_by_label(f"Unpin {hits[4].title}")).to_be_focused()
    left.get_by_label(f"Hide {hits[0].title}", exact=True).click()
    expect(page.locator(".chip")).to_have_count(2)
    assert ids(owned.search("red ball", 3)) == ids([hits[4], hits[1], hits[2]]) and len(recorded(owned)) == searches
    page.get_by_label("Remove: Hide").click()
    expect(page.locator(".chip")).to_have_count(1)

    page.get_by_role("link", name="Rules").click()
    page.get_by_label("Item").press_sequentially("no such\n")
    expect(page.locator("#toast")).to_contain_text("has no item")
    page.get_by_label("Action").press_sequentially("Sy")
    for text in ("orb", "circle\n"):
        page.keyboard.press("Tab")
        page.keyboard.type(text)
    page.get_by_label("Remove Pin").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    assert [(rule.query, rule.action, rule.value) for rule in owned.folder.rules.read()] == [
        ("orb", "synonym", "circle")
    ]


def test_judging_by_keyboard_feeds_eval(page, console, owned, untrained, run):
    console("judge?q=green+band")
    tiles = page.locator(".pool li")
    expect(tiles.first).to_be_focused()
    pooled = {
        hit.title: hit.item
        for own in (owned.searcher(), untrained)
        for hit in own.search(SearchRequest("green band")).hits
    }
    titles = tiles.evaluate_all("tiles => tiles.map(tile => tile.ariaLabel)")
    assert sorted(titles) == sorted(pooled)
    wanted = {pooled[title]: 2 if "green stripe" in title else int("green" in title) for title in titles}
    late = Late(page, "**/admin/grades")
    page.keyboard.type("0" if wanted[pooled[titles[0]]] else "2")  # a slip, whose answer is slow
    page.keyboard.press("ArrowLeft")
    page.keyboard.type("".join(map(str, wanted.values())))
    late.let_go()
    expect(page.locator(".judging [role=status]")).to_have_text(f"{len(titles)} of {len(titles)} graded, and saved")
    assert read_grades(owned.folder) == {"green band": wanted}

    page.route("**/admin/grades", lambda route: route.abort(), times=1)
    tiles.first.click(position={"x": 20, "y": 20})
    page.keyboard.press("Backspace")
    expect(page.locator("#toast")).to_contain_text("cannot be reached")
    expect(tiles.first).to_have_attribute("data-grade", str(wanted[pooled[titles[0]]]))
    page.keyboard.press("n")
    expect(page.locator(".queue li:has([aria-current])")).to_contain_text("from traffic")

    code, result, _ = run("eval", "--index", owned.folder.path, "--json")
    assert code == 0 and result["queries"] == 1 and result["ndcg@10"] > 0.8


def test_a_candidate_is_tried_on_traffic(page, console, site, owned):
    live = owned.searcher().model
    publish_model(owned.folder, replace(live, mix=replace(live.mix, strength=0.1)), live=False)
    console("models")
    expect(page.get_by_role("group", name="What it gained").last).to_contain_text(
        f"{live.report['table'][0]['after']:.3f}"
    )
    page.get_by_text("Try on traffic").click()
    page.locator("#confirm .primary").click()
    expect(page.get_by_text("Experiment, running")).to_be_visible()
    until(lambda: site.search("pink box") and site.get("/admin/experiment", headers=ADMIN).json()["searches"])
    page.get_by_role("button", name="Stop").click()
    page.locator("#confirm .primary").click()
    expect(page.get_by_text("was undecided")).to_be_visible()
    assert experiments.running(owned.folder) is None and owned.searcher().model is live


def test_axe_finds_nothing_serious(page, console, audit):
    shown = {"overview": ".plot", "compare?q=orb": ".ranking", "judge": ".pool", "models": ".badge", "rules": "form"}
    for section, part in (shown | {"skipped": "table"}).items():
        console(section)
        expect(page.locator(f"main {part}").first).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        audit()


def test_a_model_is_rolled_back_once(page, console, site, owned):
    console("models")
    expect(page.locator(".badge").last).to_have_text("Previous")
    before = owned.folder.live()
    page.get_by_role("button", name="Roll back", exact=True).click()
    page.keyboard.press("Enter")  # Cancel has the focus
    assert owned.folder.live() == before
    page.get_by_role("button", name="Roll back", exact=True).click()
    page.locator("#confirm .primary").click()
    expect(page.locator(".badge")).to_have_text(["Live"])
    until(lambda: site.search("a")["generation"] != before)
    assert not owned.searcher().model.trained
    again = site.post("/admin/rollback", json={"generation": before, "catalog": True}, headers=ADMIN)
    assert again.status_code == 400 and "no longer live" in again.text
    page.get_by_role("link", name="Overview").click()
    eventually(page, page.locator(".plot").first.locator(".mark").count, 3)
