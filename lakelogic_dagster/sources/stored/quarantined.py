"""Records from the quarantine as an input, read as their own input was."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from lakelogic_dagster.datatypes import DATE, FLOAT, NULL, TEXT, TIMESTAMP, DataType
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.sources.decisions import Cell
from lakelogic_dagster.sources.inputs import Chunk, Delivery, Input, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.stored.read_settings import ReadSettings
from lakelogic_dagster.sources.values import raw_records
from lakelogic_dagster.sources.values.python_values import as_text
from lakelogic_dagster.sql.types import grammar

# In these a number or a date can be a value of its own type, which no style applies to.
_WITH_TYPES = ("json", "jsonl", "xlsx", "parquet")


@dataclass(frozen=True)
class QuarantinedRecord:
    number: int
    cells: Mapping[str, Any]
    # The cells that the reader changed.
    respelled: Sequence[str] = ()
    fault: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class QuarantinedDelivery(Delivery):
    """Its rows keep the ids that their input gave them."""

    @property
    def id(self) -> str:
        return self.input.content.digest


class QuarantinedInput(Input):
    is_stored = False

    def __init__(
        self, name: str, input_id: str, reading: ReadSettings, records: Sequence[QuarantinedRecord]
    ) -> None:
        self.name, self.labels = name, reading.labels
        self._id, self._reading, self._records = input_id, reading, records

    @property
    def content(self) -> Content:
        return Content(self._id)

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        reading, records = self._reading, self._records
        values = {name: [record.cells.get(name) for record in records] for name in reading.columns}
        types = {name: raw_records.holding(values[name], one) for name, one in reading.columns.items()}
        chunk = Chunk(
            len(records),
            [raw_records.column_of(values[name], datatype) for name, datatype in types.items()],
            pa.array([record.fault for record in records], pa.large_string()),
            pa.array([record.text for record in records], pa.large_string()),
            numbers=pa.array([record.number for record in records], pa.int64()),
        )
        respelling = reading.respelling(types, chunk, read_options)
        names, respelled = list(types), respelling.positions
        typed = {
            at: pa.array([_had_a_type(record, names[at]) for record in records], pa.bool_())
            for at in respelling.styles
            if reading.kind in _WITH_TYPES
        }
        self._chunk = respelling.apply(replace(chunk, typed=typed))
        # Beside a model, only a database gives text a type.
        typed_anyway = respelled | {
            at for at, name in enumerate(names) if name in reading.inferred and not reading.kind
        }
        inferred = {
            at: reading.inferred.get(name, types[name])
            for at, name in enumerate(names)
            if not read_options.fields or (at in typed_anyway and not read_options.declared_type(name))
        }
        columns = tuple((name, TEXT if at in respelled else types[name]) for at, name in enumerate(names))
        return InputSchema(columns, reading.sparse, inferred, respelled, notes=("from quarantine",))

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        yield self._chunk


def _had_a_type(record: QuarantinedRecord, name: str) -> bool:
    """The stored record does not say. A plain value that the reader left as it was is left so again."""
    text = as_text(record.cells.get(name)) or ""
    is_plain = any(grammar.read_constant(text, one) is not None for one in (FLOAT, DATE, TIMESTAMP))
    return is_plain and name not in record.respelled


def corrected_cells(
    reading: ReadSettings, corrections: Sequence[Mapping[str, Any]], read_options: ReadOptions
) -> list[dict[str, Cell]]:
    """Text is read as the input's own text is. A number or a boolean stands for itself."""
    names = list(dict.fromkeys(name for cells in corrections for name in cells))
    values = [[cells.get(name) for cells in corrections] for name in names]
    is_text = [reading.columns.get(name, TEXT) in (TEXT, NULL) for name in names]
    written = [raw_records.column_of(column, TEXT) for column in values]
    typed = {
        at: pa.array([type(value) is not str or not is_text[at] for value in column], pa.bool_())
        for at, column in enumerate(values)
    }
    chunk = Chunk(len(corrections), written, typed=typed)
    chunk = reading.respelling(dict.fromkeys(names, TEXT), chunk, read_options).apply(chunk)
    no_hints = pa.nulls(len(corrections))
    columns = {
        name: list(
            zip(
                *(one.to_pylist() for one in (chunk.columns[at], written[at], chunk.hints.get(at, no_hints))),
                strict=True,
            )
        )
        for at, name in enumerate(names)
    }
    return [{name: Cell(*columns[name][at]) for name in cells} for at, cells in enumerate(corrections)]
