"""The last stage as one pass that writes the good rows, counts, and keeps only the other rows."""

from collections.abc import Callable
from typing import TypeAlias

from lakelogic_dagster.engines.protocol import FusedColumns, FusedResult, FusedWriter, Piece
from lakelogic_dagster.plan.model import Stage
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Filter, Group, Project, Relation, Scan

WriteFused: TypeAlias = Callable[[Piece, FusedColumns], FusedResult]


class FusedWrite:
    """The last stage, rewritten so that one pass writes the good rows and counts the rest."""

    def __init__(self, stage: Stage, engine: FusedWriter, write_fused: WriteFused) -> None:
        self._write_fused = write_fused
        (group,) = (step for step in stage.counts.walk() if isinstance(step, Group))
        conditions: dict[Expr, Expr] = {column: one.args[0] for column, one in group.aggregates if one.args}
        # The first count is of all rows, and one that no row can meet is a constant.
        self._conditions = [conditions.get(value) for value in stage.counts.expressions[1:]]
        passed = _for_all_rows(stage.passed, _without_choice(stage.query))
        assert isinstance(passed, Project) and stage.passed.is_rowwise
        passes = ops.all_of(*(step.condition for step in stage.passed.walk() if isinstance(step, Filter)))
        self._columns = FusedColumns(
            passes, passed.expressions, stage.query.columns, tuple(dict.fromkeys(conditions.values()))
        )
        # To run in place of the stage's own.
        self.query = engine.fused_query(passed.input, self._columns)

    def apply(self, piece: Piece) -> tuple[tuple[int, ...], Piece]:
        """The stage's counts, and its result without the rows that are written."""
        rows, flagged, rest = self._write_fused(piece, self._columns)
        counts = dict(zip(self._columns.flags, flagged, strict=True))
        return (rows, *(0 if one is None else counts[one] for one in self._conditions)), rest


def _without_choice(query: Relation) -> Relation:
    """A last step that only chooses columns would copy each row once more."""
    return query.input if isinstance(query, Project) and query.expressions == query.columns else query


def _for_all_rows(step: Relation, result: Relation) -> Relation:
    """No operation fails, so a bad row's published values can be computed and not used."""
    if isinstance(step, Scan):
        return result
    if isinstance(step, Filter):
        return _for_all_rows(step.input, result)
    return step.with_inputs(lambda below: _for_all_rows(below, result))
