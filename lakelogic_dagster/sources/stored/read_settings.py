"""How an input was read. It is stored with each quarantined record, so that a replay reads it alike."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import NULL, TEXT, DataType, Kind, Schema
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.plan.source_shape import Labels, SourceShape
from lakelogic_dagster.sources.cells import normalizing
from lakelogic_dagster.sources.cells.date_formats import DateFormat
from lakelogic_dagster.sources.cells.normalizing import CellNormalizer
from lakelogic_dagster.sources.cells.number_formats import NumberFormat
from lakelogic_dagster.sources.files.folder_columns import SchemaWithFolders
from lakelogic_dagster.sources.files.formats import FileSchema
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions

FORMAT = 1


@dataclass(frozen=True)
class ReadSettings:
    """How an input was read: its columns, dialect, and formats of numbers and dates."""

    # Spelled as in the record. `inferred` has the types that were found for columns of text.
    columns: Schema = field(default_factory=dict)
    inferred: Schema = field(default_factory=dict)
    # Those that only other inputs of its batch had.
    others: Schema = field(default_factory=dict)
    sparse: bool = False
    labels: Labels = field(default_factory=dict)
    # For a file: its format, what was detected in it, and the columns in its folders.
    kind: str | None = None
    styles: Mapping[str, NumberFormat | DateFormat] = field(default_factory=dict)
    dialect: Mapping[str, Any] = field(default_factory=dict)
    folders: Mapping[str, str | None] = field(default_factory=dict)
    # The input's digest and size, where a masked record may have to be read from it again.
    content: tuple[str, int] | None = None
    # The plan adds these: the columns that are masked, and what the reader did to this record.
    masked: tuple[str, ...] = ()
    respelled: tuple[str, ...] = ()
    is_malformed: bool = False

    @classmethod
    def parse(cls, text: str) -> "ReadSettings":
        stored = json.loads(text)
        if stored["format"] > FORMAT:
            raise StorageError("a newer version of lakelogic_dagster wrote this quarantine. Upgrade.")
        given = {key: stored[key] for key in cls.__dataclass_fields__ if key in stored}
        for key in ("columns", "inferred", "others"):
            given[key] = {name: _type(one) for name, one in stored.get(key, {}).items()}
        given["styles"] = {name: _style(one) for name, one in stored.get("styles", {}).items()}
        values: dict[str, Any] = {
            key: tuple(one) if isinstance(one, list) else one for key, one in given.items()
        }
        return cls(**values)

    def respelling(self, columns: Schema, sample: Chunk, read_options: ReadOptions) -> CellNormalizer:
        """Today's options come first. Nothing is detected anew, as a few records say less than their file."""
        if self.kind is None:
            return CellNormalizer()
        input_schema = InputSchema(tuple(columns.items()), is_plain=True)
        options = read_options.source.options
        # A value that had a type of its own was given its zone when it was read.
        found = normalizing.plan(input_schema, read_options, lambda: [sample])
        local = frozenset(at for at in found.local if input_schema.columns[at][1] == TEXT)
        numbers = [one for one in self.styles.values() if isinstance(one, NumberFormat)]
        of_file = replace(numbers[0], doubts_points=False, currency=None) if numbers else None
        wanted, styles = normalizing.typed_text(input_schema, read_options), dict(found.styles)
        for at, name in enumerate(columns):
            stored, datatype = self.styles.get(name), wanted.get(at) or self.inferred.get(name, NULL)
            if datatype.is_number and options.decimal_comma is not None and at in wanted:
                currency = stored.currency if isinstance(stored, NumberFormat) else None
                styles[at] = NumberFormat(options.decimal_comma, currency=currency)
            elif datatype.is_number and (style := stored if isinstance(stored, NumberFormat) else of_file):
                styles.setdefault(at, style)
            elif datatype.is_temporal and isinstance(stored, DateFormat):
                styles.setdefault(at, stored)
        return replace(found, styles=styles, local=local)


def described(
    shape: SourceShape, index: int, source: Input, input_schema: InputSchema, read_options: ReadOptions
) -> str:
    """The reading of one input of a batch, as JSON."""
    own = {one.spellings[index]: one for one in shape.columns if one.spellings[index] is not None}
    others = (one for one in shape.columns if one.spellings[index] is None)
    stored: dict[str, Any] = {
        "format": FORMAT,
        "columns": {name: _written(one.column.type) for name, one in own.items()},
        "inferred": {name: _written(one.inferred) for name, one in own.items() if one.inferred},
        "others": {one.name: _written(one.inferred or one.column.type) for one in others},
        "sparse": input_schema.sparse,
        "labels": source.labels,
        **_of_file(input_schema),
    }
    if read_options.has_personal_data and source.is_stored:
        stored["content"] = [source.content.digest, source.content.size]
    return json.dumps({key: value for key, value in stored.items() if value}, separators=(",", ":"))


def _of_file(input_schema: InputSchema) -> dict[str, Any]:
    names = [name for name, _ in input_schema.columns]
    file = input_schema.of_file if isinstance(input_schema, SchemaWithFolders) else input_schema
    if not isinstance(file, FileSchema):
        return {}
    styles = {names[at]: style for at, style in file.respelling.styles.items()}
    found: dict[str, Any] = {"kind": file.kind}
    if isinstance(input_schema, SchemaWithFolders):
        added = names[len(file.columns) :]
        found["folders"] = dict(zip(added, input_schema.values, strict=True))
        styles |= {added[at]: style for at, style in input_schema.respelling.styles.items()}
    if layout := getattr(file.own, "layout", None) if file.kind in ("csv", "tsv") else None:
        dialect = layout.dialect
        marks = {"delimiter": dialect.delimiter, "quote": dialect.quote}
        found["dialect"] = {name: mark.decode(errors="replace") for name, mark in marks.items()}
        found["dialect"] |= {"spaced": True} if dialect.spaced else {}
    return {**found, "styles": {name: asdict(style) for name, style in styles.items()}}


def _style(stored: dict[str, Any]) -> NumberFormat | DateFormat:
    if "patterns" in stored:
        return DateFormat(**{**stored, "patterns": tuple(stored["patterns"])})
    return NumberFormat(**stored)


def _written(datatype: DataType) -> Any:
    if datatype.kind is Kind.LIST:
        return [_written(datatype.element)]
    if datatype.kind is Kind.MAP:
        return [str(dt.TEXT), _written(datatype.value)]
    return {name: _written(one) for name, one in datatype.members} if datatype.is_nested else str(datatype)


def _type(written: Any) -> DataType:
    if isinstance(written, list):
        return (dt.list_of if len(written) == 1 else dt.map_of)(_type(written[-1]))
    if isinstance(written, dict):
        return dt.struct_of({name: _type(one) for name, one in written.items()})
    return NULL if written == str(NULL) else dt.parse_type(written)
