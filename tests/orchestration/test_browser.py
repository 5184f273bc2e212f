"""The example in a real Dagster web server."""

import contextlib
import os
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pytest
from deltalake import DeltaTable
from playwright.sync_api import expect
from support import ROOT, write
from support.browser import chromium
from support.orchestration import launch

# Runs start at once, without a daemon.
INSTANCE = """\
telemetry: {enabled: false}
nux: {enabled: false}
run_coordinator: {module: dagster.core.run_coordinator, class: DefaultRunCoordinator}
"""
PATIENCE = 180
MARKUP = "![x](/x.png) <b>a|b</b> https://example.com/*c*"

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    with chromium() as browser:
        opened = browser.new_page(viewport={"width": 1500, "height": 1060})
        opened.set_default_timeout(PATIENCE * 1000)
        expect.set_options(timeout=PATIENCE * 1000)
        yield opened


@pytest.fixture
def example(tmp_path):
    shutil.copytree(ROOT / "contracts", "contracts")
    for name in ("definitions.py", "exchange_rates.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, name)
    write("dagster.yaml", INSTANCE)
    # An earlier run, for the plots and for rows that have waited in quarantine.
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        earlier = runpy.run_path("definitions.py")["defs"]
        assert launch(earlier, dg.AssetSelection.assets("bronze_orders"), instance).result.success


@pytest.fixture
def address(example, page, tmp_path):
    """After the earlier run, which cannot share a thread with Playwright, and only if there is a browser."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("dagster-webserver"), "-h", "127.0.0.1", "-p", str(port)]
    with Path("server.log").open("w") as log:
        environment = {**os.environ, "DAGSTER_HOME": str(tmp_path)}
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_until(lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None, Path("server.log").read_text()
        yield f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, Path("server.log").read_text()
        time.sleep(0.5)


def launched(page, address, button):
    """The test leaves the page meanwhile, as its spinners would take the run's processor."""

    def ended():
        query = {"query": "{ runsOrError { ... on Runs { results { status } } } }"}
        runs = page.request.post(f"{address}/graphql", data=query).json()["data"]["runsOrError"]["results"]
        return [run["status"] for run in runs if run["status"] in ("SUCCESS", "FAILURE")]

    before = ended()
    page.get_by_role("button", name=button).click()
    wait_until(lambda: "/runs/" in page.url or page.get_by_text("Launched run").count())
    page.goto("about:blank")
    wait_until(lambda: ended() != before)
    assert set(ended()) == {"SUCCESS"}


def edit_config(page, old, new):
    page.locator(".CodeMirror").get_by_text("bronze_orders").first.wait_for()
    config = page.locator(".CodeMirror").first.evaluate("editor => editor.CodeMirror.getValue()")
    assert old in config
    page.locator(".CodeMirror").first.evaluate(
        "(editor, text) => editor.CodeMirror.setValue(text)", config.replace(old, new)
    )
    # The page saves the config a moment after the last key.
    page.wait_for_function("text => JSON.stringify(localStorage).includes(text)", arg=new)


def metadata(page, key):
    return page.locator("tr").filter(has=page.get_by_text(key, exact=True)).first.locator("> td").last


def test_a_run_launched_in_the_ui_shows_its_counts_and_a_failed_check(address, page):
    header = next(Path("contracts/landing/orders").glob("*.csv")).read_text().splitlines()[0]
    orders = [f"ORD-2{number:05},7,2025-03-06 10:00:00,MUG-01,1,12.50,placed," for number in range(39)]
    orphan = f"ORD-299999,,2025-03-06 10:00:00,MUG-01,1,12.50,{MARKUP},"
    write("contracts/landing/orders/orders_2025-03-06.csv", "\n".join([header, *orders, orphan]) + "\n")
    page.goto(f"{address}/assets/bronze_orders")
    launched(page, address, "Materialize")

    page.goto(f"{address}/assets/bronze_orders_quarantine")
    for key, count in (("source_rows", "40"), ("good_rows", "39"), ("quarantined_rows", "1")):
        expect(metadata(page, key)).to_have_text(count)
    expect(page.get_by_text("Row count").locator("..")).to_contain_text("11")
    expect(metadata(page, "active_reasons").locator("tbody tr").first).to_have_text("5customer_id_required")
    expect(metadata(page, "active_since")).to_contain_text(":")
    expect(page.locator("a[href*='bronze_orders.yaml']")).to_be_visible()
    page.get_by_text("Columns", exact=True).click()
    expect(page.get_by_text("Unsynced")).to_have_count(0, timeout=10_000)
    sample = metadata(page, "sample").locator("table")
    expect(sample.get_by_role("cell", name=MARKUP, exact=True)).to_be_visible()
    assert sample.locator("img, b, em, a:not([href^='../guess/'])").count() == 0

    page.goto(f"{address}/assets/bronze_orders?view=checks&checkDetail=customer_id_required")
    expect(page.get_by_text("1 of 40 rows quarantined.")).to_be_visible()
    expect(page.get_by_text('"customer_id" IS NOT NULL')).to_be_visible()
    expect(page.get_by_text("Evaluation result").locator("..")).to_contain_text("Failed")
    expect(page.locator("canvas").first).to_be_visible()


def test_a_row_is_corrected_and_a_load_is_undone_without_a_terminal(address, page):
    page.goto(f"{address}/assets/bronze_orders_quarantine")
    page.get_by_text("Columns", exact=True).click()
    metadata(page, "sample").get_by_text("Show Markdown").click()
    page.get_by_role("dialog").locator("tbody tr").filter(has_text="12.50 each").get_by_role("link").click()
    edit_config(page, "12.50 each", "'12.75'")
    launched(page, address, "Launch Run")
    page.goto(f"{address}/assets/bronze_orders_quarantine")
    expect(metadata(page, "released_or_discarded").locator("tbody tr").first).to_contain_text("1released")

    page.goto(f"{address}/assets/bronze_orders")
    metadata(page, "jobs").get_by_role("link", name="Undo a load").click()
    edit_config(page, "''", "sent in error")
    launched(page, address, "Launch Run")
    page.goto(f"{address}/assets/bronze_orders")
    expect(metadata(page, "latest_loads").locator("tbody tr").first).to_contain_text("undone")
    rows = DeltaTable("lake/bronze_orders").count()
    expect(page.get_by_text("Row count").locator("..")).to_contain_text(f"{rows:,}")
    page.goto(f"{address}/assets/bronze_orders?view=checks&checkDetail=up_to_date")
    expect(page.get_by_text("Nothing waits for a decision.")).to_be_visible()
