import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import table

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_the_demo_runs_without_warnings_and_a_second_run_doubles_nothing(monkeypatch):
    for name in ("contracts", "scripts"):
        shutil.copytree(ROOT / name, name)
    for name in ("definitions.py", "exchange_rates.yaml"):
        shutil.copy(ROOT / name, ".")
    # Storing Dagster's events on disk would double the cost.
    monkeypatch.delenv("DAGSTER_HOME", raising=False)

    def sizes():
        return {folder.name: len(table(folder.name)) for folder in Path("lake").iterdir()}

    done = subprocess.run([sys.executable, "scripts/demo.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    printed, first = done.stdout, sizes()
    assert "bronze_orders: 246 source = 236 good + 10 quarantined" in printed
    assert "4  customer_id_required" in printed
    assert "2 corrected (2 released, 8 still active)" in printed
    assert len({row["day"] for row in table("gold_daily_revenue")}) == 3
    assert sum(not row["is_current"] for row in table("gold_customer_history")) == 4
    assert sum(not row["is_current"] for row in table("gold_account_history")) == 2
    assert printed.count("Anomaly: ") == 1 and "2025-04-01  plus" in printed
    runpy.run_path("scripts/demo.py")["main"]()
    assert sizes() == first
