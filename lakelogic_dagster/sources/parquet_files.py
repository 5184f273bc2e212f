"""Reading Parquet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.flattening import Flattening
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Chunk, Survey
from lakelogic_dagster.sources.parquet_decoding import open_parquet, source_batches
from lakelogic_dagster.sources.parquet_statistics import decoded_sizes
from lakelogic_dagster.sources.raw_files import RawFile


@dataclass(frozen=True, kw_only=True)
class _ParquetSurvey(Survey):
    flattening: Flattening
    # Where only some are to be read.
    row_groups: tuple[int, ...] | None = None


def survey(file: RawFile, guide: Guide, start: bytes, kind: str) -> Survey:
    with file.open() as stream:
        schema = open_parquet(stream).schema_arrow
    flattening = Flattening.of(guide)
    columns = flattening.columns([(field.name, from_arrow(field.type)) for field in schema])
    flattening.check(columns, file)
    return _ParquetSurvey(columns, flattening=flattening)


def read(file: RawFile, survey: Survey, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(survey, _ParquetSurvey)
    with file.open() as stream:
        for batch in source_batches(stream, file.decoder, survey.row_groups):
            named = zip(batch.schema.names, batch.columns, strict=True)
            yield Chunk(batch.num_rows, [column for _, column in survey.flattening.arrays(named)])


def divided(file: RawFile, survey: Survey) -> Iterator[tuple[Survey, int, int]]:
    """For each row group: a survey by which only it is read, its bytes when unpacked, and its rows."""
    assert isinstance(survey, _ParquetSurvey)
    with file.open() as stream:
        opened = open_parquet(stream)
        sizes = decoded_sizes(stream, opened)
    for number, size in enumerate(sizes):
        yield replace(survey, row_groups=(number,)), size, opened.metadata.row_group(number).num_rows


def records_within(file: RawFile, survey: Survey, earlier: RawFile) -> int | None:
    return None


def detected_options(survey: Survey) -> dict[str, object]:
    return {}
