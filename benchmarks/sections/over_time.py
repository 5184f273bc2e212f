"""As-of joins and time zones."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.timing import Contender

_ENGINES = {"polars": "Polars", "duckdb": "DuckDB", "spark": "Spark"}
_WARM_UP = {"rows": 1_000}


def _run(name: str, query: str, engine: str, rows: int, currencies: int = 100) -> Contender:
    options = {"query": query, "engine": engine, "rows": rows, "currencies": currencies}
    rounds = 1 if engine == "spark" else None
    return Contender(
        f"{name} on {_ENGINES[engine]}",
        "contenders.over_time:contract",
        options,
        _WARM_UP,
        most_rounds=rounds,
    )


def as_of_joins(rows: int, scratch: Path) -> Iterator[Table]:
    native = Contender(
        f"{rows:,} rows by DuckDB's own ASOF JOIN", "contenders.over_time:by_duckdb", {"rows": rows}, _WARM_UP
    )
    lines = [[native]]
    for engine in _ENGINES:
        small, large = (_run(f"{count:,} rows", "as_of", engine, count) for count in (rows // 5, rows))
        lines += [
            [small],
            [large, small],
            [_run(f"{rows:,} rows of one key", "as_of", engine, rows, 1), large],
        ]
    yield Table("Five times the payments, and five times the rates", lines)


def time_zones(rows: int, scratch: Path) -> Iterator[Table]:
    lines = []
    for engine in _ENGINES:
        plain = _run("In UTC", "utc", engine, rows)
        zoned = {"In one zone": "one_zone", "In each row's zone": "own_zone"}
        lines += [[plain], *([_run(name, query, engine, rows), plain] for name, query in zoned.items())]
    yield Table(f"The month of {rows:,} payments", lines)
