"""What it costs to list, undo, trace and plan in a large table."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.contenders.operating import ROWS_IN_FILE
from benchmarks.section import Table
from benchmarks.timing import Contender


def tables(files: int, scratch: Path) -> Iterator[Table]:
    large, small = scratch / "large", scratch / "small"
    for home, count in ((large, files), (small, 2)):
        Contender("Loading", "contenders.operating:build", {"home": home, "files": count}).run()

    def run(shown: str, name: str, file: int = 1, most_rounds: int | None = None) -> Contender:
        options, warm_up = {"home": large, "name": name, "file": file}, {"home": small, "file": 1}
        return Contender(shown, "contenders.operating:command", options, warm_up, most_rounds=most_rounds)

    load, middle = run("Loading one more delivery", "load"), max(files // 2, 1)
    validate = run("Validating every delivery", "validate", most_rounds=1)
    yield Table(
        f"{files * ROWS_IN_FILE:,} rows in {files:,} deliveries",
        [
            [load],
            [run("loads, with the data files deleted", "loads"), load],
            [run("undo of the latest delivery", "undo", files), load],
            [run("undo of an old delivery", "undo", middle), load],
            [run("why on a key", "why", middle), load],
            [validate],
            [run("plan of a new rule", "plan", most_rounds=1), validate],
        ],
    )
