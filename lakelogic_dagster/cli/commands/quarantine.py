"""The commands that work on quarantined rows."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes

if TYPE_CHECKING:
    from lakelogic_dagster.operations.quarantine.api import Quarantine
    from lakelogic_dagster.operations.quarantine.selection import Filters

commands = typer.Typer()


def _filter(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Filters")


ContractFile = Annotated[Path, typer.Option(help="The contract. Its lake is $LAKELOGIC_LAKE, else ./lake.")]
RowIds = Annotated[list[str] | None, _filter("A _lakelogic_row_id. It can be repeated.", "--row-id")]
Rule = Annotated[str | None, _filter("A rule's name, or how a reason starts, as in 'Type Mismatch'.")]
Category = Annotated[str | None, _filter("A reason's category.")]
Source = Annotated[str | None, _filter("The file or table that they came from, or a glob.")]
RunId = Annotated[str | None, _filter("The run that quarantined them.")]
Partition = Annotated[str | None, _filter("Their time partition.")]
Before = Annotated[str | None, _filter("Quarantined before this date or time, in UTC.")]
State = Annotated[str, _filter("active, released, discarded or all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def _opened(context: typer.Context, engine: str | None = None) -> tuple["Quarantine", "Filters"]:
    from lakelogic_dagster.operations.quarantine.selection import Filters
    from lakelogic_dagster.processor import DataProcessor

    filters: Any = {name: context.params[name] for name in Filters.__annotations__}
    filters["row_ids"] = filters["row_ids"] or None
    return DataProcessor(context.params["contract"], engine).quarantine, filters


@commands.command("list")
def list_rows(
    context: typer.Context,
    contract: ContractFile,
    limit: Annotated[
        int | None, typer.Option(min=0, help="The rows to show. Default: 20, or all as JSON.")
    ] = None,
    as_json: AsJson = False,
    state: State = "active",
    row_ids: RowIds = None,
    rule: Rule = None,
    category: Category = None,
    source: Source = None,
    run_id: RunId = None,
    partition: Partition = None,
    before: Before = None,
) -> None:
    """Count the rows per reason, and show the first. Personal values are hidden."""
    from lakelogic_dagster.storage.quarantine.entries import reason_name

    with exit_codes():
        quarantine, filters = _opened(context)
        rows = quarantine.list(state=state, **filters)
    if as_json:
        typer.echo(json.dumps(rows[:limit], indent=2))
        return
    shown = rows[: 20 if limit is None else limit]
    reasons = Counter(reason_name(error) for row in rows for error in row["errors"])
    lines = [_rows(len(rows), state.removeprefix("all"))]
    lines += [f"  {count:>{len(f'{len(rows):,}')},}  {reason}" for reason, count in reasons.most_common()]
    lines += [line for row in shown for line in _described(row)]
    if more := len(rows) - len(shown):
        lines += ["", f"{more:,} more. Raise --limit, add a filter, or export them."]
    # A terminal would obey the control characters in a record.
    typer.echo("\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines))


def _described(row: dict[str, Any]) -> list[str]:
    origin = f"{row['source']}, record {row['row']:,}" if row["row"] else "made by a query"
    record = json.dumps(row["record"], ensure_ascii=False)
    outcome = [f"{row['state']}: {row['resolution']}"] if row["resolution"] else []
    details = [*row["errors"], record if len(record) <= 300 else f"{record[:300]}...", *outcome]
    return ["", f"{row['row_id']}  {origin}", *(f"  {line}" for line in details)]


def _rows(count: int, state: str = "") -> str:
    return " ".join(filter(None, [f"{count:,}", state, "row" if count == 1 else "rows"]))


@commands.command()
def export(
    context: typer.Context,
    contract: ContractFile,
    output: Annotated[Path, typer.Option(help="A .csv, .xlsx, .parquet or .jsonl file.")],
    state: State = "active",
    row_ids: RowIds = None,
    rule: Rule = None,
    category: Category = None,
    source: Source = None,
    run_id: RunId = None,
    partition: Partition = None,
    before: Before = None,
) -> None:
    """Save the records with their reasons. Edited, the file is what replay takes as --corrections."""
    with exit_codes():
        quarantine, filters = _opened(context)
        typer.echo(f"Saved {_rows(quarantine.export(output, state=state, **filters))} to {output}.")


@commands.command()
def replay(
    context: typer.Context,
    contract: ContractFile,
    corrections: Annotated[
        Path | None, typer.Option(help="New values by _lakelogic_row_id. Only those rows are replayed.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="The engine. Default: the contract's, else polars.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and write nothing.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Publish rows that may repeat a stored one; skip dataset rules.")
    ] = False,
    as_json: AsJson = False,
    row_ids: RowIds = None,
    rule: Rule = None,
    category: Category = None,
    source: Source = None,
    run_id: RunId = None,
    partition: Partition = None,
    before: Before = None,
) -> None:
    """Run active rows through the contract as it is now, and publish those that pass."""
    with exit_codes():
        quarantine, filters = _opened(context, engine)
        report = quarantine.replay(corrections, dry_run=dry_run, force=force, **filters)
    typer.echo(json.dumps(report.as_dict(), indent=2) if as_json else report.summary())


@commands.command()
def discard(
    context: typer.Context,
    contract: ContractFile,
    reason: Annotated[str, typer.Option(help="Why. It is stored with each row.")],
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Every active row, in place of filters.")
    ] = False,
    row_ids: RowIds = None,
    rule: Rule = None,
    category: Category = None,
    source: Source = None,
    run_id: RunId = None,
    partition: Partition = None,
    before: Before = None,
) -> None:
    """Give up on active rows. They are never published, even when their input is read again."""
    with exit_codes():
        quarantine, filters = _opened(context)
        typer.echo(f"Discarded {_rows(quarantine.discard(reason, all_rows=all_rows, **filters))}.")
