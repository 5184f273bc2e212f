"""What the executors run: the readers and the Parquet writer that every engine uses, over Arrow batches."""

import contextlib
import json
import operator
import pickle
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import table_as, to_arrow
from lakelogic_dagster.datatypes import DataType, Kind, Schema
from lakelogic_dagster.engines.gathering import Gathering
from lakelogic_dagster.engines.local import QUICK_PARQUET, as_stored, in_slices, read_files
from lakelogic_dagster.engines.protocol import Portion
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.sql.ir.relations import Relation

Batches: TypeAlias = Iterable[pa.RecordBatch]
Task: TypeAlias = Callable[[Batches], Iterator[pa.RecordBatch]]

# After each portion's rows comes one row with only these. It is part of the task's output, so a task that
# is run again replaces its count along with its rows.
READ_SUMMARY: Schema = {"portion": dt.INT64, "portion_records": dt.INT64, "portion_error": dt.TEXT}
# The last row of a task that writes. The files of an attempt that failed are never named.
WRITTEN: Schema = {"files": dt.list_of(dt.TEXT), "file_error": dt.TEXT}
# With the number of its rows, and then of those that have each flag.
FUSED_SUMMARY: Schema = WRITTEN | {"task_counts": dt.list_of(dt.INT64)}

CALL_RESULT: Schema = {"call": dt.INT64, "result": dt.BINARY}
BATCH_ROWS = 50_000
_GROUP_BYTES = 64 << 20
_GROUPS_PER_FILE = 4
# `monotonically_increasing_id` has the row's number in these low bits, under the partition's.
_ROW_BITS = 33


def spark_schema(schema: Schema) -> pa.Schema:
    """The Arrow types that Spark takes."""
    return pa.schema([(name, _spark_type(datatype)) for name, datatype in schema.items()])


def _spark_type(datatype: DataType) -> pa.DataType:
    if datatype.kind in (Kind.LIST, Kind.MAP):
        return pa.list_(pa.field("element", _spark_type(datatype.element)))
    if datatype.kind is Kind.STRUCT:
        return pa.struct(spark_schema(dict(datatype.members)))
    return to_arrow(datatype, "UTC")


def _for_spark(table: pa.Table, schema: pa.Schema) -> Batches:
    """Columns that the table lacks are null."""
    held = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        held[field.name].cast(field.type) if field.name in held else pa.nulls(table.num_rows, field.type)
        for field in schema
    ]
    batches: Batches = pa.Table.from_arrays(columns, schema=schema).to_batches(BATCH_ROWS)
    return batches


def _numbers(batches: Batches) -> Iterator[int]:
    return (number for batch in batches for number in batch.column(0).to_pylist())


def read_portions(
    portions: Sequence[Portion], shares: Sequence[range], columns: Schema, tasks: Batches
) -> Iterator[pa.RecordBatch]:
    schema = spark_schema(columns | READ_SUMMARY)
    for position in (position for task in _numbers(tasks) for position in shares[task]):
        portion, problem = portions[position], None
        try:
            for table in portion.tables():
                yield from _for_spark(table, schema)
        except SourceError as error:
            problem = str(error)
        summary = pa.table([[position], [portion.records], [problem]], names=list(READ_SUMMARY))
        yield from _for_spark(summary, schema)


def call_each(calls: Sequence[Callable[[], object]], step: int, tasks: Batches) -> Iterator[pa.RecordBatch]:
    """A task takes every `step`th call."""
    for at in (at for task in _numbers(tasks) for at in range(task, len(calls), step)):
        result = pa.table([[at], [pickle.dumps(calls[at]())]], names=list(CALL_RESULT))
        yield from _for_spark(result, spark_schema(CALL_RESULT))


class _UnreadableError(Exception):
    """Only its text reaches the driver, within Spark's report of the task."""


def read_counted(
    portions: Sequence[Portion], shares: Sequence[range], columns: Schema, tasks: Batches
) -> Iterator[pa.RecordBatch]:
    """Portions whose records were counted ahead need no receipts, so any query can go on from their rows."""
    schema = spark_schema(columns)
    try:
        for position in (position for task in _numbers(tasks) for position in shares[task]):
            for table in portions[position].tables():
                yield from _for_spark(table, schema)
    except SourceError as error:
        raise _UnreadableError(json.dumps(str(error))) from None


def source_error_in(report: str) -> SourceError | None:
    found = re.search(rf'{_UnreadableError.__name__}: ("(?:[^"\\]|\\.)*")', report)
    return SourceError(json.loads(found[1])) if found else None


def number_rows(
    numbered: Callable[[pa.RecordBatch, int], Iterator[pa.Table]],
    rows_before: dict[int, int],
    columns: Schema,
    batches: Batches,
) -> Iterator[pa.RecordBatch]:
    """The first column is `monotonically_increasing_id`, and `rows_before` is by partition."""
    schema = spark_schema(columns)
    for batch in batches:
        if batch.num_rows:
            partition, row = divmod(batch.column(0)[0].as_py(), 1 << _ROW_BITS)
            for table in numbered(batch.remove_column(0), rows_before[partition] + row):
                yield from _for_spark(table, schema)


def load_files(files: Sequence[Path], schema: Schema, tasks: Batches) -> Iterator[pa.RecordBatch]:
    for position in _numbers(tasks):
        yield from _for_spark(read_files([files[position]], schema), spark_schema(schema))


def run_query(relation: Relation, batches: Batches) -> Iterator[pa.RecordBatch]:
    """In DuckDB, which unlike Polars can be kept to the task's one core without a change to the process."""
    from lakelogic_dagster.engines.duckdb.engine import DuckDBEngine, connect

    (scan,) = relation.scans
    given = pa.schema([(column.name, to_arrow(column.type)) for column in scan.columns])
    made = spark_schema({column.name: column.type for column in relation.columns})
    with connect(threads=1) as connection:
        engine = DuckDBEngine(connection)
        for batch in batches:
            for rows in in_slices(table_as(pa.table(batch.select(given.names)), given), relation):
                yield from _for_spark(engine.run(relation, rows), made)


def write_files(schema: Schema, folder: Path, first: Task, batches: Batches) -> Iterator[pa.RecordBatch]:
    with _Files(schema, folder) as files:
        for batch in first(batches):
            files.add(batch)
    yield from _for_spark(files.summary(), spark_schema(WRITTEN))


def write_fused(
    schema: Schema, kept: Schema, flags: Sequence[str], folder: Path, batches: Batches
) -> Iterator[pa.RecordBatch]:
    """A row has a parcel, whether it is to be written, and the columns to write.

    The parcel is null, or a list of one struct: again whether it is written, what is kept, and the flags.
    """
    counts, given = [0] * (1 + len(flags)), spark_schema(kept | FUSED_SUMMARY)
    with _Files(schema, folder) as files:
        for batch in batches:
            files.add(batch.select(range(2, batch.num_columns)).filter(batch.column(1)))
            notable = pa.RecordBatch.from_struct_array(batch.column(0).flatten())
            found = [batch.num_rows, *(notable.column(flag).true_count for flag in flags)]
            counts = list(map(operator.add, counts, found))
            is_kept = pc.invert(pc.and_kleene(notable.column(0), notable.column(0).is_valid()))
            if is_kept.true_count:
                yield from _for_spark(pa.Table.from_batches([notable.filter(is_kept)]), given)
    yield from _for_spark(
        files.summary().append_column("task_counts", _one_list(pa.array(counts, pa.int64()))), given
    )


def _one_list(values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array([0, len(values)], pa.int64()), values)


class _Files(contextlib.AbstractContextManager["_Files"]):
    """A task's Parquet files. A failure to write them is told in the receipt."""

    def __init__(self, schema: Schema, folder: Path) -> None:
        self._schema, self._folder = schema, folder
        self._names: list[str] = []
        self._problem: str | None = None
        self._waiting, self._groups = Gathering(most_bytes=_GROUP_BYTES), 0
        self._open = contextlib.ExitStack()

    def add(self, batch: pa.RecordBatch) -> None:
        self._waiting.add(pa.Table.from_batches([batch]))
        if self._waiting.is_full:
            self._flush()

    def _flush(self) -> None:
        group = as_stored(self._waiting.take(), self._schema)
        if not group.num_rows or self._problem:
            return
        with self._noting_failure():
            if self._groups % _GROUPS_PER_FILE == 0:
                self._open.close()
                self._names.append(f"{uuid.uuid4().hex}.parquet")
                file = self._open.enter_context((self._folder / self._names[-1]).open("wb"))
                self._writer = self._open.enter_context(pq.ParquetWriter(file, group.schema, **QUICK_PARQUET))
            self._writer.write_table(group)
            self._groups += 1

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._problem = self._problem or error.strerror or str(error)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._noting_failure(), self._open:
            if not failure:
                self._flush()

    def summary(self) -> pa.Table:
        problem = pa.array([self._problem], pa.large_string()) if self._problem else pa.nulls(1)
        return pa.Table.from_arrays(
            [_one_list(pa.array(self._names, pa.large_string())), problem], list(WRITTEN)
        )
