"""Reading JSON Lines, arrays of objects, and objects one after another."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources import encodings, json_records, json_shapes, json_wrappers, limits, records
from lakelogic_dagster.sources.encodings import Encoding
from lakelogic_dagster.sources.flattening import Flattening
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Chunk, Survey
from lakelogic_dagster.sources.key_spellings import KeySpellings
from lakelogic_dagster.sources.raw_files import RawFile

# So few records are read sooner in Python than a pattern is compiled.
_FEW = 64
_LESSONS_PER_BLOCK = 4


@dataclass(frozen=True)
class _Layout:
    encoding: Encoding
    # Whether records may span lines.
    is_document: bool
    records_at: str | None = None

    def values(self, file: RawFile) -> Iterator[tuple[pa.Array, pa.Array]]:
        wrapper = json_wrappers.ToRecords(self.records_at, file) if self.records_at else None
        return json_records.values_in(encodings.text_of(file, self.encoding), file, wrapper)

    def texts(self, file: RawFile) -> Iterator[pa.Array]:
        """The text of each record, a block at a time."""
        if not self.is_document:
            return map(json_records.lines_in, encodings.lines_of(file, self.encoding))
        return (texts for texts, _ in self.values(file))

    @property
    def notes(self) -> list[str]:
        where = f"records at '{self.records_at}'" if self.records_at else "records across lines"
        return self.encoding.notes + [where] * self.is_document


@dataclass(frozen=True, kw_only=True)
class _JsonSurvey(records.RecordSurvey):
    layout: _Layout
    flattening: Flattening
    spellings: KeySpellings
    shape: DataType
    # The blocks in which every record was seen to have that shape.
    proven_blocks: frozenset[int]


def _layout(file: RawFile, guide: Guide, kind: str, encoding: Encoding, start: bytes) -> _Layout:
    options = guide.source.options
    if options.records_at or options.multiLine is False:
        return _Layout(encoding, bool(options.records_at), options.records_at)
    first = json_wrappers.first_object(file, encoding, guide, start, kind)
    if first.records_at or first.spans_lines:
        return _Layout(encoding, True, first.records_at)
    return _Layout(encoding, json_records.is_document(start, is_named_lines=kind == "jsonl"))


def survey(file: RawFile, guide: Guide, start: bytes, kind: str) -> Survey:
    encoding = encodings.encoding_of(file, start, guide.source.options.encoding)
    start = next(encodings.text_of(file, encoding), b"")
    layout, spellings = _layout(file, guide, kind, encoding, start), KeySpellings.of(guide)
    flattening, shape = Flattening.of(guide), json_shapes.NO_SHAPE
    columns = records.ColumnTypes(functools.cache(guide.declared_type))
    proven: set[int] = set()
    for block, texts in enumerate(layout.texts(file)):
        shape_before = shape
        for lesson in range(_LESSONS_PER_BLOCK + 1):
            if len(texts) > _FEW:
                is_known = json_shapes.adding_nothing(texts, shape, flattening, columns.plain_cell)
                texts = texts.filter(pc.invert(is_known))
                if not lesson and not len(texts):
                    proven.add(block)
            count = _FEW if lesson < _LESSONS_PER_BLOCK else len(texts)
            for number, text in enumerate(texts[:count].to_pylist()):
                record = json_records.decoded(text, encoding)
                flat = json_records.flattened(record, text, flattening)
                columns.add(respelled := records.in_one_spelling(flat, spellings, text))
                if len(columns) > limits.COLUMNS:
                    raise file.error(f"{limits.TOO_MANY_COLUMNS} Keys that are data belong in an object.")
                is_as_written = isinstance(flat, dict) and respelled is flat
                if number < _FEW < len(texts) and isinstance(record, dict) and is_as_written:
                    shape = json_shapes.widened(shape, record)
            texts = texts[count:]
        if shape != shape_before:
            proven.clear()
    found = columns.survey(floats_are_text=True)
    flattening.check(found.columns, file)
    notes = layout.notes + ["nested objects flattened"] * bool(flattening)
    return _JsonSurvey(
        flattening.without_opened(found.columns),
        sparse=True,
        is_plain=found.is_plain,
        notes=(*notes, *([] if start.strip() else ["empty file"])),
        exact=found.exact,
        flags=found.flags,
        layout=layout,
        spellings=spellings,
        flattening=flattening,
        shape=shape,
        proven_blocks=frozenset(proven),
    )


def read(file: RawFile, survey: Survey, types: Sequence[DataType]) -> Iterator[Chunk]:
    assert isinstance(survey, _JsonSurvey)
    targets = dict(zip((name for name, _ in survey.columns), types, strict=True))
    native = json_shapes.ShapeReader(survey.shape, survey.flattening, targets, survey.flags)

    def record(text: bytes) -> records.Record:
        flat = json_records.flattened(
            json_records.decoded(text, survey.layout.encoding), text, survey.flattening
        )
        return records.in_one_spelling(flat, survey.spellings, text)

    def in_python(texts: pa.Array) -> Chunk:
        return records.chunk_of(list(map(record, texts.to_pylist())), survey, types)

    rows = records.chunk_rows(survey)
    for number, block in enumerate(survey.layout.texts(file)):
        for texts in (block[start : start + rows] for start in range(0, len(block), rows)):
            yield from _chunks(texts, native, in_python, has_shape=number in survey.proven_blocks)


def _chunks(
    texts: pa.Array,
    native: json_shapes.ShapeReader,
    in_python: Callable[[pa.Array], Chunk],
    *,
    has_shape: bool = False,
) -> Iterator[Chunk]:
    if len(texts) <= _FEW or not (is_usual := native.can_read(texts, has_shape=has_shape)).true_count:
        yield in_python(texts)
    elif (usual := native.read(texts.filter(is_usual) if is_usual.false_count else texts)) is None:
        yield from _chunks(texts[: len(texts) // 2], native, in_python)
        yield from _chunks(texts[len(texts) // 2 :], native, in_python)
    elif usual.rows == len(texts):
        yield usual
    else:
        yield _interleaved(is_usual, usual, in_python(texts.filter(pc.invert(is_usual))))


def _interleaved(is_first: pa.Array, first: Chunk, second: Chunk) -> Chunk:
    order = pc.sort_indices(pc.sort_indices(pc.invert(is_first)))

    def both(one: pa.Array | None, other: pa.Array | None, fill: pa.Scalar) -> pa.Array:
        parts = [(one, first.rows), (other, second.rows)]
        return pa.concat_arrays([pa.repeat(fill, rows) if it is None else it for it, rows in parts]).take(
            order
        )

    no_text = pa.scalar(None, pa.large_string())
    return Chunk(
        len(is_first),
        [pa.concat_arrays(pair).take(order) for pair in zip(first.columns, second.columns, strict=True)],
        both(None, second.faults, no_text),
        both(None, second.texts, no_text),
        typed={
            at: both(first.typed.get(at), second.typed.get(at), pa.scalar(False))
            for at in {*first.typed, *second.typed}
        },
    )


def records_within(file: RawFile, survey: Survey, earlier: RawFile) -> int | None:
    assert isinstance(survey, _JsonSurvey)
    seam, count = encodings.seam_of(earlier, survey.layout.encoding), 0
    if survey.layout.is_document:
        return sum(pc.less_equal(ends, seam).true_count for _, ends in survey.layout.values(file))
    for block in encodings.lines_of(file, survey.layout.encoding):
        if seam < len(block):
            is_whole = re.compile(rb"[ \t]*[\r\n]").match(block, seam)
            end = seam if is_whole else max(block.rfind(b"\n", 0, seam), block.rfind(b"\r", 0, seam), 0)
            return count + len(json_records.lines_in(block[:end]))
        seam, count = seam - len(block), count + len(json_records.lines_in(block))
    return count


def detected_options(survey: Survey) -> dict[str, object]:
    assert isinstance(survey, _JsonSurvey)
    return {"records_at": survey.layout.records_at}
