"""Chromium and Firefox, as the system has them, driven by Playwright."""

import os
import shutil
import socket
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE_S

SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="  # of `body {}`, which Playwright inserts
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@contextmanager
def firefox():
    """Over WebDriver BiDi, since Playwright's own protocol needs its own build of Firefox."""
    path = shutil.which("firefox-esr") or pytest.skip("needs Debian's firefox-esr on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with socket.socket() as dead_end, sync_playwright() as playwright:
        dead_end.bind(("127.0.0.1", 0))
        yield playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=path,
            firefox_user_prefs=_offline_preferences(dead_end.getsockname()[1]),
            env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},  # or it ignores that its settings server is off
        )


def _offline_preferences(closed_port):
    """Playwright's profile turns off updates and telemetry. Whatever is left goes to a proxy that is not there."""
    return {
        "network.proxy.type": 1,  # loopback is exempt
        "network.proxy.http": "127.0.0.1",
        "network.proxy.http_port": closed_port,
        "network.proxy.ssl": "127.0.0.1",
        "network.proxy.ssl_port": closed_port,
        "network.proxy.failover_direct": False,
        "network.proxy.allow_bypass": False,
        "network.dns.disabled": True,
        "network.trr.mode": 5,  # no DNS over HTTPS
    }


def open_page(browser, url):
    """A page, and the list of its faults: errors of scripts, breaches of the content policy, requests elsewhere."""
    page, faults = browser.new_page(base_url=url, viewport={"width": 1360, "height": 860}), []
    page.set_default_timeout(PATIENCE_S * 1000)
    # Firefox reports a breach as an error of the page, and Chromium on the console.
    page.on("pageerror", lambda error: SCREENSHOT_STYLE in str(error) or faults.append(str(error)))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((url, f"blob:{url}")) or faults.append(sent.url))
    return page, faults
