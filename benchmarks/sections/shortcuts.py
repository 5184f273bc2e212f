"""Each speed shortcut switched off, on the workload that it is for."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.contenders import keyed_writes
from benchmarks.section import Table
from benchmarks.sections import over_time
from benchmarks.sections import project as daily_project
from benchmarks.sections.on_orders import Orders
from benchmarks.sections.startup import project
from benchmarks.timing import Contender

_WITH_ALL = "With every shortcut"


def _table(title: str, usual: Contender, *shortcuts: str) -> Table:
    others = (replace(usual, name=f"Without {one}", without=one) for one in shortcuts)
    return Table(title, [[usual], *([one, usual] for one in others)])


def _run(data: Orders, engine: str = "polars", **options: int) -> Contender:
    run = data.contract(_WITH_ALL, engine, digests=True, **options)
    # A JVM's first large run is mostly its compiler's work, which would hide the difference.
    return replace(run, warm_up={}) if engine == "spark" else run


def on_one_machine(rows: int, scratch: Path) -> Iterator[Table]:
    half, few = rows // 2, rows // 10
    yield _table(
        f"{rows:,} rows from Parquet",
        _run(Orders.of("parquet", rows)),
        "Polars' Parquet decoder",
    )
    yield _table(
        f"{half:,} rows from Parquet, half of them bad",
        _run(Orders.of("parquet", half, bad_one_in=2)),
        "Polars' JSON encoder for `_lakelogic_raw`",
        "one list for rows with the same reasons",
    )
    yield _table(
        f"{rows // 4:,} rows from Parquet, half of them bad, on DuckDB",
        _run(Orders.of("parquet", rows // 4, bad_one_in=2), "duckdb"),
        "DuckDB's own text for dates and times",
    )
    yield _table(
        f"The month of {rows:,} payments, in each one's time zone",
        replace(over_time.payments("", "own_zone", "polars", rows), name=_WITH_ALL),
        "taking from a list of constants by position",
    )
    yield _table(
        f"{rows:,} rows from Parquet, on DuckDB",
        _run(Orders.of("parquet", rows), "duckdb"),
        "keeping unchanged columns out of DuckDB",
        "combining flags in Arrow",
        "gathering bad rows from many pieces",
    )
    yield _table(
        f"{half:,} rows from CSV",
        _run(Orders.of("csv", half)),
        "overlapping reading, computing and writing",
        "RE2 for finding regular records",
        "checking CSV blocks ahead in threads",
        "unchecked casts of usual spellings",
    )
    yield _table(
        f"{half:,} rows from CSV, with timestamps such as `2024-03-04T10:00:00.000Z`",
        _run(Orders.of("csv", half, iso=True)),
        "parsing timestamps by the first one's layout",
    )
    yield _table(
        f"{few // 4:,} rows from CSV, in a time zone",
        _run(Orders.of("csv", few // 4), in_tokyo=True),
        "one offset for each day of local times",
    )
    yield _table(
        f"{few:,} rows from CSV", _run(Orders.of("csv", few)), "Arrow's CSV parser for regular records"
    )
    yield _table(
        f"{half:,} rows from CSV, one in 10,000 malformed",
        _run(Orders.of("csv", half, malformed_one_in=10_000)),
        "listing the irregular lines of a block",
    )
    yield _table(
        f"{half:,} rows from CSV, one in 10,000 with spaces before its numbers and dates",
        _run(Orders.of("csv", half, unusual_one_in=10_000)),
        "running the grammar only on unusual cells",
    )
    yield _table(
        f"{few:,} rows from a JSON array",
        _run(Orders.of("json", few)),
        "Arrow's JSON parser for regular records",
        "cutting a JSON array at once",
    )
    yield _table(
        f"{rows // 4:,} rows from CSV, with decimal commas and dotted dates",
        _run(Orders.of("csv", rows // 4, european=True)),
        "proving a column's one spelling",
        "that, or one stand-in for all usual times",
        "that, or passing over bare decimal commas",
    )
    yield _table(
        f"{few // 4:,} rows from Excel",
        _run(Orders.of("xlsx", few // 4)),
        "keeping a sheet's rows after inspecting them",
        "a sheet's columns in Arrow",
    )
    yield _table(
        f"The first load of a merge of {half:,} rows",
        Contender(
            _WITH_ALL, "contenders.keyed_writes:load", {"strategy": "merge", "rows": half}, {"rows": 10}
        ),
        "a query without windows for lone keys",
        "Polars' Parquet decoder",
    )
    load, lake = {"strategy": "merge", "rows": rows}, scratch / "merged"
    keyed_writes.load(scratch / "first", **load, keep_in=lake)()()
    yield _table(
        f"A merge of one key in 10 into {rows:,} rows",
        Contender(
            _WITH_ALL,
            "contenders.keyed_writes:load",
            {**load, "onto": lake, "every": 10},
            {"rows": 10, "onto": None},
        ),
        "reading stored files ahead",
    )
    yield _table(
        f"Six days of the project, with {few // 4:,} new orders a day",
        daily_project.contracts(_WITH_ALL, few // 4, days=6),
        "ranking only the duplicates that a load touches",
        "leaving out the columns that a query does not read",
    )
    yield _table(
        f"{rows // 100:,} rows from Parquet, each with a list of texts that are cast to dates",
        _run(Orders.of("parquet", rows // 100, nested=True), lists=True),
        "casting a list's items in passes",
    )
    ties = {"kind": "watermark", "count": few, "kept": None}
    yield _table(
        f"{few:,} rows that tie on a watermark",
        Contender(_WITH_ALL, "contenders.increments:whole", ties, {"count": 1}),
        "spelling rows for their hashes in Arrow",
    )
    contracts = max(rows // 20_000, 1)
    yield _table(
        f"Loading a code location of {contracts:,} contracts",
        Contender(_WITH_ALL, "contenders.code_location:loading", {"project": project(contracts, scratch)}),
        "libyaml",
    )


def on_spark(rows: int, scratch: Path) -> Iterator[Table]:
    yield _table(
        f"{rows:,} rows from Parquet",
        _run(Orders.of("parquet", rows), "spark"),
        "validating, counting and writing in one pass",
        "batches of a known size for Python",
        "describing bad rows in the task that writes them",
    )
    yield _table(
        f"{rows // 2:,} rows from CSV, one in 10,000 with spaces before its numbers and dates",
        _run(Orders.of("csv", rows // 2, unusual_one_in=10_000), "spark"),
        "merging a query's layers",
        "reading CSV in ranges",
    )
    yield _table(
        f"{rows // 25:,} rows of 200 columns, in one row group",
        _run(Orders.of("parquet", rows // 25, copies=20), "spark", copies=20),
        "cutting a large row group into parts",
    )
    few = Orders.of("csv", rows // 50)
    yield _table(
        f"{rows // 50:,} rows from CSV, as a JVM's first run",
        replace(few.contract(_WITH_ALL, "spark", digests=True), warm_up=None),
        "interpreting queries over few rows",
    )
