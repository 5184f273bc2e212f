"""Telling a file's format, and handing it to that format's reader.

All that `read` needs is in the survey, which can be pickled.
"""

import importlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Protocol

import pyarrow as pa

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.engines.pipelining import reading_threads, with_results
from lakelogic_dagster.locations import urls
from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.cells import normalizing
from lakelogic_dagster.sources.cells.normalizing import CellNormalizer
from lakelogic_dagster.sources.cells.type_inference import infer_types
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records.raw_files import RawFile, compression_of
from lakelogic_dagster.sources.values.python_values import storable

__all__ = ["FileSchema", "RawFile", "inspect", "read", "records_kept"]


class _FormatReader(Protocol):
    """What the `reader` module of each file format has."""

    def inspect(self, file: RawFile, read_options: ReadOptions, start: bytes, kind: str) -> InputSchema:
        """`start` is the file's first bytes, uncompressed."""

    def read(
        self, file: RawFile, input_schema: InputSchema, types: Sequence[DataType]
    ) -> Iterator[Chunk]: ...

    def records_within(self, file: RawFile, input_schema: InputSchema, earlier: RawFile) -> int:
        """How many records end within a shorter version of the file. Only for a format that can grow."""

    def divided(self, file: RawFile, input_schema: InputSchema) -> Iterator[tuple[InputSchema, int, int]]:
        """Only CSV and Parquet have this."""


# Each is imported when its format is first met.
_READERS = {
    "csv": "csv",
    "tsv": "csv",
    "json": "json",
    "jsonl": "json",
    "parquet": "parquet",
    "xlsx": "excel",
}
_OTHER_NAMES = {"tab": "tsv", "psv": "csv", "ndjson": "jsonl", "pq": "parquet", "parq": "parquet"}
_OTHER_NAMES |= {"excel": "xlsx", "xlsm": "xlsx"}
_PACKED = re.compile(r"\.(?:gz|gzip|zst|zstd|bz2)$")
_BINARY = {b"PAR1": "parquet", b"PK\3\4": "xlsx"}
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an .xls workbook, or one with a password. Save it as .xlsx without a password",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip or zstd",
    b"%PDF-": "a PDF. Export the data as CSV",
    b"Obj\1": "Avro. Convert it to Parquet",
}


@dataclass(frozen=True, kw_only=True)
class FileSchema(InputSchema):
    """A file's columns, with its format and how its cells are normalized."""

    kind: str
    # As its reader has it, before any cell is respelled.
    own: InputSchema
    respelling: CellNormalizer


def _reader(kind: str) -> _FormatReader:
    return importlib.import_module(f"lakelogic_dagster.sources.{_READERS[kind]}.reader")


def _recognised(file: RawFile) -> tuple[str, bytes, str | None]:
    """The format, the first bytes and the compression."""
    with file.open() as opened:
        start = opened.read_at(min(file.size, 1024), 0)
        if compression := compression_of(start):
            start = pa.CompressedInputStream(opened.get_stream(0, file.size), compression).read(1024)
    for magic, what in _NOT_READ.items():
        if start.startswith(magic):
            raise file.error(f"it is {what}.")
    name = file.declared_format or PurePath(
        _PACKED.sub("", urls.without_query(file.name).lower())
    ).suffix.lstrip(".")
    kind = _OTHER_NAMES.get(name, name)
    # The first of these may be a column's name too.
    if (
        (binary := _BINARY.get(start[:4]))
        and (kind == binary or not start[4:5].isalnum())
        and (kind not in _READERS or not re.match(rb"PAR1[ -~\t\r\n]{4}", start))
    ):
        if compression:
            raise file.error(f"it is {binary} inside {compression}. Unpack it first.")
        if file.declared_format and kind != binary:
            raise file.error(f"it is {binary}, and source.format says {file.declared_format}. Change one.")
        kind = binary
    elif kind in ("", "txt", "text", "dat"):
        kind = "json" if re.match(rb"[\0\s\xef\xbb\xbf\xfe\xff]*(?:\{|\[[\0\s]*[{\]])", start) else "csv"
    if kind not in _READERS:
        raise file.error(
            "cannot tell its format from its name. Set source.format to csv, jsonl, json, parquet or xlsx, "
            "or narrow source.path so that it leaves this file out."
        )
    return kind, start, compression


def _own_schema(file: RawFile, read_options: ReadOptions) -> tuple[str, InputSchema]:
    kind, start, compression = _recognised(file)
    try:
        read_options.source.options.check_for(kind)
    except ValueError as error:
        raise file.error(str(error)) from None
    if read_options.source.flatten_nested and kind in ("csv", "tsv", "xlsx"):
        raise file.error(
            f"source.flatten_nested cannot apply to a {kind} file. Remove it, and use a json_extract step."
        )
    own = _reader(kind).inspect(file, read_options, start, kind)
    if len(own.columns) > limits.COLUMNS:
        raise file.error(limits.TOO_MANY_COLUMNS)
    return kind, replace(
        own, notes=(kind, *filter(None, [compression]), *own.notes, *own.skipped_lines.notes())
    )


def inspect(file: RawFile, read_options: ReadOptions) -> InputSchema:
    if not file.size:
        return InputSchema(notes=("empty file",))
    kind, own = _own_schema(file, read_options)
    types = [storable(datatype) for _, datatype in own.columns]

    def chunks() -> Iterator[Chunk]:
        return _reader(kind).read(file, own, types)

    if not own.columns and not own.sparse:
        return own
    plan = normalizing.plan(own, read_options, chunks)
    respelled, inferred = plan.positions, {}
    if not read_options.fields:
        # A format with types of its own has said that its text is text.
        texts = range(len(types)) if kind in ("csv", "tsv") else {*plan.styles, *plan.local}
        inferred = {at: own.columns[at][1] for at in respelled}
        inferred |= infer_types(map(plan.apply, chunks()), texts) if texts else {}
    elif respelled:
        inferred = {
            at: own.columns[at][1] for at in respelled if not read_options.declared_type(own.columns[at][0])
        }
    return FileSchema(
        tuple((name, dt.TEXT if at in respelled else one) for at, (name, one) in enumerate(own.columns)),
        sparse=own.sparse,
        inferred=inferred,
        respelled=respelled,
        usual={at: one for at, one in own.usual.items() if at not in respelled} | plan.usual,
        notes=(*own.notes, *plan.notes(own)),
        skipped_lines=own.skipped_lines,
        detected_options=own.detected_options or {},
        kind=kind,
        own=own,
        respelling=plan,
    )


def read(file: RawFile, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
    if isinstance(input_schema, FileSchema):
        chunks = _reader(input_schema.kind).read(file, input_schema.own, types)
        chunks = (chunk for chunk in chunks if chunk.rows)
        if input_schema.respelled:
            chunks = (
                one for _, one in with_results(input_schema.respelling.apply, chunks, reading_threads())
            )
        yield from chunks


def divided(file: RawFile, input_schema: InputSchema) -> list[tuple[InputSchema, int, int]]:
    """The schemas, bytes and records of consecutive parts that can be read apart, if it has any."""
    if not (isinstance(input_schema, FileSchema) and input_schema.kind in ("csv", "tsv", "parquet")):
        return []
    parts = _reader(input_schema.kind).divided(file, input_schema.own)
    return [(replace(input_schema, own=own), size, records) for own, size, records in parts]


def records_kept(file: RawFile, earlier_size: int, records: int, read_options: ReadOptions) -> int | None:
    """Of the records that the file had at an earlier size, how many were whole. None if it cannot grow.

    They are counted in the file as it is now, where a record that was caught half written is whole.
    """
    if not records:
        return 0
    kind, own = _own_schema(file, read_options)
    if not own.columns and not own.sparse:
        return 0
    if kind in _BINARY.values():
        return None
    return _reader(kind).records_within(file, own, replace(file, size=earlier_size))
