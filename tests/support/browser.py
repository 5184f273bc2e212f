"""Headless Chromium, from the system."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

# Only loopback resolves, so neither a page nor the browser itself can reach a network.
_LOCAL_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and os.environ.get("CI") != "true":
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[_LOCAL_ONLY], timeout=300_000)
        with contextlib.closing(browser):
            yield browser
