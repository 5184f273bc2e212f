"""Writing a frame's rows as Parquet files, in tasks that may be run more than once."""

import contextlib
import errno
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, Row

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.local import next_file
from lakelogic_dagster.engines.protocol import FusedColumns, FusedResult
from lakelogic_dagster.engines.spark import reading, tasks
from lakelogic_dagster.engines.spark.sql.literals import balanced
from lakelogic_dagster.engines.spark.workspace import Workspace


def write(frame: DataFrame, schema: Schema, folder: Path, first: tasks.Task = iter) -> None:
    """`first` makes the rows to write from the frame's."""
    with _attempts(folder) as attempts:
        task = functools.partial(tasks.write_files, schema, attempts, first)
        _take(reading.on_executors(frame, task, tasks.WRITTEN).collect(), attempts, folder)


def write_fused(
    frame: DataFrame, columns: FusedColumns, schema: Schema, folder: Path, space: Workspace
) -> FusedResult:
    """The rest is a frame that is held."""
    kept = {column.name: column.type for column in columns.kept}
    flags, is_written = [column.name for column in columns.flags], columns.is_written.name
    is_notable = balanced("OR", [f"{is_written} IS NOT TRUE", *flags])
    members = ", ".join(dict.fromkeys([is_written, *kept, *flags]))
    # A null list costs Arrow's writer one step, where a null struct costs one for each member.
    parcel = f"IF({is_notable}, array(struct({members})), NULL) AS parcel"
    sent = frame.selectExpr(parcel, is_written, *(column.name for column in columns.written))
    with _attempts(folder) as attempts:
        task = functools.partial(tasks.write_fused, schema, kept, flags, attempts)
        held = space.held(reading.on_executors(sent, task, kept | tasks.FUSED_SUMMARY))
        summaries = held.where("task_counts IS NOT NULL").select(*tasks.FUSED_SUMMARY).collect()
        _take(summaries, attempts, folder)
    rows, *flagged = map(
        sum, zip([0] * (1 + len(flags)), *(one.task_counts for one in summaries), strict=True)
    )
    return FusedResult(rows, flagged, held.where("task_counts IS NULL").drop(*tasks.FUSED_SUMMARY))


@contextlib.contextmanager
def _attempts(folder: Path) -> Iterator[Path]:
    """An attempt that fails leaves its files here. Only those that a finished task names are taken."""
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix="attempts-") as name:
        attempts = Path(name).absolute()
        attempts.chmod(folder.stat().st_mode)
        yield attempts


def _take(summaries: Sequence[Row], attempts: Path, folder: Path) -> None:
    for files, problem, *_ in summaries:
        if problem or not all((attempts / file).exists() for file in files):
            raise OSError(
                errno.EIO,
                f"{problem or 'a file is missing'} on a Spark executor, "
                "which must see this folder under the same path",
            )
        for file in files:
            (attempts / file).rename(next_file(folder))
