"""The columns by which a quarantined row can be replayed."""

import json

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.plan.columns.masking import Masks
from lakelogic_dagster.plan.flow.exploded_rows import OF_QUERY
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.stages import FinishedStage
from lakelogic_dagster.plan.quarantine_columns import CORRECTION_COLUMN, PART_COLUMN, READING_COLUMN
from lakelogic_dagster.plan.source_shape import CORRECTION, INPUT, KEPT_READING, RECORD_TEXT, SourceColumn
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr


def columns(flow: Flow, stage: FinishedStage, masks: Masks | None, made_id: Expr | None) -> dict[str, Expr]:
    """`made_id` tells a row that a query made from the others."""
    part = stage.part
    if made_id and stage.siblings:
        word = ops.when(ops.test("gt", stage.siblings, 1), ops.concat(OF_QUERY, made_id))
        part = ops.text("trim", ops.join_present(" ", [part, word]), " ")
    reading = _reading(flow, stage, masks) if stage.carried and flow.shape.inputs else ops.null(TEXT)
    kept = stage.carried.get(KEPT_READING.name)
    return {
        READING_COLUMN: ops.coalesce(kept, reading) if kept else reading,
        PART_COLUMN: ops.null(TEXT) if part == ops.lit("") else ops.when(ops.test("ne", part, ""), part),
        CORRECTION_COLUMN: stage.carried.get(CORRECTION.name) or ops.null(TEXT),
    }


def _reading(flow: Flow, stage: FinishedStage, masks: Masks | None) -> Expr:
    """The input's own JSON object, with the members that only the plan knows."""
    sources, carried = flow.shape.columns, stage.carried
    masked = [one for one in sources if masks and masks.set_aside(one.name, one.column) != one.column]
    shared = f',"masked":[{_names(masked)}]' if masked else ""
    openings = [one.reading.removesuffix("}") + shared for one in flow.shape.inputs]
    opening = ops.when(ops.not_null(carried[INPUT.name]), openings[0])
    members = [opening if len(set(openings)) == 1 else ops.pick(carried[INPUT.name], openings, TEXT)]
    if changed := [
        ops.when(ops.test("ne", carried[one.column.name], carried[one.original.name]), _names([one]))
        for one in sources
        if one.original
    ]:
        members += [ops.lit(',"respelled":['), ops.join_present(",", changed), ops.lit("]")]
    if text := carried.get(RECORD_TEXT.name):
        members.append(ops.when(ops.not_null(text), ',"is_malformed":true', ""))
    return ops.concat(*members, "}")


def _names(sources: list[SourceColumn]) -> str:
    """As any of the batch's inputs spells them."""
    names = (name for one in sources for name in (one.name, *one.spellings) if name is not None)
    return ",".join(map(json.dumps, dict.fromkeys(names)))
