"""Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE_S

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


def open_page(browser, url):
    """A page, and the list of its faults: errors of scripts, breaches of the content policy, requests elsewhere."""
    page, faults = browser.new_page(base_url=url, viewport={"width": 1360, "height": 860}), []
    page.set_default_timeout(PATIENCE_S * 1000)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((url, f"blob:{url}")) or faults.append(sent.url))
    return page, faults
