"""Putting a file's cells into the plain grammar, whatever its format."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.names import squeezed_key
from lakelogic_dagster.sources.cells import date_formats, epochs, number_formats
from lakelogic_dagster.sources.cells.date_formats import DateEvidence, DateFormat
from lakelogic_dagster.sources.cells.local_times import with_offsets
from lakelogic_dagster.sources.cells.number_formats import NumberEvidence, NumberFormat
from lakelogic_dagster.sources.cells.type_inference import infer_types
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values.arrow_columns import conformed
from lakelogic_dagster.sources.values.fixed_spellings import DECIMAL_COMMA, FixedSpelling
from lakelogic_dagster.sources.values.text_columns import all_match, has_any, present, trimmed, where

Chunks = Callable[[], Iterable[Chunk]]


@dataclass(frozen=True)
class CellNormalizer:
    """What to do to a file's columns, by position."""

    styles: Mapping[int, NumberFormat | DateFormat] = field(default_factory=dict)
    # For those of them in which every cell has one spelling of that style.
    fixed: Mapping[int, FixedSpelling] = field(default_factory=dict)
    nullable: frozenset[int] = frozenset()
    missing_texts: tuple[str, ...] = ()
    local: frozenset[int] = frozenset()
    zone: str = ""
    # The columns that may count from 1970. Without a unit, such a cell only gets a hint.
    counted: frozenset[int] = frozenset()
    units: tuple[str, ...] = ()

    @property
    def positions(self) -> frozenset[int]:
        return self.nullable.union(self.local, self.counted, self.styles)

    @property
    def usual(self) -> dict[int, DataType]:
        """The columns that come out with the usual spelling of a type."""
        changed_again = self.local | self.counted
        return {
            at: one.usual_for for at, one in self.fixed.items() if one.usual_for and at not in changed_again
        }

    def apply(self, chunk: Chunk) -> Chunk:
        if not (positions := self.positions):
            return chunk
        columns, originals, hints = list(chunk.columns), {}, {}
        for at in positions:
            originals[at] = cells = _as_text(columns[at])
            if at in self.nullable:
                missing = pa.array(self.missing_texts, pa.large_string())
                is_missing = pc.or_(pc.is_in(cells, missing), pc.is_in(trimmed(cells), missing))
                cells = where(pc.invert(is_missing), cells)
            hints[at] = pa.nulls(chunk.rows, pa.large_string())
            if at in self.fixed:
                cells = self.fixed[at].respell(cells)
            elif at in self.styles:
                changed, hints[at] = self.styles[at].respell(_written(cells, chunk.typed.get(at)))
                cells = pc.coalesce(changed, cells)
            if at in self.counted:
                changed, hint = epochs.respell(trimmed(cells), self.units)
                cells, hints[at] = pc.coalesce(changed, cells), pc.coalesce(hint, hints[at])
            if at in self.local:
                changed, hint = with_offsets(trimmed(cells), self.zone)
                cells, hints[at] = pc.coalesce(changed, cells), pc.coalesce(hints[at], hint)
            columns[at] = cells
        return replace(chunk, columns=columns, originals=originals, hints=hints)

    def notes(self, input_schema: InputSchema) -> Iterator[str]:
        yield from {one.note for one in self.styles.values() if isinstance(one, NumberFormat)}
        columns = defaultdict(list)
        for at, style in sorted(self.styles.items()):
            if isinstance(style, DateFormat) and style.note:
                columns[style.note].append(input_schema.columns[at][0].strip())
        for note, names in columns.items():
            yield f"dates {note} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"


def _as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
        is_instant = pa.types.is_timestamp(column.type)
        has_zone = is_instant and column.type.tz
        column = conformed(column, dt.TIMESTAMP, "UTC" if has_zone else None) if is_instant else column
        column = column if pa.types.is_duration(column.type) else column.cast(pa.large_string())
    column = conformed(column, dt.TEXT)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _written(cells: pa.Array, typed: pa.Array | None) -> pa.Array:
    """The trimmed cells that were text in the file."""
    return trimmed(cells if typed is None else where(pc.invert(typed), cells))


def _texts(chunk: Chunk, at: int) -> pa.Array:
    return _written(_as_text(chunk.columns[at]), chunk.typed.get(at))


def typed_text(input_schema: InputSchema, read_options: ReadOptions) -> dict[int, DataType]:
    """The columns of text that a field will read as numbers or dates."""
    declared = {
        at: read_options.declared_type(name)
        for at, (name, own) in enumerate(input_schema.columns)
        if own == dt.TEXT
    }
    return {at: one for at, one in declared.items() if one and (one.is_number or one.is_temporal)}


def plain_cell(datatype: DataType) -> str:
    """A pattern for cells that no detected style would change."""
    if datatype.kind is Kind.INTEGER:
        return number_formats.PLAIN_WHOLE_CELL
    return number_formats.PLAIN_CELL if datatype.is_number else date_formats.PLAIN_CELL


def is_plain(chunk: Chunk, typed: Mapping[int, DataType]) -> bool:
    return all(all_match(chunk.columns[at], plain_cell(datatype)) for at, datatype in typed.items())


def plan(input_schema: InputSchema, read_options: ReadOptions, chunks: Chunks) -> CellNormalizer:
    options = read_options.source.options
    texts = frozenset(at for at, (_, datatype) in enumerate(input_schema.columns) if datatype == dt.TEXT)
    found = CellNormalizer(zone=options.timezone or "")
    if options.null_values:
        # A number can stand for a missing value too, as -999 often does.
        has_numbers = any(text.lstrip("-").replace(".", "", 1).isdigit() for text in options.missing_texts)
        numbers = {
            at for at, (_, datatype) in enumerate(input_schema.columns) if has_numbers and datatype.is_number
        }
        found = replace(found, nullable=texts | numbers, missing_texts=options.missing_texts)

    def rows() -> Iterator[Chunk]:
        return map(found.apply, chunks())

    typed = typed_text(input_schema, read_options)
    styles, counted, fixed = _detected(input_schema, read_options, typed, rows)
    for at, (name, own) in enumerate(input_schema.columns):
        if own.is_number and (read_options.declared_type(name) or dt.NULL).is_temporal:
            counted.add(at)
    if not read_options.fields:
        styles |= _declared(texts.difference(typed), read_options, rows)
    found = replace(found, styles=styles, fixed=fixed, counted=frozenset(counted), units=options.epoch_units)
    if not options.timezone:
        return found
    # A timestamp that a step first trims or fills in as text is still a local time.
    fields = {squeezed_key(name): datatype for name, datatype in read_options.fields.items()}
    types = {
        at: fields.get(squeezed_key(name)) or read_options.declared_type(name) or own
        for at, (name, own) in enumerate(input_schema.columns)
    }
    if not read_options.fields and texts:
        types |= infer_types(rows(), texts)
    local = {
        at
        for at, (_, own) in enumerate(input_schema.columns)
        if types[at] == dt.TIMESTAMP and (own == dt.TEXT or own.is_temporal)
    }
    return replace(found, local=frozenset(local))


def _without_evidence(input_schema: InputSchema, declared_dates: Iterable[int]) -> set[int]:
    """The columns whose later cells are known to say nothing of any style."""
    # A usual float may have a point, which would contest the commas.
    has_commas = DECIMAL_COMMA in input_schema.fixed.values()
    usual = {
        at
        for at, one in input_schema.usual.items()
        if not has_commas or one.is_temporal or one.kind is Kind.INTEGER
    }
    return usual | (input_schema.fixed.keys() & declared_dates)


def _detected(
    input_schema: InputSchema, read_options: ReadOptions, typed: Mapping[int, DataType], chunks: Chunks
) -> tuple[dict[int, NumberFormat | DateFormat], set[int], dict[int, FixedSpelling]]:
    """The styles, the columns that may count from 1970, and those whose fixed spelling is of their style."""
    options = read_options.source.options
    numeric = [at for at, datatype in typed.items() if datatype.is_number]
    dates = {at: DateEvidence() for at in typed if at not in numeric}
    styles: dict[int, NumberFormat | DateFormat] = {}
    counted = set(dates if options.epoch_units else ())
    if options.date_layouts:
        styles |= dict.fromkeys(dates, DateFormat.declared(options.date_layouts))
    if options.decimal_comma:
        styles |= dict.fromkeys(numeric, NumberFormat(decimal_comma=True))
    if input_schema.is_plain or not typed:
        return styles, counted, {}
    numbers = NumberEvidence(options.decimal_comma)
    undecided = typed.keys() - _without_evidence(input_schema, dates if options.date_layouts else ())
    fixed: dict[int, FixedSpelling] = {}
    for chunk in chunks():
        for at in numeric:
            numbers.add(at, _texts(chunk, at), is_whole=typed[at].kind is Kind.INTEGER)
        for at, evidence in dates.items():
            if not options.date_layouts:
                evidence.add(_texts(chunk, at))
            if at not in counted and epochs.has_one(_as_text(chunk.columns[at])):
                counted.add(at)
        decided = {
            at: one
            for at, one in input_schema.fixed.items()
            if (dates[at].is_day_first == one.is_day_first if at in dates else numbers.has_decimal_comma)
        }
        if undecided <= decided.keys():
            fixed = decided
            styles |= dict.fromkeys(fixed.keys() - dates, NumberFormat(decimal_comma=True))
            break
    styles |= numbers.styles()
    styles |= {at: spelling for at, evidence in dates.items() if (spelling := evidence.spelling())}
    return styles, counted, fixed


def _declared(
    texts: frozenset[int], read_options: ReadOptions, chunks: Chunks
) -> dict[int, NumberFormat | DateFormat]:
    """Without a model, a declared style applies to the columns in which every value has it."""
    options = read_options.source.options
    offered: list[NumberFormat | DateFormat] = []
    if options.date_layouts:
        offered.append(DateFormat.declared(options.date_layouts))
    if options.decimal_comma is not None:
        offered.append(NumberFormat(options.decimal_comma))
    left = dict.fromkeys(texts, offered)
    for chunk in chunks() if offered and texts else ():
        for at, styles in left.items():
            if styles and len(values := present(_texts(chunk, at))):
                left[at] = [style for style in styles if not has_any(pc.invert(style.fits(values)))]
    return {at: styles[0] for at, styles in left.items() if styles}
