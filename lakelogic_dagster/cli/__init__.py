"""The command line. A command imports what it needs when it runs, so `--help` is quick."""

import sys

from lakelogic_dagster.cli.process import OwnProcess


def main() -> None:
    with OwnProcess() as process:
        # Typer builds every command that it is given before it runs one.
        if sys.argv[1:2] == ["run"]:
            from lakelogic_dagster.cli.commands.run import commands
        else:
            from lakelogic_dagster.cli.app import app as commands
        commands(obj=process)
