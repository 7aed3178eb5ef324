"""What the browser tests do and look at."""

import time

from playwright.sync_api import expect

PHONE = {"width": 360, "height": 700}


def eventually(page, read, expected):
    """Waiting goes through the page, so that its routes are served meanwhile."""
    deadline = time.monotonic() + 30
    while (found := read()) != expected and time.monotonic() < deadline:
        page.wait_for_timeout(30)
    assert found == expected, (found, expected)


def listed(page):
    return page.locator(".tile").evaluate_all("tiles => tiles.map(tile => tile.hit.id)")


def shows(page, names):
    eventually(page, lambda: listed(page), names)
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")


def drawn(page, image):
    eventually(page, lambda: image.evaluate("image => image.naturalWidth > 0 && image.className != 'lost'"), True)


def enter(page, text):
    page.get_by_role("combobox", name="Search").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(f"{text}\n")


def scroll_to_the_end(page):
    page.mouse.move(300, 400)
    page.mouse.wheel(0, 100_000)


def choose(page, control, file):
    with page.expect_file_chooser() as chooser:
        control.click()
    chooser.value.set_files(file)


class Late:
    """Holds back the answer to the next request for an address, until it is let go."""

    def __init__(self, page, address):
        self._page, self._held = page, []
        page.route(address, lambda route: self._held.append((route, route.fetch())), times=1)

    def wait(self):
        eventually(self._page, lambda: len(self._held), 1)

    def let_go(self):
        self.wait()
        ((route, response),) = self._held
        route.fulfill(response=response)
        self._page.wait_for_timeout(150)
