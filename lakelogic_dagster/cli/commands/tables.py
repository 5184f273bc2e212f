"""The commands that look after tables."""

from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes

commands = typer.Typer()


@commands.command()
def compact(
    contract: Annotated[Path, typer.Option(help="A contract, or a folder of them.")],
    vacuum: Annotated[
        bool, typer.Option("--vacuum", help="Also delete files that no recent version of a table needs.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print what was done as JSON.")] = False,
) -> None:
    """Join the small files of a contract's table and quarantine. Safe while runs are writing."""
    import json
    from dataclasses import asdict

    from lakelogic_dagster.plan.loading import load_contract
    from lakelogic_dagster.plan.project import load_project
    from lakelogic_dagster.runtime.maintenance import compaction
    from lakelogic_dagster.storage.lake import Lake

    with exit_codes():
        contracts = (
            load_project(contract).contracts.values() if contract.is_dir() else [load_contract(contract)]
        )
        done = []
        for one in contracts:
            tables = compaction.compact(one, Lake.at().targets(one), vacuum=vacuum)
            done += tables
            if not as_json:
                typer.echo("\n".join(map(str, tables)) or f"{one.name}: there is no table yet")
        if as_json:
            typer.echo(json.dumps([asdict(table) for table in done], indent=2))
