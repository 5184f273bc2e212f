"""The columns of the rows that are set aside: quarantined ones, and those that a step removed."""

from collections.abc import Mapping, Sequence

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.contract.sections.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import INT64, NULL, TEXT, TIMESTAMP, Schema
from lakelogic_dagster.plan.columns import replay_columns
from lakelogic_dagster.plan.columns.delivery_tracking import delivery_of
from lakelogic_dagster.plan.columns.masking import Masks, redacted
from lakelogic_dagster.plan.flow.exploded_rows import digest_of
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.stages import FinishedStage
from lakelogic_dagster.plan.quarantine_columns import (
    ACTIVE,
    BOOKKEEPING,
    FOR_REPLAY,
    INPUT_COLUMN,
    ONE_TEXT,
    PART_COLUMN,
    ROW_COLUMN,
    SOURCE_COLUMN,
)
from lakelogic_dagster.plan.source_shape import (
    DELIVERY_COLUMN,
    INPUT,
    KEPT_RAW,
    RECORD,
    RECORD_TEXT,
    SourceShape,
)
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr, Literal
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.types.field_casts import fit
from lakelogic_dagster.sql.types.to_text import json_key, json_object, json_record, to_json

REMOVED_BY = "_lakelogic_removed_by"
_REMOVAL: Schema = {REMOVED_BY: TEXT, SOURCE_COLUMN: TEXT, ROW_COLUMN: INT64}


class RejectedRows:
    """The columns of quarantined and removed rows.

    Rows from before a step and after it share one table, so it has the columns of both.
    """

    def __init__(self, flow: Flow, stages: Sequence[FinishedStage], masks: Masks) -> None:
        self._flow, self._shape, self._masks = flow, flow.shape, masks
        policy = flow.contract.quarantine
        self._quarantine_masks = None if policy.keep_unmasked or not masks else masks
        drops = bool(flow.fields) and flow.contract.schema_policy.unknown_fields == "drop"
        bookkeeping = {
            name: one for name, one in BOOKKEEPING.items() if name != ONE_TEXT or policy.include_error_reason
        }
        bookkeeping |= FOR_REPLAY
        bookkeeping |= {PARTITION_COLUMN: TEXT} if flow.contract.is_partitioned else {}
        self._undated = stages[: flow.stages_without_partition]
        self.quarantine_schema = self._schema(
            [one for one in stages if one.row_count.splits and not drops], bookkeeping
        )
        self.tracking: Schema = {DELIVERY_COLUMN: INT64} if flow.stamp.load else {}
        is_replay = flow.shape.decided and flow.shape.decided.is_replay
        removal = _REMOVAL | ({INPUT_COLUMN: TEXT, PART_COLUMN: TEXT} if is_replay else {})
        self.removed_schema = self._schema([one for one in stages if one.is_removed != ops.FALSE], removal)

    def _schema(self, stages: Sequence[FinishedStage], own: Schema) -> Schema:
        fields = self._flow.fields
        schema: Schema = {name: field.datatype for name, field in fields.items() if name.lower() not in own}
        spelling = {name.lower(): name for name in schema}
        for stage in reversed(stages):
            for written, column in stage.columns.items():
                name = spelling.setdefault(written.lower(), written)
                if name not in fields and name.lower() not in (*own, DELIVERY_COLUMN):
                    schema[name] = dt.holding_both(schema.get(name, NULL), column.type)
        return schema | own

    def _rows(
        self, stage: FinishedStage, flag: Expr, schema: Schema, own: Mapping[str, Expr], masks: Masks | None
    ) -> Relation:
        columns = {name.lower(): column for name, column in stage.columns.items()}

        def value(name: str) -> Expr:
            if name in own or (column := columns.get(name.lower())) is None:
                return own.get(name) or ops.null(schema[name])
            typed = column if column.type == schema[name] else fit(column, schema[name], drops_members=True)
            return masks.set_aside(name, column, typed) if masks else typed

        return stage.rows(self._flow.names, flag).select(map(value, schema))

    def removed(self, stage: FinishedStage) -> Relation | None:
        if stage.is_removed == ops.FALSE:
            return None
        values = (ops.lit(stage.row_count.step or ""), source_name(stage, self._shape), _record(stage))
        own = dict(zip(_REMOVAL, values, strict=True))
        if self._shape.decided and self._shape.decided.is_replay:
            own |= {INPUT_COLUMN: self._input_id(stage), PART_COLUMN: stage.part}
        return self._rows(stage, stage.is_removed, self.removed_schema, own, self._masks)

    def _input_id(self, stage: FinishedStage) -> Expr:
        shape = self._shape
        return ops.coalesce(per_input(stage.carried, [one.id for one in shape.inputs], TEXT), shape.id)

    def quarantined(self, stage: FinishedStage) -> Relation | None:
        if stage.is_bad == ops.FALSE:
            return None
        own = self._bookkeeping(stage)
        is_undated = any(stage is other for other in self._undated)
        # Every partition finds a row without a date, so it is of no delivery.
        if self.tracking and not is_undated:
            own[DELIVERY_COLUMN] = delivery_of(self._flow, stage)
        if self._flow.contract.is_partitioned:
            own[PARTITION_COLUMN] = Literal(TEXT, None if is_undated else self._flow.partition_key)
        schema = self.quarantine_schema | self.tracking
        return self._rows(stage, stage.is_bad, schema, own, self._quarantine_masks)

    def _bookkeeping(self, stage: FinishedStage) -> dict[str, Expr]:
        shape, stamp, masks = self._shape, self._flow.stamp, self._quarantine_masks
        verdicts = [verdict for verdict in stage.verdicts if verdict.quarantines]
        reasons = _present([ops.when(verdict.failed, verdict.reason) for verdict in verdicts])
        input_id, made_id = self._input_id(stage), None
        identity = [input_id, *(ops.convert(stage.carried[name], TEXT) for name in stage.position[1:])]
        forms: list[Expr] = [self._as_read(stage)] if stage.carried else []
        if text := stage.carried.get(RECORD_TEXT.name):
            # Nothing says where in a malformed record the masked values are.
            forms.insert(0, redacted(text) if masks else text)
        if kept := stage.carried.get(KEPT_RAW.name):
            forms.insert(0, kept)
        if stage.made_from is not None and stage.copy:
            made = json_object(
                {name: masks.set_aside(name, one) if masks else one for name, one in stage.made_from.items()}
            )
            forms.append(made)
            made_id = ops.concat(digest_of(made), "-", ops.convert(stage.copy, TEXT))
            identity.append(made_id)
        values = (
            reasons,
            _present([ops.when(verdict.failed, verdict.category) for verdict in verdicts]),
            ops.text("list_join", reasons, "; "),
            ops.coalesce(*forms),
            source_name(stage, shape),
            _record(stage),
            input_id,
            ops.join_present("-", identity),
            ops.lit(stamp.run_id),
            Literal(TIMESTAMP, stamp.now),
            ops.lit(ACTIVE),
            ops.FALSE,
        )
        return dict(zip(BOOKKEEPING, values, strict=True)) | replay_columns.columns(
            self._flow, stage, masks, made_id
        )

    def _as_read(self, stage: FinishedStage) -> Expr:
        """The record as JSON, with the columns of its own input, spelled as they are there."""
        masks, carried, shape = self._quarantine_masks, stage.carried, self._shape
        values = []
        for source in shape.columns:
            written = carried[source.as_written.name]
            values.append(masks.set_aside(source.name, source.column, written) if masks else written)
        spellings = set(zip(*(source.spellings for source in shape.columns), strict=True))
        names = [name for name in spellings.pop() if name is not None] if len(spellings) == 1 else []
        if len(set(names)) == len(values) and not any(one.sparse for one in shape.inputs):
            record = json_record(dict(zip(names, values, strict=True)))
        else:
            record = self._by_input(carried, values)
        return ops.when(ops.not_null(carried[INPUT.name]), record)

    def _by_input(self, carried: Mapping[str, Column], values: Sequence[Expr]) -> Expr:
        """For records that do not all have the same members."""
        nulls = [None if one.sparse else "null" for one in self._shape.inputs]
        null = per_input(carried, nulls, TEXT) if None in nulls else ops.lit("null")
        pairs = []
        for source, value in zip(self._shape.columns, values, strict=True):
            keys = [None if spelling is None else json_key(spelling) for spelling in source.spellings]
            key = Literal(TEXT, keys[0]) if len(set(keys)) == 1 else per_input(carried, keys, TEXT)
            pairs.append(ops.concat(key, ops.coalesce(to_json(value), null)))
        return ops.concat("{", ops.join_present(",", pairs), "}")


def source_name(stage: FinishedStage, shape: SourceShape) -> Expr:
    return per_input(stage.carried, [one.name for one in shape.inputs], TEXT)


def per_input(carried: Mapping[str, Column], values: Sequence[object], datatype: dt.DataType) -> Expr:
    """Each row's value, given one for each input. NULL for a row that an aggregate made."""
    return ops.pick(carried[INPUT.name], values, datatype) if carried and values else ops.null(datatype)


def _record(stage: FinishedStage) -> Expr:
    return stage.carried.get(RECORD.name) or ops.null(INT64)


def _present(values: list[Expr]) -> Expr:
    return ops.call("list_present", dt.list_of(TEXT), ops.call("make_list", dt.list_of(TEXT), *values))
