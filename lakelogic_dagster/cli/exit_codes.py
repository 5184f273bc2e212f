"""From our errors to a message and an exit code."""

import contextlib
from collections.abc import Iterator

import typer

from lakelogic_dagster.errors import GateError, LakeLogicError


@contextlib.contextmanager
def exit_codes() -> Iterator[None]:
    try:
        yield
    except LakeLogicError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1 if isinstance(error, GateError) else 2) from None
