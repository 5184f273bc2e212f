"""What a small load costs as its table ages, beside an early one: python benchmarks/ageing.py [LOADS]"""

import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from deltalake import DeltaTable

from lakelogic_dagster import DataProcessor

ROWS = 20
# The first loads pay for imports. Each span has its share of compactions and checkpoints.
EARLY, LATE = slice(20, 120), slice(-100, None)
FIELDS = [
    {"name": "id", "type": "integer", "required": True},
    {"name": "qty", "type": "integer", "min": 1},
    {"name": "note", "type": "string"},
]


@contextlib.contextmanager
def project(**source: str) -> Iterator[DataProcessor]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("in").mkdir()
        contract = {"version": "1", "dataset": "sample", "model": {"fields": FIELDS}}
        yield DataProcessor({**contract, "source": {"path": "in", **source}}, engine="polars")


def land(number: int, note: str = "new") -> Path:
    """Its first row is bad."""
    file = Path(f"in/{number:06}.csv")
    file.write_text("id,qty,note\n" + "".join(f"{number * ROWS + at},{at},{note}\n" for at in range(ROWS)))
    return file


def cpu_seconds(processor: DataProcessor) -> float:
    start = time.process_time()
    processor.run_source(materialize=True)
    return time.process_time() - start


def age(processor: DataProcessor, loads: int, *, files_stay: bool) -> list[float]:
    costs = []
    for number in range(loads):
        file = land(number)
        costs.append(cpu_seconds(processor))
        if not files_stay:
            file.unlink()
    check(loads)
    return costs


def check(loads: int) -> None:
    counts = [DeltaTable(f"lake/{name}").count() for name in ("sample", "sample_quarantine")]
    if counts != [loads * (ROWS - 1), loads]:
        raise SystemExit(f"After {loads:,} loads, the tables have {counts} rows")


def report(title: str, costs: list[float], later: list[float]) -> None:
    early, late = statistics.fmean(costs[EARLY]), statistics.fmean(later)
    print(f"{title}\tearly {early * 1000:.0f} ms\tthen {late * 1000:.0f} ms\t{late / early:.2f}", flush=True)


def where_files_stay(loads: int) -> None:
    with project(on_rewrite="replace") as processor:
        costs, corrections = age(processor, loads, files_stay=True), []
        for number in range(loads // 10, loads, loads // 10):
            land(number, "corrected")
            corrections.append(cpu_seconds(processor))
        check(loads)
    report(f"the last 100 of {loads:,} loads, files stay", costs, costs[LATE])
    report(f"correcting one of {loads:,} deliveries", costs, corrections)


def where_files_go(loads: int) -> None:
    with project() as processor:
        costs = age(processor, loads, files_stay=False)
    report(f"the last 100 of {loads:,} loads, files go", costs, costs[LATE])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    where_files_stay(count)
    where_files_go(count)
