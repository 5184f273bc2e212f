"""Inferring a contract from data, and generating data from a contract."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.sections.on_orders import Orders
from benchmarks.timing import Contender


def tables(rows: int, scratch: Path) -> Iterator[Table]:
    def infer(count: int) -> Contender:
        file = Orders.of("csv", count).file
        options = {"source": file, "arguments": ["-m", "lakelogic_dagster", "infer", file]}
        return Contender(f"{count:,} rows", "contenders.command:prepare", options)

    small, large = infer(rows // 4), infer(rows)
    yield Table("`lakelogic infer` on a CSV file of orders", [[small], [large, small]])
    few, warm_up = max(rows // 100, 1), {"rows": 10}
    loop = Contender(
        f"{few:,} rows by a loop over Faker", "peers.with_faker:prepare", {"rows": few}, warm_up, ["faker"]
    )
    ours = (
        Contender(
            f"{rows:,} rows{shown}",
            "contenders.generating:prepare",
            {"rows": rows, "invalid": share},
            warm_up,
        )
        for share, shown in ((0.0, ""), (0.1, ", a tenth of them invalid"))
    )
    yield Table("Generating orders", [[loop], *([one] for one in ours)])
