"""A query's result as a Parquet file, so that the query runs once and its rows have a digest."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import from_arrow, to_arrow
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources.conforming import conformed
from lakelogic_dagster.sources.databases.driver import Result
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Chunk, Survey
from lakelogic_dagster.sources.parquet_decoding import batches_of, open_parquet
from lakelogic_dagster.sources.values import as_json

_COLUMNS = "lakelogic.columns"
# After the result's columns: for a malformed row, its text.
_MALFORMED = "malformed"
_NOT_UTF8 = "its text is not valid UTF-8"


def write(result: Result, file: Path) -> None:
    meant = [column.meant for column in result.columns]
    names = [column.name for column in result.columns]
    writer = None
    with contextlib.ExitStack() as closing:

        def opened(schema: pa.Schema) -> pq.ParquetWriter:
            return closing.enter_context(pq.ParquetWriter(str(file), schema, write_statistics=False))

        for batch in result.batches:
            columns, malformed = _without_broken_text(batch, names)
            columns = [conformed(column, from_arrow(column.type)) for column in columns]
            meant = [one and _still_meant(one, column) for one, column in zip(meant, columns, strict=True)]
            table = pa.table([*columns, malformed], [*map(str, range(len(names))), _MALFORMED])
            writer = writer or opened(table.schema)
            writer.write_table(table)
        writer = writer or opened(pa.schema([(_MALFORMED, pa.large_string())]))
        held = [from_arrow(field.type) for field in writer.schema][:-1] or [dt.NULL] * len(names)
        types = [one or other for one, other in zip(meant, held, strict=True)]
        described = pa.schema(
            (name, pa.null() if one == dt.NULL else to_arrow(one))
            for name, one in zip(names, types, strict=True)
        )
        writer.add_key_value_metadata({_COLUMNS: described.serialize().to_pybytes().hex()})


def survey(file: pa.NativeFile, guide: Guide) -> Survey:
    parquet = open_parquet(file)
    metadata = parquet.metadata
    schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(metadata.metadata[_COLUMNS.encode()].decode())))
    texts = {field.name for field in parquet.schema_arrow if field.type == pa.large_string()}
    columns = []
    for at, field in enumerate(schema):
        own = from_arrow(field.type)
        stays_text = own == dt.FLOAT and str(at) in texts and guide.declared_type(field.name) == dt.TEXT
        columns.append((field.name, dt.TEXT if stays_text else own))
    return Survey(tuple(columns))


def read(file: pa.NativeFile, found: Survey) -> Iterator[Chunk]:
    for batch in batches_of(open_parquet(file)):
        *held, malformed = batch.columns
        columns = [
            _from_text(column, datatype) if column.type == pa.large_string() else column
            for column, (_, datatype) in zip(held, found.columns, strict=True)
        ]
        yield Chunk(batch.num_rows, columns, pc.if_else(pc.is_valid(malformed), _NOT_UTF8, None), malformed)


def _from_text(column: pa.Array, datatype: DataType) -> pa.Array:
    if datatype.kind is Kind.LIST:
        return pa.array([text and json.loads(text) for text in column.to_pylist()], to_arrow(datatype))
    return column.cast(to_arrow(datatype, "UTC"))


def _still_meant(meant: DataType, column: pa.Array) -> DataType | None:
    """None once a value does not fit. The column then stays text, and that value is a type mismatch."""
    if meant.kind is Kind.DECIMAL:
        whole, scale = (
            pc.max(pc.binary_length(pc.replace_substring_regex(column, rest, ""))).as_py() or 0
            for rest in (r"^-|\..*", r"^[^.]*\.?")
        )
        whole, scale = max(whole, meant.whole_digits), max(scale, meant.scale)
        if whole + scale > dt.MAX_PRECISION:
            return None
        meant = dt.decimal(whole + scale, scale)
    try:
        _from_text(column, meant)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    return meant


def _without_broken_text(batch: pa.RecordBatch, names: Sequence[str]) -> tuple[list[pa.Array], pa.Array]:
    """SQLite stores any bytes as text. A row that has such is malformed, and its cells are emptied."""
    broken = [at for at, column in enumerate(batch.columns) if not _is_valid(column)]
    if not broken:
        return batch.columns, pa.nulls(batch.num_rows, pa.large_string())
    cells = [
        (column.view(pa.binary()) if at in broken else column).to_pylist()
        for at, column in enumerate(batch.columns)
    ]
    texts = [
        None if all(_is_utf8(row[at]) for at in broken) else as_json(dict(zip(names, row, strict=True)))
        for row in zip(*cells, strict=True)
    ]
    kept = pa.array([row if text is None else None for row, text in enumerate(texts)], pa.int64())
    return batch.take(kept).columns, pa.array(texts, pa.large_string())


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=column.type == pa.string())
    except pa.ArrowInvalid:
        return False
    return True


def _is_utf8(cell: bytes | None) -> bool:
    return cell is None or cell.decode(errors="ignore").encode() == cell
