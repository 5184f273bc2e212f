"""The contenders that several sections run on a file of orders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.data import orders
from benchmarks.timing import WORK, Contender

ENGINES = {"polars": "Polars", "duckdb": "DuckDB", "spark": "Spark"}
FORMATS = {"parquet": "Parquet", "csv": "CSV"}


class Orders(NamedTuple):
    file: Path
    # A small one of the same kind, to warm up on.
    sample: Path

    @classmethod
    def of(cls, kind: str, rows: int, **shape: int) -> "Orders":
        label = "".join(f"-{key}-{value}" for key, value in shape.items())
        return cls(*(orders.write(WORK / f"orders-{n}{label}.{kind}", n, **shape) for n in (rows, 1_000)))

    def contender(self, name: str, function: str, packages: Sequence[str] = (), **options: Any) -> Contender:
        return Contender(name, function, {"source": self.file, **options}, {"source": self.sample}, packages)

    def contract(self, name: str, engine: str = "polars", **options: Any) -> Contender:
        return self.contender(name, "contenders.contract_run:orders", engine=engine, **options)

    def copy(self, engine: str, level: int | None = None, of: str = "") -> Contender:
        name = f"{ENGINES[engine]} copy{f' of {of}' * bool(of)}{f', zstd level {level}' * bool(level)}"
        return self.contender(name, "contenders.plain_copy:prepare", engine=engine, level=level)
