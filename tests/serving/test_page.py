"""The search page, in Chromium, on an index that stays as it is."""

import re

from playwright.sync_api import expect

from tests.server import serving, until
from tests.serving.browsing import PHONE, Late, choose, drawn, enter, eventually, listed, scroll_to_the_end, shows
from tests.serving.test_guard import proxy
from tests.serving.test_loop import recorded
from tests.shop import MARKUP, ODD

NO_PICTURE = {"name": "notes.png", "mimeType": "image/png", "buffer": b"notes"}


def clicks(index, query):
    return recorded(index).filter("clicked", query=query)["image", "position"].rows()


def test_search_open_and_go_on_by_keyboard(page, server, store_front):
    page.goto(server.url)
    expect(page.locator("h1")).to_have_text("362 items")
    page.keyboard.type("purple stripe & more\n")
    shows(page, hits := server.ids("purple stripe & more", k=48))
    assert page.url.endswith("?q=purple+stripe+%26+more")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    drawn(page, page.locator("#viewer img"))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer img")).to_have_attribute("data-id", hits[2])
    assert until(lambda: clicks(store_front, "purple stripe & more")) == [(hits[1], 2)]
    page.keyboard.press("Escape")
    expect(page.locator(".tile").nth(2)).to_be_focused()

    for key in ("Enter", "Tab", "Enter"):  # More like this
        page.keyboard.press(key)
    shows(page, server.ids(like=hits[2], k=48))
    expect(page.locator("h1")).to_be_focused()
    page.go_back()
    shows(page, hits)
    page.keyboard.press("/")
    expect(page.locator("#query")).to_be_focused()


def test_matches_are_counted_priced_sorted_and_set_apart(page, server):
    page.goto(f"{server.url}/?q=red+circle")
    answer = server.search("red circle", k=48, counts="brand")
    expect(page.locator("h1")).to_have_text(f"{answer['total']} matches for “red circle”")
    expect(page.locator("#matches .tile")).to_have_count(answer["total"])
    expect(page.locator("#related .tile")).to_have_count(48 - answer["total"])
    expect(page.locator(".tile .price").first).to_have_text(f"{float(answer['hits'][0]['fields']['price']):.2f}")
    commonest = answer["counts"]["brand"][0]
    expect(page.locator(".choice", has_text=commonest["value"]).locator("small")).to_have_text(str(commonest["count"]))
    page.get_by_label("Sort").focus()
    page.keyboard.press("End")
    shows(page, server.ids("red circle", sort="-price", k=48))
    expect(page.locator("#related")).to_be_hidden()


def test_each_part_that_was_understood_can_be_removed(page, server):
    page.goto(server.url)
    enter(page, typed := "red cirlce not acme under $9")
    expect(page.locator("h1")).to_contain_text("“red circle”")
    expect(page.get_by_label("Price up to")).to_have_value("9")
    page.get_by_label("Remove Price: under 9").click()
    shows(page, server.ids("red circle not acme", k=48))
    expect(page.locator("h1")).to_be_focused()
    page.go_back()
    page.get_by_label("Remove Without acme").click()
    shows(page, server.ids("red circle", where="price<9", k=48))
    page.go_back()
    page.get_by_text("Search as typed").click()
    shows(page, server.ids(typed, literal=True, k=48))
    expect(page.get_by_label("Price up to")).to_have_value("")


def test_late_answers_never_overwrite_newer_ones(page, server):
    page.goto(server.url)
    completion, search = Late(page, "**/suggest?q=b"), Late(page, "**/search?q=blue*")
    page.locator("#query").press("b")
    completion.wait()
    page.keyboard.type("or")
    options, expected = page.locator("#completions li"), server.get("/suggest?q=bor").json()["suggestions"]
    expect(options).to_have_text(expected)
    completion.let_go()
    expect(options).to_have_text(expected)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    shows(page, server.ids(expected[1], k=48))

    enter(page, "blue square")
    search.wait()
    enter(page, "pink stripe")
    shows(page, hits := server.ids("pink stripe", k=48))
    search.let_go()
    assert listed(page) == hits and not options.count()


def test_a_click_is_on_the_picture_that_was_seen(page, server, store_front):
    page.goto(f"{server.url}/?q=teal+square")
    shows(page, hits := server.ids("teal square", k=48))
    page.get_by_label("Price up to").click()
    page.keyboard.type("13")
    page.locator(".tile").nth(3).click(delay=150)
    expect(page.locator("#viewer img")).to_have_attribute("data-id", hits[3])
    page.keyboard.press("Escape")
    expect(page.get_by_label("Price up to")).to_have_value("")

    filtered = Late(page, "**/search?*where=*")
    page.get_by_label("Price up to").click()
    page.keyboard.type("13\n")
    page.locator(".tile").nth(5).click()
    filtered.let_go()
    shows(page, server.ids("teal square", where="price<=13", k=48))
    expect(page.locator("#viewer img")).to_have_attribute("data-id", hits[5])
    eventually(page, lambda: sorted(clicks(store_front, "teal square")), sorted([(hits[3], 4), (hits[5], 6)]))


def test_filters_are_in_the_address_and_can_leave_nothing(page, server):
    page.goto(f"{server.url}/?q=circle")
    page.get_by_label(re.compile("^acme")).check()
    shows(page, first := server.ids("circle", k=48, where="brand=acme"))
    expect(page.get_by_label(re.compile("^acme"))).to_be_focused()
    page.get_by_label("Price from").click()
    page.keyboard.press("Tab")
    page.keyboard.type("13\n")
    shows(page, hits := server.ids("circle", where=["brand=acme", "price<=13"]))
    page.go_back()
    shows(page, first)
    expect(page.get_by_label("Price up to")).to_have_value("")
    page.go_forward()
    page.reload()
    shows(page, hits)
    page.get_by_label("Price from").press_sequentially("cheap\n")
    expect(page.locator("#notice.error")).to_contain_text("is not a number")
    page.get_by_label("Price from").fill("500")
    page.get_by_text("Apply").click()
    expect(page.locator("#notice")).to_contain_text("No item passes")
    page.locator("#notice button").click()
    expect(page.locator(".tile")).to_have_count(48)


def test_a_photo_keeps_the_words_and_comes_back_with_the_scroll_position(page, server, shop):
    page.goto(server.url)
    page.keyboard.type("green")
    choose(page, page.get_by_role("button", name="Search by a picture"), shop.pictures / "200.png")
    shows(page, server.ids("green", like="200.png", k=48))
    scroll_to_the_end(page)
    shows(page, hits := server.ids("green", like="200.png", k=96))
    scrolled = page.evaluate("scrollY")
    page.mouse.click(*[page.locator("#like button").bounding_box()[axis] + 5 for axis in "xy"])
    shows(page, server.ids("green", k=48))
    assert page.evaluate("scrollY") == 0 < scrolled
    page.go_back()
    shows(page, hits)
    assert page.evaluate("scrollY") == scrolled
    drawn(page, page.locator("#like img"))
    page.reload()
    expect(page.locator("#toast")).to_contain_text("choose it again")


def test_a_dropped_picture_is_searched_by_and_a_rejected_one_let_go(page, server, shop):
    page.goto(server.url)
    expect(page.locator(".tile")).to_have_count(48)
    dropped = {"items": [], "files": [str(shop.pictures / "200.png")], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 400, "data": dropped})
    shows(page, server.ids(like="200.png", k=48))
    choose(page, page.get_by_role("button", name="Search by a picture", exact=True), NO_PICTURE)
    expect(page.locator("#toast")).to_contain_text("not a picture")
    enter(page, "blue")
    shows(page, server.ids("blue", k=48))


def test_the_large_view_and_a_wide_window_go_past_the_first_page(page, server):
    hits = server.ids("circle", k=96)
    page.goto(f"{server.url}/?q=circle&view={server.search('circle', k=45)['hits'][-1]['item']}")
    expect(page.locator("#viewer img")).to_have_attribute("data-id", hits[44])
    for hit in hits[45:51]:
        expect(page.get_by_label("Next item")).to_be_enabled()
        page.keyboard.press("ArrowRight")
        expect(page.locator("#viewer img")).to_have_attribute("data-id", hit)
    page.set_viewport_size({"width": 2560, "height": 1000})
    page.goto(f"{server.url}/?q=circle")
    shows(page, hits)


def test_a_phone_shows_its_filters_and_back_closes_the_large_view(page, server):
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/?q=circle&where=brand%3Dacme")
    expect(page.get_by_label("Remove Brand: acme")).to_be_in_viewport()
    page.locator(".tile").nth(12).click()
    scrolled = page.evaluate("scrollY")
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    assert page.url.endswith("where=brand%3Dacme") and page.evaluate("scrollY") == scrolled > 0


def test_markup_stays_text(page, server):
    page.goto(server.url)
    page.locator("#query").fill(MARKUP)
    page.keyboard.press("Enter")
    tile = page.locator(".tile").filter(has_text=MARKUP)
    page.get_by_label("<b>x</b>").check()
    shows(page, [ODD])
    drawn(page, tile.locator("img"))
    tile.click()
    expect(page.locator("#viewer h2")).to_have_text(MARKUP)
    expect(page.locator("#link")).to_be_hidden()
    assert page.locator("b, i, img[src=x]").count() == 0


def test_the_keyword_panel(page, server, shop):
    page.goto(server.url)
    page.locator("#open-keywords").click()
    language, status = page.get_by_label("Language"), page.locator("#keywords > [role=status]")
    expect(language).to_have_value("en")
    page.keyboard.press("Enter")
    expect(status).to_have_text("Write a title or choose a picture first.")
    late = Late(page, "**/keywords")
    page.keyboard.type("black stripe\n")
    late.wait()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("acme red circle\n")
    page.locator("#suggested").get_by_text("warm").click()
    late.let_go()
    extra = page.locator("#suggested [aria-pressed=false]").last
    wanted = {"red", "ball", extra.inner_text()}
    extra.click()
    with page.expect_response("**/keywords"):
        page.get_by_role("button", name="Suggest").click()
    expect(status).to_contain_text("in English")
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    assert set(page.evaluate("navigator.clipboard.readText()").split(", ")) == wanted

    choose(page, page.locator("#item [type=file]"), NO_PICTURE)
    expect(status).to_contain_text("Try a JPEG or a PNG")
    choose(page, page.locator("#item [type=file]"), shop.pictures / "000.png")
    drawn(page, page.get_by_alt_text("Your picture"))
    language.press_sequentially("G")
    expect(status).to_contain_text("in German")
    page.go_back()
    expect(page.locator("#keywords")).to_be_hidden()
    page.reload()
    page.locator(".tile").first.click()
    page.locator("#keywords-for").click()
    expect(status).to_contain_text("in German")
    drawn(page, page.locator("#item img"))


def test_axe_finds_nothing_serious(page, server, audit):
    page.goto(f"{server.url}/?q=red+cirlce+not+acme&where=price<%3D200")
    expect(page.locator("#related")).to_be_visible()
    page.locator("#query").fill("bor")
    expect(page.locator("#completions")).to_be_visible()
    audit()
    page.locator(".tile").last.click()
    audit()
    page.locator("#keywords-for").click()
    expect(page.locator("#copy")).to_be_visible()
    audit()


def test_it_works_with_keys_behind_a_proxy(page, index, tmp_path):
    keys = {"CLICKSIGHT_API_KEY": "sésame", "CLICKSIGHT_ADMIN_KEY": "owner"}
    with serving(index.folder.path, "--root-path", "/find", **keys) as server, proxy(server, tmp_path) as url:
        page.goto(f"{url}/find/?q=ball")
        page.locator("#key input").press_sequentially("wrong\n")
        expect(page.get_by_text("not accepted")).to_be_visible()
        page.locator("#key input").press_sequentially("sésame\n")
        drawn(page, page.locator(".tile img").first)
        page.locator(".tile").first.click()
        until(lambda: recorded(index)["clicked"].any())
        page.goto(f"{url}/find/admin/#compare?q=ball")
        page.locator("#key input").press_sequentially("owner\n")
        drawn(page, page.locator(".ranking img").first)
