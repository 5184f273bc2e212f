"""The commands that compare and present contracts."""

from pathlib import Path
from typing import Annotated

import typer

from lakelogic_dagster.cli.exit_codes import exit_codes

_SITE = Path("site")

commands = typer.Typer()


@commands.command()
def diff(
    old: Annotated[str, typer.Argument(help="A contract, a folder, a git revision or REVISION:path.")],
    new: Annotated[
        str | None, typer.Argument(help="Likewise. Default: ./contracts, else this folder.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="Run both versions on this data, and show which verdicts change.")
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="The engine for --source. Default: the contract's, else polars.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the changes as JSON.")] = False,
    as_markdown: Annotated[bool, typer.Option("--markdown", help="Print them for a pull request.")] = False,
) -> None:
    """List what changed between two versions, and exit 1 if `version` did not rise enough."""
    from lakelogic_dagster.cli.diff import diff_contracts
    from lakelogic_dagster.governance.diff.loading import usual_folder

    with exit_codes():
        newer = str(usual_folder()) if new is None else new
        diff_contracts(old, newer, source=source, engine=engine, as_json=as_json, as_markdown=as_markdown)


@commands.command()
def docs(
    contracts: Annotated[Path, typer.Argument(help="A folder of contracts, or one contract.")],
    output: Annotated[Path, typer.Option(help="The folder for the site.")] = _SITE,
    lake: Annotated[str | None, typer.Option(help="Add charts of this lake's recent runs.")] = None,
    since: Annotated[
        str | None, typer.Option(help="Add what changed since this git revision, or this older copy.")
    ] = None,
) -> None:
    """Write a static site on which contracts can be reviewed. It works from disk, with no network."""
    from lakelogic_dagster.governance.pages.site import build_site

    with exit_codes():
        count = build_site(contracts, output, lake=lake, since=since)
    typer.echo(f"{count:,} {'contract' if count == 1 else 'contracts'}: open {output / 'index.html'}")
