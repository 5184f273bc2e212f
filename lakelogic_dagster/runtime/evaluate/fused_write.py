"""The last stage as one pass that writes the good rows, counts, and keeps only the other rows."""

from collections.abc import Callable
from typing import TypeAlias

from lakelogic_dagster.datatypes import BOOLEAN
from lakelogic_dagster.engines.protocol import FusedColumns, FusedResult, Piece
from lakelogic_dagster.plan.model import Stage
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.ir.relations import Filter, Group, Project, Relation, Scan

WriteFused: TypeAlias = Callable[[Piece, FusedColumns], FusedResult]


class FusedWrite:
    """The last stage, rewritten so that one pass writes the good rows and counts the rest."""

    def __init__(self, stage: Stage, write_fused: WriteFused) -> None:
        self._write_fused = write_fused
        (group,) = (step for step in stage.counts.walk() if isinstance(step, Group))
        conditions: dict[Expr, Expr] = {column: one.args[0] for column, one in group.aggregates if one.args}
        # The first count is of all rows, and one that no row can meet is a constant.
        self._conditions = [conditions.get(value) for value in stage.counts.expressions[1:]]
        self._flags = {
            one: one if isinstance(one, Column) else Column(BOOLEAN, f"flag{at}")
            for at, one in enumerate(conditions.values())
        }
        passed = _for_all_rows(stage.passed, stage.query)
        assert isinstance(passed, Project) and stage.passed.is_rowwise
        passes = ops.all_of(*(step.condition for step in stage.passed.walk() if isinstance(step, Filter)))
        self._columns = FusedColumns(
            Column(BOOLEAN, "is_written"), passed.columns, stage.query.columns, tuple(self._flags.values())
        )
        outputs = {
            **{column: column for column in stage.query.columns},
            **{flag: condition for condition, flag in self._flags.items()},
            **dict(passed.outputs),
            self._columns.is_written: passes,
        }
        # To run in place of the stage's own.
        self.query = Project(passed.input, tuple(outputs.items()))

    def apply(self, piece: Piece) -> tuple[tuple[int, ...], Piece]:
        """The stage's counts, and its result without the rows that are written."""
        rows, flagged, rest = self._write_fused(piece, self._columns)
        counts = dict(zip(self._flags, flagged, strict=True))
        return (rows, *(0 if one is None else counts[one] for one in self._conditions)), rest


def _for_all_rows(step: Relation, result: Relation) -> Relation:
    """No operation fails, so a bad row's published values can be computed and not used."""
    if isinstance(step, Scan):
        return result
    if isinstance(step, Filter):
        return _for_all_rows(step.input, result)
    return step.with_inputs(lambda below: _for_all_rows(below, result))
