"""As-of joins and time zones."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.timing import Contender

_ENGINES = {"polars": "Polars", "duckdb": "DuckDB", "spark": "Spark"}
_ON_ONE_MACHINE = ("polars", "duckdb")
_GROWTH = "Five times the payments, and five times the rates"
_WARM_UP = {"rows": 1_000}


def payments(name: str, query: str, engine: str, rows: int, currencies: int = 100) -> Contender:
    options = {"query": query, "engine": engine, "rows": rows, "currencies": currencies}
    return Contender(f"{name} on {_ENGINES[engine]}", "contenders.over_time:contract", options, _WARM_UP)


def as_of_joins(rows: int, scratch: Path) -> Iterator[Table]:
    native = Contender(
        f"{rows:,} rows by DuckDB's own ASOF JOIN", "contenders.over_time:by_duckdb", {"rows": rows}, _WARM_UP
    )
    lines = [[native]]
    for engine in _ON_ONE_MACHINE:
        small, large = _two_sizes(engine, rows)
        lines += [
            [small],
            [large, small],
            [payments(f"{rows:,} rows of one key", "as_of", engine, rows, 1), large],
        ]
    yield Table(_GROWTH, lines)


def as_of_joins_on_spark(rows: int, scratch: Path) -> Iterator[Table]:
    small, large = _two_sizes("spark", rows)
    yield Table(f"{_GROWTH}, on Spark", [[small], [large, small]])


def _two_sizes(engine: str, rows: int) -> list[Contender]:
    return [payments(f"{count:,} rows", "as_of", engine, count) for count in (rows // 5, rows)]


def time_zones(rows: int, scratch: Path) -> Iterator[Table]:
    lines = []
    for engine in _ON_ONE_MACHINE:
        plain = payments("In UTC", "utc", engine, rows)
        zoned = {"In one zone": "one_zone", "In each row's zone": "own_zone"}
        lines += [[plain], *([payments(name, query, engine, rows), plain] for name, query in zoned.items())]
    yield Table(f"The month of {rows:,} payments", lines)
