"""A section says what to compare with what. Measuring that is the same for all of them."""

import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import results
from benchmarks.timing import WORK, Contender, take_turns


@dataclass(frozen=True)
class Table:
    title: str
    # Each run, followed by those that it is measured against. Each of those has a line too.
    lines: Sequence[Sequence[Contender]]
    shows_written: bool = False


@dataclass(frozen=True)
class Section:
    # Takes the size, and a folder that lasts while the section is measured.
    tables: Callable[[int, Path], Iterable[Table]]
    size: int
    rounds: int

    def measure(self, scale: float, rounds: int | None, only: str | None) -> results.Figures:
        WORK.mkdir(parents=True, exist_ok=True)
        tables = []
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for table in self.tables(max(round(self.size * scale), 1), Path(scratch)):
                wanted = {one for line in table.lines if re.search(only or "", line[0].name) for one in line}
                lines = [line for line in table.lines if line[0] in wanted]
                take_turns([run for run, *_ in lines], rounds or self.rounds)
                figures = [
                    results.figures_of(run, [one for one in bases if one.results]) for run, *bases in lines
                ]
                tables.append({"title": table.title, "shows_written": table.shows_written, "runs": figures})
        return {"machine": results.machine(), "tables": [table for table in tables if table["runs"]]}
