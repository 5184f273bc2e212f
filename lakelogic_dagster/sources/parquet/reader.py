"""Reading Parquet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.parquet.decoding import open_parquet, source_batches
from lakelogic_dagster.sources.parquet.statistics import decoded_sizes
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records.flattening import Flattening
from lakelogic_dagster.sources.records.raw_files import RawFile


@dataclass(frozen=True, kw_only=True)
class _ParquetSchema(InputSchema):
    flattening: Flattening
    # Where only some are to be read.
    row_groups: tuple[int, ...] | None = None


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
        for batch in source_batches(stream, file.decoder, input_schema.row_groups):
            named = zip(batch.schema.names, batch.columns, strict=True)
            yield Chunk(batch.num_rows, [column for _, column in input_schema.flattening.arrays(named)])


def divided(file: RawFile, input_schema: InputSchema) -> Iterator[tuple[InputSchema, int, int]]:
    """For each row group: a survey by which only it is read, its bytes when unpacked, and its rows."""
    assert isinstance(input_schema, _ParquetSchema)
    with file.open() as stream:
        opened = open_parquet(stream)
        sizes = decoded_sizes(stream, opened)
    for number, size in enumerate(sizes):
        yield replace(input_schema, row_groups=(number,)), size, opened.metadata.row_group(number).num_rows
