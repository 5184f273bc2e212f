"""The same rules in other validation libraries."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.section import Table
from benchmarks.sections.on_orders import FORMATS, Orders


def tables(rows: int, scratch: Path) -> Iterator[Table]:
    for kind, shown in FORMATS.items():
        data = Orders.of(kind, rows)
        ours, lakelogic = data.contract("Contract on Polars"), "peers.with_lakelogic:prepare"
        quick = [
            data.contender("dataframely", "peers.with_dataframely:prepare", ["dataframely"]),
            data.contender("pandera", "peers.with_pandera:prepare", ["pandera[polars]"]),
            data.contender("On DuckDB, LakeLogic", lakelogic, ["lakelogic"], engine="duckdb"),
        ]
        slow = [
            data.contender("On Polars, LakeLogic", lakelogic, ["lakelogic"], engine="polars"),
            data.contender(
                "Great Expectations",
                "peers.with_great_expectations:prepare",
                ["great_expectations", "pyarrow"],
            ),
        ]
        peers = [*quick, *(replace(one, most_rounds=1) for one in slow)]
        yield Table(f"{rows:,} rows from {shown}", [[ours], *([one, ours] for one in peers)])
