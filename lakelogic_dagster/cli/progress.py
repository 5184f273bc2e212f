"""A live line on standard error while a contract runs, if that is a terminal."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import PurePath

from lakelogic_dagster.runtime.run import Progress


@contextlib.contextmanager
def progress_display(dataset: str) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task(f"{dataset}: looking at the input", total=None)

        def show(rows: int, name: str) -> None:
            display.update(
                task, description=f"{dataset}: {rows:,} rows read ({PurePath(name).name})" if rows else name
            )

        yield show
