"""A contract run beside a plain copy of its file."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.sections.on_orders import ENGINES, FORMATS, Orders
from benchmarks.timing import Contender


def _lines(data: Orders, engine: str, **shape: int) -> list[list[Contender]]:
    # A run compresses less hard than the engines do by default, so the default copy alone would flatter it.
    default, light = data.copy(engine), data.copy(engine, level=1)
    return [
        [default],
        [light],
        [data.contract(f"Contract on {ENGINES[engine]}", engine, **shape), default, light],
    ]


def on_one_machine(rows: int, scratch: Path) -> Iterator[Table]:
    for kind, shown in FORMATS.items():
        data = Orders.of(kind, rows)
        polars, duckdb = _lines(data, "polars"), _lines(data, "duckdb")
        if kind == "csv":
            # Either may be the faster reader of CSV.
            polars[-1] += duckdb[-1][1:]
        yield Table(f"{rows:,} rows from {shown}", [*polars, *duckdb], shows_written=True)


def on_spark(rows: int, scratch: Path) -> Iterator[Table]:
    for kind, shown in FORMATS.items():
        data = Orders.of(kind, rows)
        # It shows that Spark has the right counts.
        polars = data.contract("Contract on Polars")
        polars.most_rounds = 1
        yield Table(f"{rows:,} rows from {shown}", [*_lines(data, "spark"), [polars]], shows_written=True)


def wide_on_spark(rows: int, scratch: Path) -> Iterator[Table]:
    data = Orders.of("parquet", rows, copies=20)
    yield Table(f"{rows:,} rows with 200 columns and 400 rules", _lines(data, "spark", copies=20))
