"""Writing a frame's rows as Parquet files, in tasks that may be run more than once."""

import contextlib
import errno
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyspark.sql import DataFrame, Row

from lakelogic_dagster.datatypes import Schema, list_of
from lakelogic_dagster.engines.local import next_file
from lakelogic_dagster.engines.protocol import FusedColumns, FusedResult
from lakelogic_dagster.engines.spark import reading, tasks
from lakelogic_dagster.engines.spark.sql.dialect import PARCEL
from lakelogic_dagster.engines.spark.workspace import Workspace
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column
from lakelogic_dagster.sql.ir.relations import Project, Relation


def write(frame: DataFrame, schema: Schema, folder: Path, first: tasks.Task = iter) -> None:
    """`first` makes the rows to write from the frame's."""
    with _attempts(folder) as attempts:
        task = functools.partial(tasks.write_files, schema, attempts, first)
        _take(reading.on_executors(frame, task, tasks.WRITTEN).collect(), attempts, folder)


def fused_query(rows: Relation, columns: FusedColumns) -> Relation:
    """In the form that `tasks.write_fused` takes."""
    members = {"is_written": columns.is_written, **{column.name: column for column in columns.kept}}
    members |= zip(_flag_names(columns), columns.flags, strict=True)
    is_notable = ops.any_of(ops.not_(ops.is_true(columns.is_written)), *columns.flags)
    parcel = ops.call(PARCEL, list_of(ops.make_struct(members).type), is_notable, *members.values())
    outputs = {PARCEL: parcel, "is_written": columns.is_written}
    outputs |= {f"written{at}": value for at, value in enumerate(columns.written)}
    return Project(rows, tuple((Column(value.type, name), value) for name, value in outputs.items()))


def _flag_names(columns: FusedColumns) -> list[str]:
    return [one.name if isinstance(one, Column) else f"flag{at}" for at, one in enumerate(columns.flags)]


def write_fused(
    frame: DataFrame, columns: FusedColumns, schema: Schema, folder: Path, space: Workspace
) -> FusedResult:
    """The rest is a frame that is held."""
    kept, flags = {column.name: column.type for column in columns.kept}, _flag_names(columns)
    with _attempts(folder) as attempts:
        task = functools.partial(tasks.write_fused, schema, kept, flags, attempts)
        held = space.held(reading.on_executors(frame, task, kept | tasks.FUSED_SUMMARY))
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
