"""The command line, in this process."""

from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app


def lakelogic(*words, exit_code=0):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    return done.output
