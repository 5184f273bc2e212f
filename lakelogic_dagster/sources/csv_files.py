"""Reading delimited text."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from lakelogic_dagster.datatypes import TEXT, DataType
from lakelogic_dagster.engines.overlap import with_results
from lakelogic_dagster.sources import csv_ranges, encodings, headers, respelling
from lakelogic_dagster.sources.csv_blocks import Splitter
from lakelogic_dagster.sources.csv_detection import Layout, detect
from lakelogic_dagster.sources.csv_proofs import Proof
from lakelogic_dagster.sources.csv_records import Cursor
from lakelogic_dagster.sources.encodings import Encoding
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Chunk, Survey
from lakelogic_dagster.sources.raw_files import RawFile
from lakelogic_dagster.sources.skipped_lines import SkippedLines
from lakelogic_dagster.sources.typed_cells import TypedCells

_PARSERS = 4


@dataclass(frozen=True, kw_only=True)
class _CsvSurvey(Survey):
    encoding: Encoding
    layout: Layout
    proofs: Mapping[int, Proof] = field(default_factory=dict)
    # Where only a range of the file is to be read.
    only: csv_ranges.Range = ()
    # How many to read, where a footer follows them.
    records: int | None = None


def survey(file: RawFile, guide: Guide, start: bytes, kind: str) -> Survey:
    """One pass, which for a regular file in the plain grammar parses nothing."""
    options = guide.source.options
    encoding = encodings.encoding_of(file, start, options.encoding)
    layout = detect(file, encoding, guide, b"\t" if kind == "tsv" else b",")
    if not isinstance(layout, Layout):
        return Survey(notes=("empty file",), skipped_lines=layout)
    columns = tuple((name, TEXT) for name in layout.names)
    found = _CsvSurvey(columns, notes=(*encoding.notes, *layout.notes), encoding=encoding, layout=layout)
    cells = TypedCells(respelling.typed_text(found, guide), file.size)
    splitter, proofs = Splitter(layout.dialect, encoding, cells.patterns), {}
    texts = splitter.proving_ahead(encodings.lines_of(file, encoding))
    skipped, rows = layout.skipped_lines, 0
    for block in splitter.blocks(_cursor(texts, layout)):
        if block.has_reordered_header:
            raise file.error(headers.REORDERED)
        proofs[block.start] = block.proof
        skipped += SkippedLines(comments=block.comments, repeated_headers=block.repeated_headers)
        if splitter.plain_cells and not block.is_plain:
            cells.see(splitter.chunk(block))
            splitter.plain_cells = cells.patterns
        rows += splitter.chunk(block).rows if options.skip_footer else 0
    footers = min(options.skip_footer or 0, rows)
    return replace(
        found,
        proofs=proofs,
        is_plain=cells.is_plain,
        usual=cells.usual,
        skipped_lines=skipped + SkippedLines(footers=footers),
        records=rows - footers if footers else None,
    )


def _cursor(texts: Iterator[bytes], layout: Layout) -> Cursor:
    cursor = Cursor(texts)
    cursor.go_to(layout.start)
    return cursor


def _chunks(file: RawFile, survey: Survey, stop: int | None = None) -> Iterator[Chunk]:
    assert isinstance(survey, _CsvSurvey)
    splitter = Splitter(survey.layout.dialect, survey.encoding)
    if survey.only:
        return csv_ranges.chunks(file, survey.only, splitter)
    cursor = _cursor(encodings.lines_of(file, survey.encoding), survey.layout)
    return map(splitter.chunk, splitter.blocks(cursor, proofs=survey.proofs, stop=stop))


def read(file: RawFile, survey: Survey, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(survey, _CsvSurvey)
    left = survey.records
    for chunk in _with_footer(file, survey):
        yield chunk if left is None else chunk.first(left)
        left = left and max(left - chunk.rows, 0)


def _with_footer(file: RawFile, survey: _CsvSurvey) -> Iterator[Chunk]:
    if len(survey.proofs) > 1 and (ranges := _ranges(file, survey)):
        # One parser keeps two cores busy with what follows it.
        threads = min(max(pa.cpu_count() // 2, 1), _PARSERS)
        blocks = tuple(itertools.chain.from_iterable(ranges))
        return csv_ranges.chunks(file, blocks, Splitter(survey.layout.dialect, survey.encoding), threads)
    return _chunks(file, survey)


def _ranges(file: RawFile, survey: _CsvSurvey) -> list[csv_ranges.Range]:
    return csv_ranges.ranges(file, survey.encoding, survey.layout.dialect.quote, survey.proofs)


def divided(file: RawFile, survey: Survey) -> Iterator[tuple[Survey, int, int]]:
    """For each range of the file: a survey by which only it is read, its bytes and its records."""
    assert isinstance(survey, _CsvSurvey)
    parts = [replace(survey, proofs={}, only=blocks) for blocks in _ranges(file, survey)]

    def count(part: Survey) -> int:
        return sum(chunk.rows for chunk in _chunks(file, part))

    left = survey.records
    for part, rows in with_results(count, parts, min(pa.cpu_count(), _PARSERS)):
        records = rows if left is None else min(rows, left)
        yield replace(part, records=records), sum(block.size for block in part.only), records
        left = left and left - records


def records_within(file: RawFile, survey: Survey, earlier: RawFile) -> int | None:
    assert isinstance(survey, _CsvSurvey)
    rows = sum(chunk.rows for chunk in _chunks(file, survey, encodings.seam_of(earlier, survey.encoding)))
    # Its last rows were the footer then.
    return max(rows - survey.skipped_lines.footers, 0)


def detected_options(survey: Survey) -> dict[str, object]:
    assert isinstance(survey, _CsvSurvey)
    dialect = survey.layout.dialect
    return {
        "delimiter": dialect.delimiter.decode(),
        "quote_char": None if dialect.quote == b'"' else dialect.quote.decode(),
        "skip_rows": survey.layout.title_lines or None,
    }
