"""A table that gets one small file after another. The files stay in their folder."""

import uuid
from pathlib import Path

from deltalake import DeltaTable

from lakelogic_dagster import DataProcessor

_ROWS = 20
_FIELDS = [
    {"name": "id", "type": "integer", "required": True},
    {"name": "qty", "type": "integer", "min": 1},
    {"name": "note", "type": "string"},
]


class _Project:
    """One that has had at least `age` loads."""

    def __init__(self, folder: Path, age: int) -> None:
        self._folder = folder
        (folder / "in").mkdir(parents=True, exist_ok=True)
        self.loads = len(list((folder / "in").iterdir()))
        source = {"path": str(folder / "in"), "on_rewrite": "replace"}
        contract = {"version": "1", "dataset": "sample", "model": {"fields": _FIELDS}, "source": source}
        self._processor = DataProcessor(contract, engine="polars", lake=folder / "lake")
        while self.loads < age:
            self.load()

    def deliver(self, number: int, note: str) -> None:
        """One of its rows is bad."""
        records = (f"{number * _ROWS + row},{row},{note}\n" for row in range(_ROWS))
        (self._folder / "in" / f"{number:05}.csv").write_text("".join(["id,qty,note\n", *records]))
        self._processor.run_source(materialize=True)

    def load(self) -> None:
        self.deliver(self.loads, "first")
        self.loads += 1

    def check(self) -> dict[str, int]:
        counts = [
            DeltaTable(self._folder / "lake" / name).count() for name in ("sample", "sample_quarantine")
        ]
        assert counts == [self.loads * (_ROWS - 1), self.loads], counts
        return {}


def loads(folder: Path, age: int, count: int, kept: str | None = None):
    project = _Project(Path(kept or folder), age)

    def work():
        for _ in range(count):
            project.load()
        return project.check

    return work


def corrections(folder: Path, age: int, count: int, kept: str | None = None):
    project = _Project(Path(kept or folder), age)

    def work():
        for number in range(count):
            project.deliver(project.loads * (number + 1) // (count + 1), f"fixed {uuid.uuid4()}")
        return project.check

    return work
