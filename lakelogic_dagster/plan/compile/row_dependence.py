"""Whether what becomes of a record depends on the others, in a way that no change log can follow."""

from collections.abc import Sequence

from lakelogic_dagster.plan.columns.masking import Masks
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.stages import FinishedStage
from lakelogic_dagster.plan.model import ROWS
from lakelogic_dagster.sql.ir.expressions import Window
from lakelogic_dagster.sql.ir.relations import Combine, Group, Join, Relation, Sort, Subquery


def combines_rows(flow: Flow, stages: Sequence[FinishedStage], masks: Masks) -> bool:
    for duplicates in flow.deduplications:
        # The log could not keep what they are sorted by, or tell which row is meant.
        sorts_by_masked = any(masks.set_aside(name, one) != one for name, one in duplicates.sort_by.items())
        if sorts_by_masked or stages[duplicates.stage].made_from is not None:
            return True
    queries = (stage.query for stage in stages if not stage.query.is_rowwise)
    return not stages[-1].carried or any(_combines(step, flow) for one in queries for step in one.walk())


def _combines(step: Relation, flow: Flow) -> bool:
    if any(isinstance(part, Subquery) and ROWS in part.relation.tables for part in step.parts):
        return True
    if ROWS not in step.tables:
        return False
    if isinstance(step, Join):
        ours, theirs = ROWS in step.left.tables, ROWS in step.right.tables
        row_by_row = ("inner", *(("left", "semi", "anti") if ours else ("right",)))
        return (theirs and (ours or step.as_of)) or step.kind not in row_by_row
    if isinstance(step, Sort):
        return step.limit is not None or bool(step.offset)
    windows = (column for column, value in step.assignments if value.contains(Window))
    return isinstance(step, Group | Combine) or any(column not in flow.own_windows for column in windows)
