"""Where the CPU time of a run goes."""

import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks import results
from benchmarks.contenders.by_stage import STAGES
from benchmarks.sections import project
from benchmarks.sections.on_orders import Orders
from benchmarks.timing import WORK, Contender


def workloads(rows: int, scratch: Path) -> list[Contender]:
    """Some go on from the table of one before."""

    def keyed(name: str, strategy: str, **options: object) -> Contender:
        small = {"rows": 10, "onto": None, "keep_in": None}
        return Contender(
            name, "contenders.keyed_writes:load", {"strategy": strategy, "rows": rows, **options}, small
        )

    return [
        Orders.of("parquet", rows).contract("Parquet"),
        Orders.of("csv", rows).contract("CSV"),
        Orders.of("parquet", rows).contract("Parquet, on DuckDB", "duckdb"),
        Orders.of("csv", rows).contract("CSV, on DuckDB", "duckdb"),
        keyed("First merge", "merge", keep_in=scratch / "merge"),
        keyed("Merge of 10%", "merge", onto=scratch / "merge", every=10),
        keyed("First SCD2", "scd2"),
        Orders.of("parquet", rows, bad_one_in=2).contract("Half bad"),
        Orders.of("parquet", rows // 8, copies=20).contract("200 columns", copies=20),
        Orders.of("jsonl", rows // 4).contract("JSON Lines"),
        Orders.of("jsonl", rows // 4, nested=True).contract("Nested JSON Lines"),
        Orders.of("csv", rows, european=True).contract("Decimal commas"),
        Orders.of("xlsx", rows // 10).contract("Excel"),
        project.contracts("Six days of the project", rows // 40, days=6),
    ]


class Profiles:
    def measure(self, scale: float, rounds: int | None, only: str | None) -> results.Figures:
        lines = [["Run", *STAGES]]
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            for run in workloads(round(2_000_000 * scale), Path(scratch)):
                options = {**run.options, "function": run.function}
                staged = replace(run, function="contenders.by_stage:prepare", options=options)
                # The first round may read the file from the disk, which would count as hashing.
                shares = [staged.run()["shares"] for _ in range(rounds or 3)]
                usual = (statistics.median(one.get(stage, 0) for one in shares) for stage in STAGES)
                lines.append([run.name, *(f"{share:.0%}" for share in usual)])
        return {
            "machine": results.machine(),
            "tables": [{"title": "Shares of a run's CPU time", "rows": lines}],
        }
