"""The commands that validate data, and their options."""

from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes

_SOURCE_HELP = "A file, folder, glob or table:NAME to read instead of the contract's."

commands = typer.Typer()


@commands.command()
def run(
    contract: Annotated[
        Path, typer.Option(help="A contract, or a folder of them to run in dependency order.")
    ],
    source: Annotated[str | None, typer.Option(help=_SOURCE_HELP)] = None,
    engine: Annotated[
        str | None, typer.Option(help="The engine. Default: the contract's, else polars.")
    ] = None,
    output_good: Annotated[
        Path | None, typer.Option(help="Save the good rows as .csv, .parquet, .jsonl or .json.")
    ] = None,
    output_bad: Annotated[Path | None, typer.Option(help="Save the quarantined rows, likewise.")] = None,
    materialize: Annotated[
        bool, typer.Option("--materialize", help="Publish to the lake: $LAKELOGIC_LAKE, else ./lake.")
    ] = False,
    partition: Annotated[
        str | None, typer.Option(help="A time partition, as in 2024-03-04, or a range: FIRST..LAST.")
    ] = None,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", help="Rebuild the table, or the partition, from all inputs.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what --materialize would do, and write nothing.")
    ] = False,
    sample: Annotated[int | None, typer.Option(min=1, help="Validate only the first N rows.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the report, as JSON.")] = False,
) -> None:
    """Validate a contract's source, and report on every row."""
    from lakelogic_dagster.cli.run_contracts import RunOptions, run_contracts
    from lakelogic_dagster.runtime.request import RunRequest

    with exit_codes():
        request = RunRequest(materialize, full_refresh=full_refresh, dry_run=dry_run, sample=sample)
        options = RunOptions(source, engine, output_good, output_bad, as_json, partition, request)
        run_contracts(contract, options)


@commands.command()
def compare(
    contract: Annotated[Path, typer.Option(help="The contract.")],
    engines: Annotated[str, typer.Option(help="Two or more engines, as in polars,spark.")],
    source: Annotated[str | None, typer.Option(help=_SOURCE_HELP)] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the comparison as JSON.")] = False,
) -> None:
    """Show whether engines give the same rows, values and reasons on your data. Writes nothing."""
    from lakelogic_dagster.cli.compare import compare_engines

    with exit_codes():
        compare_engines(contract, source, engines, as_json=as_json)
