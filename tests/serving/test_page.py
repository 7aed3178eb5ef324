"""The search page, in Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server import serving, until
from tests.serving.test_guard import proxy
from tests.serving.test_loop import recorded
from tests.shop import MARKUP, ODD

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    yield page
    page.close()
    assert not faults


def shows(page, names):
    until(lambda: page.locator("#grid img").evaluate_all("all => all.map(i => i.dataset.id)") == names)


def drawn(image):
    until(lambda: image.evaluate("image => image.naturalWidth"))


def test_search_open_and_go_on_by_keyboard(page, server, store_front):
    page.goto(server.url)
    expect(page.locator("#notice")).to_contain_text("362 pictures")
    page.keyboard.type("purple stripe & more\n")
    shows(page, hits := server.ids("purple stripe & more", k=48))
    assert page.url.endswith("?q=purple+stripe+%26+more")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    drawn(page.locator("#viewer img"))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer dd").first).to_have_text(hits[2])

    def clicks():
        return recorded(store_front).filter("clicked", query="purple stripe & more")["image", "position"].rows()

    assert until(clicks) == [(hits[1], 2)]
    page.get_by_text("More like this").click()
    shows(page, server.ids(like=hits[2], k=48))
    page.go_back()
    shows(page, hits)
    page.keyboard.press("/")
    expect(page.locator("#query")).to_be_focused()
    page.mouse.move(600, 400)
    page.mouse.wheel(0, 5000)
    shows(page, server.ids("purple stripe & more", k=96))


def test_filters_are_in_the_address_and_can_leave_nothing(page, server):
    page.goto(f"{server.url}/?q=ball")
    page.get_by_label(re.compile("^acme")).check()
    shows(page, server.ids("ball", k=48, where="brand=acme"))
    page.get_by_label("price from").click()
    page.keyboard.press("Tab")
    page.keyboard.type("13\n")
    shows(page, hits := server.ids("ball", where=["brand=acme", "price<=13"]))
    page.reload()
    shows(page, hits)
    page.get_by_label("price from").fill("500")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("No picture passes")
    page.locator("#notice button").click()
    expect(page.locator("#grid li")).to_have_count(48)


def test_a_dropped_picture_is_searched_by(page, server, shop):
    page.goto(server.url)
    expect(page.locator("#grid li")).to_have_count(48)
    dropping = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(dropping, list((shop.pictures / "200.png").read_bytes()))
    shows(page, server.ids(like="200.png", k=48))
    page.evaluate(dropping, [1, 2, 3])
    expect(page.locator("#notice.error")).to_contain_text("not a picture")


def test_markup_stays_text(page, server):
    page.goto(server.url)
    page.locator("#query").fill(MARKUP)
    page.keyboard.press("Enter")
    tile = page.locator("#grid button").filter(has_text=MARKUP)
    page.get_by_label("<b>x</b>").check()
    shows(page, [ODD])
    drawn(tile.locator("img"))
    tile.click()
    expect(page.locator("#viewer h2")).to_have_text(MARKUP)
    expect(page.locator("#link")).to_be_hidden()
    assert page.locator("b, i, img[src=x]").count() == 0


def test_an_outage_is_explained_and_can_be_retried(page, server):
    page.route("**/search?*", lambda route: route.abort(), times=1)
    page.goto(f"{server.url}/?q=ball")
    expect(page.locator("#notice.error")).to_contain_text("cannot be reached")
    page.get_by_text("Try again").click()
    expect(page.locator("#grid li")).to_have_count(48)


def test_a_dark_phone(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{server.url}/?q=ball")
    expect(page.locator("#grid li")).to_have_count(48)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == "rgb(18, 19, 23)"


def test_the_keyword_panel(page, server):
    page.goto(server.url)
    page.locator("#open-keywords").click()
    page.get_by_label("Title").fill("acme red circle")
    page.keyboard.press("Enter")
    page.locator("#suggested").get_by_text("warm").click()
    assert set(page.get_by_label("To copy").input_value().split(", ")) == {"red", "ball"}


def test_it_works_with_a_key_behind_a_proxy(page, index, tmp_path):
    with (
        serving(index.folder.path, "--root-path", "/find", CLICKSIGHT_API_KEY="sésame") as server,
        proxy(server, tmp_path) as url,
    ):
        page.goto(f"{url}/find/?q=ball")
        page.locator("#key input").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("not accepted")).to_be_visible()
        page.locator("#key input").fill("sésame")
        page.keyboard.press("Enter")
        drawn(page.locator("#grid img").first)
        page.locator("#grid button").first.click()
        until(lambda: recorded(index)["clicked"].any())
