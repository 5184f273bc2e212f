"""What the executors run: the readers and the Parquet writer that every engine uses, over Arrow batches."""

import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import stored_schema, to_arrow
from lakelogic_dagster.datatypes import DataType, Kind, Schema
from lakelogic_dagster.engines.local import QUICK_PARQUET, as_stored, read_files
from lakelogic_dagster.engines.protocol import PIECE_ROWS, Portion
from lakelogic_dagster.errors import SourceError

Batches: TypeAlias = Iterable[pa.RecordBatch]

# After each portion's rows comes one row with only these. It is part of the task's output, so a task that
# is run again replaces its count along with its rows.
RECEIPT: Schema = {"portion": dt.INT64, "portion_records": dt.INT64, "portion_error": dt.TEXT}
WRITTEN: Schema = {"file": dt.TEXT, "file_error": dt.TEXT}

_BATCH_ROWS = 20_000
_GROUP_BYTES = 64 << 20
_GROUPS_PER_FILE = 4
# `monotonically_increasing_id` has the row's number in these low bits, under the partition's.
_ROW_BITS = 33


def spark_schema(schema: Schema) -> pa.Schema:
    """The Arrow types that Spark takes."""
    return pa.schema([(name, _spark_type(datatype)) for name, datatype in schema.items()])


def _spark_type(datatype: DataType) -> pa.DataType:
    if datatype.kind is Kind.LIST:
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
    batches: Batches = pa.Table.from_arrays(columns, schema=schema).to_batches(_BATCH_ROWS)
    return batches


def _numbers(batches: Batches) -> Iterator[int]:
    return (number for batch in batches for number in batch.column(0).to_pylist())


def read_portions(
    portions: Sequence[Portion], shares: Sequence[range], columns: Schema, tasks: Batches
) -> Iterator[pa.RecordBatch]:
    schema = spark_schema(columns | RECEIPT)
    for position in (position for task in _numbers(tasks) for position in shares[task]):
        portion, problem = portions[position], None
        try:
            for table in portion.tables():
                yield from _for_spark(table, schema)
        except SourceError as error:
            problem = str(error)
        receipt = pa.table([[position], [portion.records], [problem]], names=list(RECEIPT))
        yield from _for_spark(receipt, schema)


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


def write_files(schema: Schema, folder: Path, batches: Batches) -> Iterator[pa.RecordBatch]:
    """Gives the names of the files. Those of an attempt that failed are never given."""
    names: list[str] = []
    groups, problem = _row_groups(batches, schema), None
    try:
        for first in groups:
            names.append(f"{uuid.uuid4().hex}.parquet")
            with (
                (folder / names[-1]).open("wb") as file,
                pq.ParquetWriter(file, stored_schema(schema), **QUICK_PARQUET) as writer,
            ):
                writer.write_table(first)
                for _, group in zip(range(_GROUPS_PER_FILE - 1), groups, strict=False):
                    writer.write_table(group)
    except OSError as error:
        problem = error.strerror or str(error)
    written = pa.table([names, [problem] * len(names)], names=list(WRITTEN))
    yield from _for_spark(written, spark_schema(WRITTEN))


def _row_groups(batches: Batches, schema: Schema) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    rows = size = 0
    for batch in batches:
        waiting.append(pa.table(batch))
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= PIECE_ROWS or size >= _GROUP_BYTES:
            yield as_stored(waiting, schema)
            waiting, rows, size = [], 0, 0
    if rows:
        yield as_stored(waiting, schema)
