"""Drives the machine's Chromium with Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def open_page(url, **settings):
    """Fail on a script error, a policy violation or a request to another origin.

    Playwright runs an event loop in this thread, so the block cannot start another.
    """
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    problems, origin = [], "/".join(url.split("/")[:3])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(**settings)
        page.on("pageerror", problems.append)
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        page.on("request", lambda r: r.url.startswith(origin) or problems.append(r.url))
        page.goto(url)
        yield page
    assert problems == [], problems


def press_key(page, key):
    """Press `key`, and wait for the page that it loads."""
    with page.expect_navigation():
        page.keyboard.press(key)
