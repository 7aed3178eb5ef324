"""The search page, in Chromium, while the index changes and the server stops beneath it."""

import os
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import polars as pl
import pytest
from playwright.sync_api import expect

from retrieval import Index
from tests.server import serving, until
from tests.serving.browsing import drawn, enter, eventually, listed, scroll_to_the_end, shows
from tests.serving.test_loop import recorded

FIELDS = ("--field", "colour", "--field", "maker", "--field", "price")


@pytest.fixture(scope="module")
def site(built, shop, tmp_path_factory):
    """A shop with three prices and 360 makers."""
    folder = tmp_path_factory.mktemp("site")
    index = Index.open(shutil.copytree(built.folder.path, folder / "index", copy_function=os.link))
    number = pl.int_range(pl.len())
    catalog = pl.read_csv(shop.catalog).with_columns(price=10 + number % 3, maker=pl.format("Mäker {}", number))

    def rebuild(table):
        table.write_csv(folder / "catalog.csv")
        return index.update(catalog=folder / "catalog.csv").generation

    rebuild(catalog)
    with ExitStack() as running:
        server = running.enter_context(serving(index.folder.path, *FIELDS))
        yield SimpleNamespace(index=index, catalog=catalog, rebuild=rebuild, server=server, running=running)


def remove(site, *pictures, whole=True):
    """With `whole`, their items go too."""
    site.index.remove(*(f"sku{int(name[:3])}" if whole else name for name in pictures))
    until(lambda: site.server.get(f"/thumbnails/{pictures[0]}").status_code == 404)


def test_few_prices_are_a_range_and_any_value_can_be_found(page, site):
    page.goto(site.server.url)
    expect(page.get_by_label("Price up to")).to_be_visible()
    makers = page.get_by_role("group", name="Maker")
    commonest = {own["value"] for own in site.server.search(counts="maker")["counts"]["maker"]}
    rare = next(number for number in range(100, 360) if f"Mäker {number}" not in commonest)
    makers.get_by_text("Show more").click()
    makers.get_by_role("searchbox").press_sequentially(f"maker {rare}")
    expect(makers.get_by_role("checkbox")).to_have_count(1)
    makers.get_by_role("checkbox").check()
    shows(page, [f"{rare}.png"])


def test_a_rebuild_or_a_removal_between_pages_refreshes_the_list(page, site):
    page.goto(f"{site.server.url}/?q=circle")
    shows(page, first := site.server.ids("circle", k=48))
    site.server.reaches(site.rebuild(site.catalog.filter(~pl.col("image").is_in(first[:17]))))
    scroll_to_the_end(page)
    shows(page, second := site.server.ids("circle", k=96))
    expect(page.locator("#toast")).to_contain_text("refreshed")
    assert not {*first[:17]} & {*second} and page.evaluate("scrollY") > 0
    remove(site, *second[:5])
    scroll_to_the_end(page)
    shows(page, site.server.ids("circle", k=144))


def test_the_front_page_and_its_fields_follow_the_index(page, site):
    page.clock.install()
    page.goto(site.server.url)
    shows(page, first := site.server.ids(k=48))
    colour = pl.col("Colour").replace("teal", "aqua")
    site.server.reaches(site.rebuild(site.catalog.filter(pl.col("image") != first[0]).with_columns(colour, price=77)))
    page.clock.fast_forward(31_000)
    shows(page, site.server.ids(k=48))
    expect(page.get_by_label("Price up to")).to_have_attribute("placeholder", "to 77")
    page.get_by_role("group", name="Colour").get_by_text("Show more").click()
    expect(page.get_by_label("aqua")).to_be_visible()


def test_a_removed_picture_is_explained_and_breaks_no_later_search(page, site):
    page.goto(f"{site.server.url}/?q=green+square")
    shows(page, hits := site.server.ids("green square", k=48))
    remove(site, hits[0])
    page.locator(".tile").first.click()
    expect(page.get_by_text("no longer among the results")).to_be_visible()
    expect(page.get_by_text("More like this")).to_be_hidden()
    page.keyboard.press("Escape")
    shows(page, site.server.ids("green square", k=48))

    page.locator(".tile").first.click()
    drawn(page, page.locator("#viewer img"))
    remove(site, listed(page)[0], whole=False)
    page.get_by_text("More like this").click()
    expect(page.locator("#toast")).to_contain_text("no longer available")
    enter(page, "blue")
    shows(page, site.server.ids("blue", k=48))


def test_an_outage_is_in_view_and_a_restart_mends_everything(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{site.server.url}/?q=stripe&where=colour!%3Dred")
    shows(page, site.server.ids("stripe", where="colour!=red", k=48))
    port = site.server.url.rpartition(":")[2]
    site.running.close()
    scroll_to_the_end(page)
    expect(page.get_by_text("cannot be reached")).to_be_in_viewport()
    expect(page.locator(".tile img.lost")).not_to_have_count(0)
    page.locator(".tile").last.click()
    page.keyboard.press("Escape")

    site.server = site.running.enter_context(serving(site.index.folder.path, *FIELDS[2:], port=port))
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(page.locator("#toast")).to_contain_text("Colour can no longer be chosen")
    expect(page.locator("#outage")).to_be_hidden()
    eventually(page, lambda: listed(page)[:48], site.server.ids("stripe", k=48))
    expect(page.locator("img.lost")).to_have_count(0)
    eventually(page, lambda: recorded(site.index).filter("clicked", query="stripe")["position"].to_list(), [48])
