"""How time and memory grow with the rows, the columns and the files."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.sections.on_orders import ENGINES, FORMATS, Orders
from benchmarks.timing import Contender


def with_rows(rows: int, scratch: Path) -> Iterator[Table]:
    for kind, shown in FORMATS.items():
        lines = []
        for engine in ("polars", "duckdb"):
            small, large = (
                Orders.of(kind, count).contract(f"{count:,} rows on {ENGINES[engine]}", engine)
                for count in (rows, 10 * rows)
            )
            lines += [[small], [large, small]]
        yield Table(f"Ten times the rows, from {shown}", lines)
    Orders.of("parquet", 10 * rows).contract("The first load", keep_in=scratch / "lake").run()
    few = Orders.of("parquet", 10_000)
    empty = few.contract("To an empty table")
    full = few.contract(f"To a load of {10 * rows:,} rows", onto=scratch / "lake")
    yield Table("Appending 10,000 rows", [[empty], [full, empty]])


def with_columns_and_files(columns: int, scratch: Path) -> Iterator[Table]:
    def run(name: str, **size: int) -> Contender:
        return Contender(name, "contenders.contract_run:integers", size, {"columns": 10, "files": 1})

    quarter = max(columns // 4, 1)
    narrow, wide = (run(f"{n:,} columns", columns=n, files=1, rows=1_000) for n in (quarter, 4 * quarter))
    yield Table("Four times the columns, in 1,000 rows", [[narrow], [wide, narrow]])
    few, many = (run(f"{n:,} files", columns=2, files=n, rows=2) for n in (10 * quarter, 40 * quarter))
    yield Table("Four times the files, of two rows each", [[few], [many, few]])
