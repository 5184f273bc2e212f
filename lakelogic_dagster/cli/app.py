"""The command line, put together from its groups of commands."""

import typer

from lakelogic_dagster.cli.commands import (
    authoring,
    drafts,
    governance,
    init,
    operate,
    quarantine,
    run,
    tables,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def _lakelogic() -> None:
    """Validate data against YAML contracts, publish the good rows and quarantine the rest.

    Exit codes: 0 done, with or without quarantined rows; 1 a gate or a comparison failed;
    2 bad contract, input or usage.
    """


for group in (init, run, operate, tables, drafts, authoring, governance):
    app.add_typer(group.commands)
app.add_typer(
    quarantine.commands, name="quarantine", help="List, export, replay and discard quarantined rows."
)
