"""What a small load costs as its table ages, beside an early one: python benchmarks/ageing.py [LOADS]"""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from deltalake import DeltaTable

from lakelogic_dagster import DataProcessor

ROWS = 20
# The first loads pay for imports. A span has its share of compactions and checkpoints.
WARMING, SPAN = 20, 100
FIELDS = [
    {"name": "id", "type": "integer", "required": True},
    {"name": "qty", "type": "integer", "min": 1},
    {"name": "note", "type": "string"},
]


class Project:
    def __init__(self, folder: Path, *, files_stay: bool) -> None:
        self.folder, self.files_stay, self.loads = folder, files_stay, 0
        (folder / "in").mkdir(parents=True)
        source = {"path": str(folder / "in"), "on_rewrite": "replace"}
        contract = {"version": "1", "dataset": "sample", "model": {"fields": FIELDS}, "source": source}
        self.processor = DataProcessor(contract, engine="polars", lake=folder / "lake")

    def deliver(self, number: int, note: str) -> float:
        """The CPU seconds of its load. One of its rows is bad."""
        file = self.folder / "in" / f"{number:05}.csv"
        records = (f"{number * ROWS + row},{row},{note}\n" for row in range(ROWS))
        file.write_text("".join(["id,qty,note\n", *records]))
        start = time.process_time()
        self.processor.run_source(materialize=True)
        seconds = time.process_time() - start
        if not self.files_stay:
            file.unlink()
        return seconds

    def load(self) -> float:
        self.loads += 1
        return self.deliver(self.loads, "first")

    def check(self) -> None:
        counts = [DeltaTable(self.folder / "lake" / name).count() for name in ("sample", "sample_quarantine")]
        if counts != [self.loads * (ROWS - 1), self.loads]:
            raise SystemExit(f"After {self.loads:,} loads, the tables have {counts} rows")


def report(title: str, pairs: Iterable[tuple[float, float]]) -> None:
    young, old = map(statistics.fmean, zip(*pairs, strict=True))
    print(f"{title}\tyoung {young * 1000:.0f} ms\told {old * 1000:.0f} ms\t{old / young:.2f}", flush=True)


def compare(folder: Path, loads: int, *, files_stay: bool) -> None:
    """A young table and an old one take turns, so that the machine's drift meets both."""
    young, old = (Project(folder / name, files_stay=files_stay) for name in ("young", "old"))
    for project, count in ((old, loads - SPAN), (young, WARMING)):
        for _ in range(count):
            project.load()
    title = f"the last {SPAN} of {loads:,} loads, files {'stay' if files_stay else 'go'}"
    report(title, [(young.load(), old.load()) for _ in range(SPAN)])
    if files_stay:
        report(
            f"correcting one of {loads:,} deliveries, beside one of {young.loads}",
            [
                [one.deliver(one.loads * tenth // 10, "fixed") for one in (young, old)]
                for tenth in range(1, 10)
            ],
        )
    old.check()


if __name__ == "__main__":
    for stay in (True, False):
        with tempfile.TemporaryDirectory() as place:
            compare(Path(place), int(sys.argv[1]) if sys.argv[1:] else 1000, files_stay=stay)
