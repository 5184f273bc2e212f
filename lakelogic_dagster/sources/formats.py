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
from lakelogic_dagster.sources import limits, respelling, web
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inference import infer_types
from lakelogic_dagster.sources.inputs import Chunk, Survey
from lakelogic_dagster.sources.raw_files import RawFile, compression_of
from lakelogic_dagster.sources.respelling import Respelling
from lakelogic_dagster.sources.values import storable

__all__ = ["FileSurvey", "RawFile", "detected_options", "read", "records_kept", "survey"]


class _Reader(Protocol):
    def survey(self, file: RawFile, guide: Guide, start: bytes, kind: str) -> Survey:
        """`start` is the file's first bytes, uncompressed."""

    def read(self, file: RawFile, survey: Survey, types: Sequence[DataType]) -> Iterator[Chunk]: ...

    def records_within(self, file: RawFile, survey: Survey, earlier: RawFile) -> int | None:
        """How many records end within a shorter version of the file. None if it cannot grow."""

    def detected_options(self, survey: Survey) -> dict[str, object]:
        """The file's dialect as `source.options`, with None for what is as usual."""


# Each is imported when its format is first met.
_READERS = {
    "csv": "csv_files",
    "tsv": "csv_files",
    "json": "json_files",
    "jsonl": "json_files",
    "parquet": "parquet_files",
    "xlsx": "excel_files",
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
class FileSurvey(Survey):
    kind: str
    # As its reader has it, before any cell is respelled.
    own: Survey
    respelling: Respelling


def _reader(kind: str) -> _Reader:
    return importlib.import_module(f"{__package__}.{_READERS[kind]}")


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
        _PACKED.sub("", web.without_query(file.name).lower())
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


def _own_survey(file: RawFile, guide: Guide) -> tuple[str, Survey]:
    kind, start, compression = _recognised(file)
    try:
        guide.source.options.check_for(kind)
    except ValueError as error:
        raise file.error(str(error)) from None
    if guide.source.flatten_nested and kind in ("csv", "tsv", "xlsx"):
        raise file.error(
            f"source.flatten_nested cannot apply to a {kind} file. Remove it, and use a json_extract step."
        )
    own = _reader(kind).survey(file, guide, start, kind)
    if len(own.columns) > limits.COLUMNS:
        raise file.error(limits.TOO_MANY_COLUMNS)
    return kind, replace(
        own, notes=(kind, *filter(None, [compression]), *own.notes, *own.skipped_lines.notes())
    )


def survey(file: RawFile, guide: Guide) -> Survey:
    if not file.size:
        return Survey(notes=("empty file",))
    kind, own = _own_survey(file, guide)
    types = [storable(datatype) for _, datatype in own.columns]

    def chunks() -> Iterator[Chunk]:
        return _reader(kind).read(file, own, types)

    if not own.columns and not own.sparse:
        return own
    plan = respelling.plan(own, guide, chunks)
    respelled, inferred = plan.positions, {}
    if not guide.fields:
        # A format with types of its own has said that its text is text.
        texts = range(len(types)) if kind in ("csv", "tsv") else {*plan.styles, *plan.local}
        inferred = {at: own.columns[at][1] for at in respelled}
        inferred |= infer_types(map(plan.apply, chunks()), texts) if texts else {}
    elif respelled:
        inferred = {at: own.columns[at][1] for at in respelled if not guide.declared_type(own.columns[at][0])}
    return FileSurvey(
        tuple((name, dt.TEXT if at in respelled else one) for at, (name, one) in enumerate(own.columns)),
        sparse=own.sparse,
        inferred=inferred,
        respelled=respelled,
        usual={at: one for at, one in own.usual.items() if at not in respelled},
        notes=(*own.notes, *plan.notes(own)),
        skipped_lines=own.skipped_lines,
        kind=kind,
        own=own,
        respelling=plan,
    )


def read(file: RawFile, survey: Survey, types: Sequence[DataType]) -> Iterator[Chunk]:
    if isinstance(survey, FileSurvey):
        chunks = _reader(survey.kind).read(file, survey.own, types)
        yield from (survey.respelling.apply(chunk) for chunk in chunks if chunk.rows)


def divided(file: RawFile, survey: Survey) -> list[tuple[Survey, int, int]]:
    """The surveys, bytes and records of consecutive parts that can be read apart, if it has any."""
    if not (isinstance(survey, FileSurvey) and survey.kind in ("csv", "tsv", "parquet")):
        return []
    from lakelogic_dagster.sources import csv_files, parquet_files

    parts = (parquet_files if survey.kind == "parquet" else csv_files).divided(file, survey.own)
    return [(replace(survey, own=own), size, records) for own, size, records in parts]


def records_kept(file: RawFile, earlier_size: int, records: int, guide: Guide) -> int | None:
    """Of the records that the file had at an earlier size, how many were whole. None if it cannot grow.

    They are counted in the file as it is now, where a record that was caught half written is whole.
    """
    if not records:
        return 0
    kind, own = _own_survey(file, guide)
    if not own.columns and not own.sparse:
        return 0
    return _reader(kind).records_within(file, own, replace(file, size=earlier_size))


def detected_options(survey: Survey) -> dict[str, object] | None:
    """None unless the survey is of a file that has columns."""
    if not isinstance(survey, FileSurvey):
        return None
    return _reader(survey.kind).detected_options(survey.own)
