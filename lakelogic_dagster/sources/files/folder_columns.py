"""Columns that are written in a file's folders, as in `year=2024/region=north/`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.names import matches
from lakelogic_dagster.sources.cells import normalizing
from lakelogic_dagster.sources.cells.normalizing import CellNormalizer
from lakelogic_dagster.sources.cells.type_inference import infer_types
from lakelogic_dagster.sources.inputs import Chunk, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions

T = TypeVar("T")

_MISSING = ("", "__HIVE_DEFAULT_PARTITION__")


@dataclass(frozen=True, kw_only=True)
class SchemaWithFolders(InputSchema):
    """A file's own survey, with the columns of its folders after its own."""

    of_file: InputSchema
    values: tuple[str | None, ...]
    # By position among the values.
    respelling: CellNormalizer

    def completed(self, chunk: Chunk) -> Chunk:
        columns = _repeated(self.values, chunk.rows)
        if chunk.faults is not None:
            columns = [pc.if_else(pc.is_null(chunk.faults), column, None) for column in columns]
        added, own = self.respelling.apply(Chunk(chunk.rows, columns)), len(chunk.columns)
        return replace(
            chunk,
            columns=[*chunk.columns, *added.columns],
            originals={**chunk.originals, **_shifted(added.originals, own)},
            hints={**chunk.hints, **_shifted(added.hints, own)},
        )


@dataclass(frozen=True)
class FolderColumns:
    """The `name=value` folders above a file."""

    # Those that the source's path spells out. They may be anything, so only a field makes one a column.
    named: tuple[str, ...] = ()
    # Those that the search went through.
    searched: tuple[str, ...] = ()

    def added_to(self, input_schema: InputSchema, read_options: ReadOptions) -> InputSchema:
        named = {
            name: value for name, value in _pairs(self.named).items() if read_options.declared_type(name)
        }
        if not input_schema.columns or not (pairs := named | _pairs(self.searched)):
            return input_schema
        own = [name for name, _ in input_schema.columns]
        if not (pairs := {name: value for name, value in pairs.items() if not matches(name, own)}):
            return input_schema
        values = tuple(pairs.values())
        row, added = Chunk(1, _repeated(values, 1)), InputSchema(tuple((name, TEXT) for name in pairs))
        is_plain = normalizing.is_plain(row, normalizing.typed_text(added, read_options))
        plan = normalizing.plan(replace(added, is_plain=is_plain), read_options, lambda: [row])
        inferred = {} if read_options.fields else infer_types([plan.apply(row)], range(len(values)))
        kept = {field.name: getattr(input_schema, field.name) for field in fields(InputSchema)}
        return replace(
            SchemaWithFolders(**kept, of_file=input_schema, values=values, respelling=plan),
            columns=(*input_schema.columns, *added.columns),
            respelled=input_schema.respelled | {len(own) + at for at in plan.positions},
            inferred={**input_schema.inferred, **_shifted(inferred, len(own))},
            notes=(*input_schema.notes, f"from its folders: {', '.join(pairs)}"),
        )


def _shifted(by_position: Mapping[int, T], by: int) -> dict[int, T]:
    return {by + at: one for at, one in by_position.items()}


def _pairs(folders: Sequence[str]) -> dict[str, str | None]:
    split = (folder.partition("=") for folder in folders)
    return {
        unquote(name): None if value in _MISSING else unquote(value, errors="backslashreplace")
        for name, equals, value in split
        if name and equals
    }


def _repeated(values: Sequence[str | None], rows: int) -> list[pa.Array]:
    return [pa.repeat(pa.scalar(value, pa.large_string()), rows) for value in values]
