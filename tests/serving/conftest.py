"""Chromium, for the tests of the search page and the console."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
AXE = Path(os.environ.get("AXE_CORE") or Path(__file__).parents[2] / ".venv/axe/package/axe.min.js")
LOOKS = [({"width": 1280, "height": 800}, ("light", "dark")), ({"width": 340, "height": 700}, ("dark", "light"))]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """It must throw nothing, break no content policy, and ask no other site for anything."""
    page, faults = browser.new_page(locale="en-US", permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture
def audit(page):
    """Check what the page shows now with axe-core, on a desktop and a phone, light and dark."""
    source = AXE.read_text() if AXE.exists() else pytest.skip("axe-core is not there; `.ci/run` fetches it")

    def check():
        if not page.evaluate("'axe' in window"):
            page.evaluate(source)
        for size, schemes in LOOKS:
            page.set_viewport_size(size)
            for scheme, rules in zip(schemes, ({}, {"runOnly": ["color-contrast", "link-in-text-block"]}), strict=True):
                page.emulate_media(color_scheme=scheme)
                found = page.evaluate(
                    """async options => (await axe.run({ ...options, resultTypes: ["violations"] })).violations
                        .filter(({ impact }) => ["serious", "critical"].includes(impact))
                        .map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary])""",
                    rules,
                )
                assert not found, (size, scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        page.set_viewport_size(LOOKS[0][0])

    return check
