"""The commands that operate a lake: `loads`, `undo`, `plan`, `apply`, `why` and `erase`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes
from lakelogic_dagster.errors import LakeLogicError

if TYPE_CHECKING:
    from lakelogic_dagster.operations.open_project import OpenProject

commands = typer.Typer()

Contracts = Annotated[
    Path, typer.Option(help="A contract, or a folder of them. The lake is $LAKELOGIC_LAKE, else ./lake.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and write nothing.")]
Engine = Annotated[str | None, typer.Option(help="The engine. Default: each contract's, else polars.")]
Reason = Annotated[str, typer.Option(help="Why. It is recorded, with who and when.")]


@contextlib.contextmanager
def _opened(contracts: Path, engine: str | None = None) -> Iterator["OpenProject"]:
    from dataclasses import replace

    from lakelogic_dagster.cli.progress import progress_display
    from lakelogic_dagster.operations.open_project import OpenProject

    with exit_codes(), progress_display(contracts.stem) as progress:
        yield replace(OpenProject.of(contracts, {"engine": engine}), progress=progress)


def _field_and_value(written: str) -> tuple[str, str]:
    name, is_split, value = written.partition("=")
    if not (name.strip() and is_split):
        # What was typed may be the value alone, so it is not repeated.
        raise LakeLogicError("write the field and its value as FIELD=VALUE, as in order_id=4711.")
    return name.strip(), value


@commands.command()
def loads(
    contract: Contracts,
    limit: Annotated[
        int, typer.Option(min=1, help="How many of each table's latest to show. JSON has all.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """List what was loaded, and what was undone, applied or erased. Reads no data."""
    from lakelogic_dagster.cli.output import operations as shown
    from lakelogic_dagster.operations.loads import list_loads

    with _opened(contract) as project:
        found = list_loads(project)
    shown.echo(found, as_json, shown.loads(found, limit, contract))


@commands.command()
def undo(
    contract: Contracts,
    reason: Reason,
    source: Annotated[str | None, typer.Option(help="A file's name, or the end of its path.")] = None,
    run: Annotated[str | None, typer.Option(help="A run's id, or its start: all that it loaded.")] = None,
    delivery: Annotated[int | None, typer.Option(help="A delivery's number, from `lakelogic loads`.")] = None,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Take an undo back, so that the next run loads it again.")
    ] = False,
    dry_run: DryRun = False,
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Take a delivery out of a table and its quarantine. It stays out until its content changes."""
    from lakelogic_dagster.cli.output import operations as shown
    from lakelogic_dagster.operations.undo import undo_load

    with _opened(contract, engine) as project:
        done = undo_load(
            project,
            reason=reason,
            source=source,
            run_id=run,
            delivery=delivery,
            cancel=cancel,
            dry_run=dry_run,
        )
    shown.echo(done, as_json, shown.undo(done, contract))


@commands.command()
def plan(
    contract: Contracts,
    output_format: Annotated[
        Literal["text", "markdown"], typer.Option("--format", help="markdown is for a pull request.")
    ] = "text",
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Say what the contracts as they are now would change in the stored tables. Exit 1 if anything."""
    from lakelogic_dagster.cli.output import changes, operations
    from lakelogic_dagster.operations.apply.changes import plan_changes

    with _opened(contract, engine) as project:
        found = plan_changes(project)
    operations.echo(
        found,
        as_json,
        changes.as_markdown(found) if output_format == "markdown" else changes.as_text(found, contract),
    )
    raise typer.Exit(int(found.differs))


@commands.command()
def apply(
    contract: Contracts,
    reason: Reason = "",
    dry_run: DryRun = False,
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Bring stored rows in line with edited contracts, upstream first. Exit 1 if some cannot be."""
    from lakelogic_dagster.cli.output import changes, operations
    from lakelogic_dagster.operations.apply.changes import apply_changes

    with _opened(contract, engine) as project:
        done = apply_changes(project, reason=reason, dry_run=dry_run)
    operations.echo(done, as_json, changes.as_text(done, contract))
    raise typer.Exit(int(done.is_blocked))


@commands.command()
def why(
    row: Annotated[str, typer.Argument(metavar="FIELD=VALUE", help="The field may be written TABLE.FIELD.")],
    contract: Contracts,
    all_files: Annotated[
        bool, typer.Option("--all-files", help="Read every landing file, however large they are.")
    ] = False,
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Follow some rows through the project: where they came from, and what each table did with them."""
    from lakelogic_dagster.cli.output import operations as shown
    from lakelogic_dagster.operations.why.why import why as follow

    with _opened(contract, engine) as project:
        found = follow(project, *_field_and_value(row), all_files=all_files)
    shown.echo(found, as_json, shown.why(found))


# The usual error for a further argument would repeat it, and it may be the value.
@commands.command(context_settings={"allow_extra_args": True})
def erase(
    context: typer.Context,
    person: Annotated[
        str,
        typer.Argument(
            metavar="FIELD=VALUE", help="With --values, only the FIELD. It may be written TABLE.FIELD."
        ),
    ],
    contract: Contracts,
    reason: Reason,
    values: Annotated[str | None, typer.Option(help="A file with one value on each line.")] = None,
    dry_run: DryRun = False,
    engine: Engine = None,
    as_json: AsJson = False,
) -> None:
    """Remove a person from every table, quarantine and old version, for good. Exit 1 if anything remains."""
    from lakelogic_dagster.cli.output import operations as shown
    from lakelogic_dagster.operations.erase import erase as erasing

    with _opened(contract, engine) as project:
        if context.args:
            raise LakeLogicError("write FIELD=VALUE as one argument, in quotes if the value has spaces.")
        name, value = (person, "") if values and "=" not in person else _field_and_value(person)
        given = [value, *(erasing.values_in_file(values, project.lake) if values else ())]
        done = erasing.erase(project, name, given, reason=reason, dry_run=dry_run)
    shown.echo(done, as_json, shown.erase(done))
    raise typer.Exit(int(bool(done.remains)))
