"""Reading Parquet."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.parquet.decoding import open_parquet, source_batches
from lakelogic_dagster.sources.parquet.statistics import decoded_sizes
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records.flattening import Flattening
from lakelogic_dagster.sources.records.raw_files import RawFile

# A part is decoded from the start of its row group, so only a file of few row groups has them cut.
_PART_BYTES, _FEW_PARTS = 32 << 20, 8


@dataclass(frozen=True, kw_only=True)
class _ParquetSchema(InputSchema):
    flattening: Flattening
    # Where only a part is to be read: a row group, and which of its rows.
    only: tuple[int, range] | None = None


def inspect(file: RawFile, read_options: ReadOptions, start: bytes, kind: str) -> InputSchema:
    with file.open() as stream:
        schema = open_parquet(stream).schema_arrow
    flattening = Flattening.of(read_options)
    columns = flattening.columns([(field.name, from_arrow(field.type)) for field in schema])
    flattening.check(columns, file)
    return _ParquetSchema(columns, flattening=flattening)


def read(file: RawFile, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(input_schema, _ParquetSchema)
    with file.open() as stream:
        only = input_schema.only
        for batch in _of_part(stream, *only) if only else source_batches(stream, file.decoder):
            named = zip(batch.schema.names, batch.columns, strict=True)
            yield Chunk(batch.num_rows, [column for _, column in input_schema.flattening.arrays(named)])


def _of_part(stream: pa.NativeFile, group: int, rows: range) -> Iterator[pa.RecordBatch]:
    seen = 0
    for batch in source_batches(stream, None, [group]):
        if len(wanted := batch[max(rows.start - seen, 0) : rows.stop - seen]):
            yield wanted
        if (seen := seen + len(batch)) >= rows.stop:
            return


def divided(file: RawFile, input_schema: InputSchema) -> Iterator[tuple[InputSchema, int, int]]:
    """For each row group or part of one: a schema by which only it is read, its bytes and its rows."""
    assert isinstance(input_schema, _ParquetSchema)
    with file.open() as stream:
        opened = open_parquet(stream)
        sizes = decoded_sizes(stream, opened, range(opened.num_row_groups))
    for number, size in sizes.items():
        count = max(min(math.ceil(size / _PART_BYTES), _FEW_PARTS // len(sizes)), 1)
        edges = [opened.metadata.row_group(number).num_rows * at // count for at in range(count + 1)]
        for rows in map(range, edges, edges[1:]):
            yield replace(input_schema, only=(number, rows)), size // count, len(rows)
