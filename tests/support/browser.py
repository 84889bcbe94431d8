"""Headless Chromium, for tests of the live page. Import the fixtures that you need."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.rig.programs import require

expect.set_options(timeout=30_000)

PHONE = {"viewport": {"width": 360, "height": 740}}
CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


# Not for the whole session: Playwright keeps an event loop running for as long as it lives.
@pytest.fixture(scope="module")
def chromium():
    program = require("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(url, **context_options)` gives a page.

    The test fails if the page throws, breaks its security policy, or asks any other address.
    """
    faults, contexts = [], []

    def open_page(url, **options):
        origin = "/".join(url.split("/")[:3])
        own = (origin, f"blob:{origin}")
        contexts.append(chromium.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def look_up(page, key):
    page.get_by_label("Look up any key").fill(key)
    page.get_by_role("button", name="Look up").click()
    return page.locator("#answer")


def run_copied(within, folder):
    """Presses Copy, runs the clipboard's text in a shell in that folder, and returns its output."""
    within.get_by_role("button", name="Copy").click()
    expect(within.get_by_role("button", name="Copied")).to_be_visible()
    command = within.page.evaluate("navigator.clipboard.readText()")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr)
    return done.stdout
