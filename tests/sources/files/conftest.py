"""The readers are the same code on every engine, so most of these tests use one."""

from dataclasses import dataclass

import pytest
from support import column, contract_of, rows, write

from lakelogic_dagster import DataProcessor


@dataclass
class Outcome:
    good: list[dict]
    bad: list[dict]
    reasons: list[str]
    trace: str
    skipped: dict[str, int]

    def of(self, name):
        return [row[name] for row in self.good]

    def quarantined(self, name):
        return [row[f"_lakelogic_{name}"] for row in self.bad]


@pytest.fixture
def read():
    """Writes a file, unless its content is None, and validates it. Keywords are source options."""

    def run(content, fields=None, name="in.csv", source=None, engine="polars", **options):
        if content is not None:
            write(name, content)
        contract = contract_of(fields, source={"options": options, **(source or {})})
        processor = DataProcessor(contract, engine=engine)
        result = processor.run_source(name)
        good, bad = rows(result.good), rows(result.bad)
        assert processor.last_report["counts"]["source"] == len(good) + len(bad)
        skipped = {kind: count for kind, count in processor.last_report["skipped_lines"].items() if count}
        return Outcome(
            good, bad, column(result.bad, "_lakelogic_error_reason"), result.trace[0].detail, skipped
        )

    return run
