"""Reading a source as a run does: first as it is written, then through the types that were proposed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.inference.cells import CellCounts
from lakelogic_dagster.authoring.inference.nested_types import ObjectKeys
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.source import Source
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.engines.registry import create_engine
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import spaced_key
from lakelogic_dagster.plan.source_shape import RunStamp
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.cells.pii_detection import PersonalValues, is_personal_text
from lakelogic_dagster.sources.inputs import Delivery, Input, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values.text_columns import present

# These would change the cells, which are wanted as they are written.
_RESPELLING = {"null_values", "date_formats", "timezone"}


@dataclass
class SeenColumn:
    name: str
    # The source's own type.
    type: DataType
    # False if its header is blank or repeats another's, so that no field can match it.
    is_addressable: bool
    objects: ObjectKeys
    cells: CellCounts = field(default_factory=CellCounts)
    personal: PersonalValues = field(default_factory=PersonalValues)


@dataclass(frozen=True)
class RawSample:
    """The source as it is written, before any type is proposed."""

    rows: int
    columns: list[SeenColumn]
    # One for each file. A table, a database or a frame has none.
    dialects: list[Mapping[str, object]]

    @property
    def is_delimited(self) -> bool:
        return bool(self.dialects) and all("delimiter" in dialect for dialect in self.dialects)

    @property
    def has_header(self) -> bool:
        return bool(self.dialects) and all("skip_rows" in dialect for dialect in self.dialects)


def first_look(inputs: Sequence[Input], source: Source) -> RawSample:
    options = type(source.options)(**source.options.model_dump(exclude=_RESPELLING, exclude_unset=True))
    read_options = ReadOptions(source.model_copy(update={"options": options}), has_personal_data=True)
    batch = Batch([Delivery(one) for one in inputs], read_options)
    if not batch.shape.columns:
        raise SourceError(
            f"{inputs[0].name}: it has no columns to infer a contract from. Give a source with data."
        )
    nameless = {
        key
        for input_schema in batch.input_schemas
        for key in _nameless(input_schema, is_headed=options.is_headed)
    }
    columns = [
        SeenColumn(
            one.name,
            one.column.type,
            spaced_key(one.name) not in nameless,
            ObjectKeys(one.column.type, may_be_json=any(each.sparse for each in batch.input_schemas)),
        )
        for one in batch.shape.columns
    ]
    missing = pa.array(source.options.missing_texts, pa.large_string())
    for table in batch.tables():
        for seen, one in zip(columns, batch.shape.columns, strict=True):
            seen.objects.add(whole := table[one.as_written.name].combine_chunks())
            for cells in _texts_in(whole, seen.type):
                values = present(cells)
                values = values.filter(pc.invert(pc.is_in(values, missing)))
                seen.personal.add(values)
                if seen.type == dt.TEXT:
                    seen.cells.add(values)
    dialects = [one.detected_options for one in batch.input_schemas if one.detected_options is not None]
    return RawSample(batch.rows, columns, dialects)


def _nameless(input_schema: InputSchema, *, is_headed: bool) -> Iterator[str]:
    """What a batch calls the columns whose header is blank or repeated."""
    keys = [spaced_key(name) for name, _ in input_schema.columns]
    yield from (f"column_{position}" for position, key in enumerate(keys, 1) if is_headed and not key)
    for key, count in Counter(filter(None, keys)).items():
        if count > 1:
            yield from (key, *(f"{key}_{number}" for number in range(2, count + 1)))


def _texts_in(cells: pa.Array, datatype: DataType) -> Iterator[pa.Array]:
    """Text at any depth, and the integers that are long enough to be a card's number."""
    if datatype == dt.TEXT:
        yield cells
    elif datatype == dt.INT64 and (pc.max(cells).as_py() or 0) > 10**12:
        yield cells.cast(pa.large_string())
    elif datatype.kind in (Kind.LIST, Kind.MAP):
        yield from _texts_in(cells.flatten(), datatype.element)
    elif datatype.kind is Kind.STRUCT:
        yield pa.array([name for name, _ in datatype.members if is_personal_text(name)], pa.large_string())
        for member, (_, inner) in zip(cells.flatten(), datatype.members, strict=True):
            yield from _texts_in(member, inner)


@dataclass(frozen=True)
class TrialRun:
    """What fails when the source is read with the proposed types."""

    quarantined: int
    malformed: int
    # By field.
    mismatches: Mapping[str, int]


def try_contract(contract: Contract, inputs: Sequence[Input], take: Callable[[Any], None]) -> TrialRun:
    """`take` gets the good rows, a Polars frame at a time."""
    engine = create_engine("polars")
    batch = Batch([Delivery(one) for one in inputs], ReadOptions.of(contract))
    compiled = CompiledBatch(contract, engine, batch, {}, RunStamp())
    stages = compiled.evaluate(
        Sinks(good=lambda piece: take(engine.export([piece], compiled.plan.good_schema)))
    ).stages
    failed: Counter[str] = Counter()
    for totals in stages:
        failed.update({tally.name: count for tally, count in totals.failed.items()})
    mismatches = {
        one.name: failed[f"Type Mismatch: {one.name} cannot be cast to {one.type}"] for one in contract.fields
    }
    return TrialRun(sum(totals.quarantined for totals in stages), failed["Malformed record"], mismatches)
