"""Follow the tutorial with the real `dg dev` and a browser, and retake the pictures in docs/images.

Run it with: python scripts/screenshots.py
"""

import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Page

ROOT = Path(__file__).resolve().parent.parent
PATIENCE = 180
SIDEBAR_WIDTH = 240
WIDTH, HEIGHT = 1500, 760

sys.path.insert(0, str(ROOT / "tests"))
chromium = importlib.import_module("support.browser").chromium
follow_tutorial = importlib.import_module("support.manual").follow_tutorial


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Dagster did not get there in {PATIENCE} seconds.")
        time.sleep(1)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def dagster(arguments: list[str]) -> Iterator[str]:
    """Runs `dg` on loopback without telemetry, and gives its address."""
    home = Path("dagster_home").absolute()
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}\nnux: {enabled: false}\n")
    settings = {"DAGSTER_DISABLE_TELEMETRY": "1", "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen(
        [Path(sys.executable).with_name("dg"), *arguments, "--host", "127.0.0.1", "--port", str(port)],
        env={**os.environ, **settings, "DAGSTER_HOME": str(home)},
        start_new_session=True,
    )
    try:
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def has_succeeded(page: Page, address: str) -> bool:
    query = {"query": "{ runsOrError { ... on Runs { results { status } } } }"}
    runs = page.request.post(f"{address}/graphql", data=query).json()["data"]["runsOrError"]["results"]
    return bool(runs == [{"status": "SUCCESS"}])


def save(page: Page, name: str) -> None:
    page.wait_for_timeout(3000)
    assert str(Path.cwd()) not in page.inner_text("body")
    page.screenshot(
        path=ROOT / "docs" / "images" / name,
        clip={"x": SIDEBAR_WIDTH, "y": 0, "width": WIDTH - SIDEBAR_WIDTH, "height": HEIGHT},
    )


def use_the_ui(arguments: list[str]) -> None:
    with dagster(arguments) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(address)
        page.get_by_role("link", name="Lineage").click()
        page.get_by_role("button", name="Materialize all").click()
        wait_until(lambda: has_succeeded(page, address))

        page.get_by_role("link", name="Catalog").click()
        page.get_by_text("orders_quarantine", exact=True).first.click()
        page.get_by_text("active_reasons", exact=True).wait_for()
        page.get_by_text("Metadata", exact=True).evaluate("heading => heading.scrollIntoView()")
        save(page, "quarantine.png")

        page.goto(f"{address}/assets/orders?view=checks&checkDetail=known_status")
        page.get_by_text("1 of 4 rows quarantined.").wait_for()
        save(page, "check.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        follow_tutorial(use_the_ui)
