"""What is paid before the first row is read."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.section import Table
from benchmarks.sections.on_orders import Orders
from benchmarks.timing import Contender


def small_runs(rows: int, scratch: Path) -> Iterator[Table]:
    data = Orders.of("csv", rows)

    def command(name: str, *arguments: str) -> Contender:
        return data.contender(name, "contenders.command:prepare", arguments=arguments)

    run = ("-m", "lakelogic_dagster", "run", "--contract", "orders.yaml")
    polars = command('`python -c "import polars"`', "-c", "import polars")
    commands = (
        command("`lakelogic run`", *run),
        command("`lakelogic run --materialize`", *run, "--materialize"),
    )
    yield Table(f"{rows} rows on the command line", [[polars], *([one, polars] for one in commands)])
    bare, contract = (
        data.contender(name, "contenders.in_dagster:prepare", is_bare=is_bare)
        for name, is_bare in (("Bare assets", True), ("A contract", False))
    )
    cold_bare, cold = (
        command(f"{name}, whole process", "-m", "benchmarks.contenders.in_dagster", str(data.file), kind)
        for name, kind in (("Bare assets", "bare"), ("A contract", "contract"))
    )
    yield Table(f"{rows} rows in a Dagster run", [[bare], [contract, bare], [cold_bare], [cold, cold_bare]])


def project(contracts: int, scratch: Path) -> Path:
    options = {"project": scratch, "contracts": contracts}
    Contender("Writing the project", "contenders.code_location:writing", options).run()
    return scratch


def definitions(contracts: int, scratch: Path) -> Iterator[Table]:
    folder, lines = project(contracts, scratch), []
    for until, serializes in (("resolved", False), ("also serialized for the UI", True)):
        bare, ours = (
            Contender(
                f"{name}, {until}",
                "contenders.code_location:loading",
                {"project": folder, "is_bare": is_bare, "serializes": serializes},
            )
            for name, is_bare in (("Bare assets", True), ("Contracts", False))
        )
        lines += [[bare], [ours, bare]]
    yield Table(f"{contracts:,} contracts of 20 rules", lines)
