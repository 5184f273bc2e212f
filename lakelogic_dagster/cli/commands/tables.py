"""The commands that read and look after tables."""

from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes

commands = typer.Typer()


@commands.command()
def sql(
    contract: Annotated[
        Path,
        typer.Option(help="A folder of contracts, or one of them. The lake is $LAKELOGIC_LAKE, else ./lake."),
    ],
    query: Annotated[str | None, typer.Argument(help="A SELECT. Without one, the tables are listed.")] = None,
    output: Annotated[
        Path | None, typer.Option(help="Save all rows as a .csv, .parquet, .jsonl or .json file.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many rows to show. JSON and files have all.")] = 50,
    show_personal: Annotated[
        bool, typer.Option("--show-personal", help="Do not hide what is made from personal columns.")
    ] = False,
    engine: Annotated[str | None, typer.Option(help="The engine. Default: duckdb.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Query the project's tables and quarantines by their names. Writes nothing to the lake."""
    from lakelogic_dagster.cli.output import query as shown
    from lakelogic_dagster.cli.output import rows as files
    from lakelogic_dagster.names import counted
    from lakelogic_dagster.operations.open_project import OpenProject
    from lakelogic_dagster.operations.query import QueryResult, project_tables, query_project

    with exit_codes():
        project = OpenProject.of(contract, {})
        if output:
            ledgers = map(project.ledger, project.project.contracts.values())
            files.check([output], {one.name for ledger in ledgers for one in ledger.entries.values()})
        if query is None:
            result = QueryResult(shown.tables(project_tables(project)), ())
        else:
            result = query_project(project, query, show_personal=show_personal, engine=engine)
        if output:
            files.save(result.rows, output)
    if as_json:
        typer.echo(shown.as_json_text(result.rows))
    elif output:
        typer.echo(f"Saved {counted(len(result.rows), 'row')} to {output}.")
    else:
        typer.echo("\n".join(shown.table(result.rows, limit, is_whole=query is None)))
    if result.hidden:
        typer.echo(
            f"Hidden as personal: {', '.join(result.hidden)}. Add --show-personal to see them.", err=True
        )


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
