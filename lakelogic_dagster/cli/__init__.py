"""The command line. A command imports what it needs when it runs, so `--help` is quick."""

from lakelogic_dagster.cli.app import app as main

__all__ = ["main"]
