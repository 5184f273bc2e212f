"""Counting and rewriting the Parquet files of a table."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from lakelogic_dagster.arrow_types import schema_of, stored_schema
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.gathering import gathered
from lakelogic_dagster.locations import Location
from lakelogic_dagster.sources.parquet.decoding import batches_of, open_parquet
from lakelogic_dagster.sources.parquet.statistics import value_ranges
from lakelogic_dagster.sources.values.arrow_columns import conformed

_GROUP_ROWS, _GROUP_BYTES = 120_000, 32 << 20


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def count_rows(files: Iterable[Path]) -> int:
    """From the files' own footers, whatever their writer believed."""
    return sum(pq.read_metadata(str(file)).num_rows for file in files)


def count_values(files: Iterable[Path], column: str) -> Counter[object] | None:
    """None if a file lacks the column."""
    found = Counter[object]()
    for file in files:
        with open_parquet(str(file)) as source:
            if column not in source.schema_arrow.names:
                return None
            for batch in source.iter_batches(1 << 20, columns=[column]):
                found.update({one["values"]: one["counts"] for one in batch[0].value_counts().to_pylist()})
    return found


def schema_at(file: Location) -> Schema:
    with file.open() as stream, open_parquet(stream) as source:
        return schema_of(source.schema_arrow)


def fits(file: Path, schema: Schema) -> bool:
    """Whether readers of a table with this schema can read the file. It may lack columns."""
    return all(
        schema.get(name) == datatype for name, datatype in schema_of(pq.read_schema(str(file))).items()
    )


def distinct_texts(file: Location, column: str) -> set[str | None]:
    """Where a row group has only one, the footer tells."""
    found: set[str | None] = set()
    with file.open() as stream, open_parquet(stream) as source:
        if column not in source.schema_arrow.names:
            return {None}
        for group, ranges in enumerate(value_ranges(stream, source, [column])):
            least, greatest = ranges[column]
            if least is not None and least == greatest:
                found.add(least)
            else:
                found.update(
                    source.read_row_group(group, [column], use_threads=False)[0].unique().to_pylist()
                )
    return found


def rewritten(
    file: Path,
    schema: Schema,
    folder: Path,
    keep: Callable[[pa.RecordBatch], pa.Array] | None = None,
    *,
    constants: Mapping[str, object] | None = None,
) -> Path:
    """A copy in the folder, with these columns and types, of the rows that `keep` marks."""
    copy = folder / f"{'-'.join(file.stem.split('-')[:2])}-{uuid.uuid4().hex}.parquet"
    write(copy, read(file, schema, keep, constants=constants), schema)
    return copy


def read(
    file: Path,
    schema: Schema,
    keep: Callable[[pa.RecordBatch], pa.Array] | None = None,
    *,
    constants: Mapping[str, object] | None = None,
) -> Iterator[pa.Table]:
    with pa.OSFile(str(file)) as stream, open_parquet(stream) as source:
        for batch in batches_of(source, stream):
            yield with_schema(batch.filter(keep(batch)) if keep else batch, schema, constants)


def with_schema(
    batch: pa.RecordBatch | pa.Table, schema: Schema, constants: Mapping[str, object] | None = None
) -> pa.Table:
    """A column that the batch lacks is null."""
    held = {name.lower(): column for name, column in zip(batch.column_names, batch.columns, strict=True)}
    for name, value in (constants or {}).items():
        held[name.lower()] = pa.repeat(value, batch.num_rows)
    absent = pa.nulls(batch.num_rows)
    columns = [
        conformed(held.get(name.lower(), absent), datatype, "UTC") for name, datatype in schema.items()
    ]
    return pa.Table.from_arrays(columns, schema=stored_schema(schema))


def write(
    file: Path,
    tables: Iterable[pa.Table],
    schema: Schema,
    footer: Callable[[], Mapping[str, str]] | None = None,
) -> None:
    """Small tables are joined, as a file of many small row groups is as slow as many files.

    `footer` is called once the rows have passed.
    """
    with pq.ParquetWriter(str(file), stored_schema(schema), compression="zstd") as writer:
        for group in map(pa.concat_tables, gathered(filter(len, tables), _GROUP_ROWS, _GROUP_BYTES)):
            writer.write_table(group)
        if footer:
            writer.add_key_value_metadata(dict(footer()))
