"""Cutting a plan into stages: where rows leave, as removed or as quarantined, and where they multiply."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lakelogic_dagster.datatypes import INT64
from lakelogic_dagster.plan.flow import exploded_rows
from lakelogic_dagster.plan.model import ROWS, RowCountChange, Tally
from lakelogic_dagster.plan.source_shape import FAULT, INPUT, LEFT_OUT, RECORD, RECORD_TEXT, DecisionNeeds
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, SortKey, Window
from lakelogic_dagster.sql.ir.relations import Relation, Scan, Sort

# The trace's names for the rows that were discarded in quarantine, and for those that a replay leaves alone.
DISCARDED, NOT_REPLAYED = "discarded", "not replayed"


@dataclass(frozen=True)
class RowCheck:
    """One rule or cast as a column that says whether a row fails it, with the reason to give."""

    tally: Tally
    failed: Expr
    reason: Expr
    # Reasons are listed in this order.
    rank: tuple[int, int]
    skipped: Expr = ops.FALSE

    @property
    def category(self) -> str:
        return self.tally.rule.category if self.tally.rule else "schema"

    @property
    def quarantines(self) -> bool:
        return self.tally.rule is None or self.tally.rule.severity == "error"


def _unfit(verdicts: Iterable[RowCheck]) -> Expr:
    return ops.any_of(*(verdict.failed for verdict in verdicts if verdict.tally.rule is None))


@dataclass(frozen=True)
class Duplicates:
    """One deduplication, by the columns of its stage's result."""

    stage: int
    on: dict[str, Column]
    sort_by: dict[str, Column]
    competes: Column


@dataclass(frozen=True)
class FinishedStage:
    """A finished stage, before its outputs are chosen. Its expressions read the query's result."""

    row_count: RowCountChange
    query: Relation
    columns: dict[str, Column]
    carried: dict[str, Column]
    # The carried columns that tell a row from all others, unless it has `made_from`.
    position: tuple[str, ...]
    # Which of its record's rows each is.
    part: Expr
    verdicts: tuple[RowCheck, ...] = ()
    is_bad: Expr = ops.FALSE
    is_removed: Expr = ops.FALSE
    # For rows that a query made: their values before any cast, and which of equal rows each is.
    made_from: dict[str, Column] | None = None
    copy: Column | None = None
    # And how many rows their record has, if they still have one.
    siblings: Column | None = None

    @property
    def is_unfit(self) -> Expr:
        return _unfit(self.verdicts)

    def rows(self, names: ColumnFactory, condition: Expr) -> Builder:
        rows = Builder(Scan(ROWS, self.query.columns), names)
        if condition != ops.TRUE:
            rows.filter(condition)
        return rows

    def passing(self, names: ColumnFactory) -> Builder:
        return self.rows(names, ops.not_(ops.any_of(self.is_bad, self.is_removed)))


class Stages:
    """The stages so far, and the rows as they stand in the one that is being built."""

    def __init__(self, physical: tuple[Column, ...], masked: Container[str]) -> None:
        """`masked` names the columns that a row's id must not depend on."""
        self.names, self._masked = ColumnFactory(), masked
        self.finished: list[tuple[FinishedStage, Relation]] = []
        self.columns: dict[str, Column] = {}
        self.carried = {column.name: column for column in physical}
        self.position: tuple[str, ...] = (INPUT.name, RECORD.name)
        self.levels: tuple[exploded_rows.ExplodeLevel, ...] = ()
        # The windows that look no further than a row's own record, or its duplicates.
        self.own_windows: set[Column] = set()
        self.verdicts: list[RowCheck] = []
        self.deduplications: list[Duplicates] = []
        # The columns that came out of the last query through a `*`.
        self.starred: frozenset[str] = frozenset()
        self._made_from: dict[str, Column] | None = None
        self._begin(physical)

    def _begin(self, columns: tuple[Column, ...]) -> None:
        self.rows = Builder(Scan(ROWS, columns), self.names)
        self._row_count = RowCountChange()
        self._order: tuple[SortKey, ...] = ()

    @property
    def table(self) -> NamedRelation:
        return NamedRelation(self.rows.relation, dict(self.columns), self.carried, self.position)

    @property
    def is_unfit(self) -> Expr:
        """Whether a row is bound for quarantine as malformed or mistyped. No step may remove such a row."""
        return _unfit(self.verdicts)

    @property
    def rows_are_records(self) -> bool:
        """Whether each row has a position of its own."""
        return self._made_from is None

    def note_column_step(self, name: str) -> None:
        row_count = self._row_count
        if row_count.step:
            self._row_count = replace(row_count, after=(*row_count.after, name))
        else:
            self._row_count = replace(row_count, before=(*row_count.before, name))

    def claim(self, step: str, *, reshapes: bool = False) -> None:
        """Give a step a stage of its own, so that its rows are counted apart.

        Bad rows leave before a step that reshapes: multiplied or aggregated, they would not be the record.
        """
        if reshapes and self.verdicts:
            self.split()
        elif self._row_count.step:
            self.remove(ops.FALSE)
        self._row_count = replace(self._row_count, step=step, reshapes=reshapes)

    def remove(self, condition: Expr, keeping: Sequence[Column] = ()) -> None:
        """End the stage, without the rows that meet a condition. Verdicts so far travel on."""
        flag = condition if condition == ops.FALSE else self.rows.add(condition)
        judged = self._closed([flag, *keeping], is_removed=flag)
        self._go_on(judged, [*keeping, *self._verdict_columns(), *(self._made_from or {}).values()])

    def split(self) -> None:
        """End the stage, and begin one on the rows that passed."""
        judged = self.finish()
        self.verdicts = []
        self.carried = {
            key: one for key, one in self.carried.items() if key not in (FAULT.name, RECORD_TEXT.name)
        }
        self._made_from = None if self._made_from is None else dict(self.columns)
        self._go_on(judged, ())

    def finish(self) -> FinishedStage:
        verdicts = tuple(sorted(self.verdicts, key=lambda verdict: verdict.rank))
        is_bad = ops.any_of(*(verdict.failed for verdict in verdicts if verdict.quarantines))
        is_bad = is_bad if is_bad == ops.FALSE else self.rows.add(is_bad)
        copy = siblings = None
        if self._made_from is not None and is_bad != ops.FALSE:
            values = [one for name, one in self._made_from.items() if name not in self._masked]
            alike = (*self._position_columns, *(column for column in values if not column.type.is_nested))
            copy = self.window(Aggregate(INT64, "row_number"), alike)
            siblings = self.window(ops.COUNT_ROWS, self._position_columns) if self.carried else None
        self._row_count = replace(self._row_count, splits=True)
        flags = [is_bad, *filter(None, (copy, siblings))]
        return self._closed(flags, verdicts=verdicts, is_bad=is_bad, copy=copy, siblings=siblings)

    def become(self, result: NamedRelation, *, one_per_record: bool) -> None:
        """Go on with the result of a query, after `claim`."""
        self.rows.reset(result.relation)
        self.columns, self.carried, self.position = result.columns, result.carried, result.position
        self._order, self.starred = result.order, result.starred
        if self._made_from is not None or not one_per_record:
            self._made_from = dict(self.columns)

    def window(self, function: Aggregate, partition: Iterable[Expr], order: Iterable[SortKey] = ()) -> Column:
        column = self.rows.add(Window(INT64, function, tuple(partition), tuple(order)))
        self.own_windows.add(column)
        return column

    def number_parts(self, step: str, part: Column, count: Column, joined: Mapping[str, Column] = {}) -> None:
        """Each row has become `count` rows, which `part` tells apart."""
        if self.carried:
            key = f"part_{len(self.position)}"
            plain = (one for name, one in joined.items() if name not in self._masked)
            values = {f"{key}_{at}": column for at, column in enumerate(plain)}
            self.levels += (exploded_rows.ExplodeLevel(step, key, f"{key}_of", tuple(values)),)
            self.carried = {**self.carried, key: part, f"{key}_of": count, **values}
            self.position = (*self.position, key)

    def leave_out(self, decided: DecisionNeeds | None) -> None:
        """Take out the records, or the rows just made of them, that decisions in quarantine name."""
        if decided and (decided.leaves_out_parts if self.levels else decided.leaves_out_records):
            self.claim(NOT_REPLAYED if decided.is_replay else DISCARDED)
            self.remove(
                exploded_rows.is_listed(
                    exploded_rows.part_of(self.levels, self.carried), self.carried[LEFT_OUT.name]
                )
            )

    @property
    def _position_columns(self) -> list[Column]:
        return [self.carried[name] for name in self.position]

    def _verdict_columns(self) -> list[Column]:
        parts = [part for one in self.verdicts for part in (one.failed, one.skipped, one.reason)]
        return [column for part in parts for column in part.walk() if isinstance(column, Column)]

    def _closed(self, flags: list[Expr], **outcome: Any) -> FinishedStage:
        order = self._order
        if not order and not self.rows.relation.is_rowwise:
            order = tuple(map(SortKey, self._position_columns))
        if order:
            self.rows.reset(Sort(self.rows.relation, order))
        needed = [*self.columns.values(), *self.carried.values(), *(self._made_from or {}).values()]
        needed += [*self._verdict_columns(), *(flag for flag in flags if isinstance(flag, Column))]
        query, columns = self.rows.keep(needed), dict(self.columns)
        part = exploded_rows.part_of(self.levels, self.carried)
        return FinishedStage(
            self._row_count,
            query,
            columns,
            self.carried,
            self.position,
            part,
            made_from=self._made_from,
            **outcome,
        )

    def _go_on(self, judged: FinishedStage, more: Iterable[Column]) -> None:
        passed = judged.passing(self.names).keep([*self.columns.values(), *self.carried.values(), *more])
        self.finished.append((judged, passed))
        self._begin(passed.columns)
