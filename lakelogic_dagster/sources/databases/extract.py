"""A query's result as a Parquet file, so that the query runs once and its rows have a digest."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import converted, from_arrow, to_arrow
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources.databases.driver import Result
from lakelogic_dagster.sources.inputs import Chunk, InputSchema, short_digest
from lakelogic_dagster.sources.parquet.decoding import batches_of, open_parquet
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values import row_hashes
from lakelogic_dagster.sources.values.arrow_columns import conformed
from lakelogic_dagster.sources.values.python_values import as_json
from lakelogic_dagster.sources.values.text_columns import among

_COLUMNS = "lakelogic.columns"
# Marks a column that has a value which its type cannot hold.
_UNFIT = b"unfit"
# That value is a mismatch, unless the database left the digits or dimensions open: then all are text.
_MISMATCH, _TOO_WIDE = b"mismatch", b"too wide"
# After the result's columns: for a malformed row, its text.
_MALFORMED = "malformed"
_NOT_UTF8 = "its text is not valid UTF-8"


def write(result: Result, file: Path) -> None:
    meant = [column.meant for column in result.columns]
    names, unfit = [column.name for column in result.columns], dict[int, bytes]()
    writer = None
    with contextlib.ExitStack() as closing:

        def opened(schema: pa.Schema) -> pq.ParquetWriter:
            return closing.enter_context(pq.ParquetWriter(str(file), schema, write_statistics=False))

        for batch in result.batches:
            columns, malformed = _without_broken_text(batch, names)
            columns = [conformed(column, from_arrow(column.type)) for column in columns]
            for at, cells in enumerate(columns):
                if (one := meant[at]) and result.columns[at].is_unsized:
                    sized = _with_digits_for(one, cells)
                    meant[at] = one = sized or one
                    unfit |= {} if sized else {at: _TOO_WIDE}
                if one and at not in unfit and not _holds(one, cells):
                    unfit[at] = _TOO_WIDE if one.is_nested else _MISMATCH
            table = pa.table([*columns, malformed], [*map(str, range(len(names))), _MALFORMED])
            writer = writer or opened(table.schema)
            writer.write_table(table)
        writer = writer or opened(pa.schema([(_MALFORMED, pa.large_string())]))
        held = [from_arrow(field.type) for field in writer.schema][:-1] or [dt.NULL] * len(names)
        types = [one or other for one, other in zip(meant, held, strict=True)]
        described = pa.schema(
            pa.field(
                name,
                pa.null() if one == dt.NULL else to_arrow(one),
                metadata={_UNFIT: unfit[at]} if at in unfit else None,
            )
            for at, (name, one) in enumerate(zip(names, types, strict=True))
        )
        writer.add_key_value_metadata({_COLUMNS: described.serialize().to_pybytes().hex()})


def inspect(file: pa.NativeFile, read_options: ReadOptions) -> InputSchema:
    parquet = open_parquet(file)
    metadata = parquet.metadata
    schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(metadata.metadata[_COLUMNS.encode()].decode())))
    texts = {field.name for field in parquet.schema_arrow if field.type == pa.large_string()}
    columns, inferred, stands_for = [], {}, {}
    for at, field in enumerate(schema):
        own, declared = from_arrow(field.type), read_options.declared_type(field.name)
        if unfit := (field.metadata or {}).get(_UNFIT):
            stands_for[at] = own
        if unfit == _MISMATCH and not declared:
            inferred[at] = own
        stays_text = unfit or (own == dt.FLOAT and str(at) in texts and declared == dt.TEXT)
        columns.append((field.name, dt.TEXT if stays_text else own))
    return InputSchema(tuple(columns), inferred=inferred, stands_for=stands_for)


def read(file: pa.NativeFile, found: InputSchema) -> Iterator[Chunk]:
    for batch in batches_of(open_parquet(file), file):
        *held, malformed = batch.columns
        columns = [
            _from_text(column, datatype) if column.type == pa.large_string() else column
            for column, (_, datatype) in zip(held, found.columns, strict=True)
        ]
        yield Chunk(batch.num_rows, columns, pc.if_else(pc.is_valid(malformed), _NOT_UTF8, None), malformed)


def digest_of_rows(file: pa.NativeFile) -> str:
    """The same for the same rows in any order."""
    found, total = inspect(file, ReadOptions()), 0
    for chunk in (chunk for chunk in read(file, found) if chunk.rows):
        pairs = enumerate(zip(found.columns, chunk.columns, strict=True))
        cells = {str(at): (column, datatype) for at, ((_, datatype), column) in pairs}
        digests = row_hashes.fingerprints({**cells, "": (chunk.texts, dt.TEXT)}, b"")
        total += sum(map(int.from_bytes, row_hashes.as_array(digests).to_pylist()))
    return short_digest(str(total), *(name for name, _ in found.columns))


def _from_text(column: pa.Array, datatype: DataType) -> pa.Array:
    if datatype.kind is Kind.LIST:
        return pa.array([text and json.loads(text) for text in column.to_pylist()], to_arrow(datatype))
    return converted(column, to_arrow(datatype, "UTC"))


def _with_digits_for(decimal: DataType, column: pa.Array) -> DataType | None:
    """None if no decimal has so many."""
    numbers = among(column.cast(pa.large_string()), "[0-9]")
    whole, scale = (
        pc.max(pc.binary_length(pc.replace_substring_regex(numbers, rest, ""))).as_py() or 0
        for rest in (r"^-|\..*", r"^[^.]*\.?")
    )
    whole, scale = max(whole, decimal.whole_digits), max(scale, decimal.scale)
    return dt.decimal(whole + scale, scale) if whole + scale <= dt.MAX_PRECISION else None


def _holds(datatype: DataType, column: pa.Array) -> bool:
    try:
        _from_text(column, datatype)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return False
    return True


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
