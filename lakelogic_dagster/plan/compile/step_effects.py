"""What each step will do to the columns, which decides when a field is cast and when a rule applies.

It is found by running the steps once over columns that have no types.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lakelogic_dagster.contract.sections import steps as written
from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.row_checks import condition_of
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.steps import PlannedStep
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir.column_tracing import ColumnTracer
from lakelogic_dagster.sql.ir.expressions import Call, Column
from lakelogic_dagster.sql.ir.relations import columns_read


@dataclass(frozen=True)
class _Effect:
    """What one step does to the columns."""

    step: PlannedStep
    outputs: frozenset[str]
    # Outputs that are not a copy of the input of the same name.
    written: frozenset[str]
    # Of those, the ones computed from that input as a typed value, and not as text.
    need_their_type: frozenset[str]
    # Outputs that the step names, as against those that only pass through.
    made: frozenset[str]
    renamed: dict[str, str]


class StepEffects:
    """What the steps still to come will read, write and rename."""

    def __init__(self, untyped: Flow, steps: Sequence[PlannedStep]) -> None:
        self._flow, self._effects = untyped, list[_Effect]()
        self._is_whole = True
        for step in steps:
            before = dict(untyped.columns)
            try:
                step.apply(untyped)
            except SqlError:
                self._is_whole = False  # The real pass reports it.
                break
            self._effects.append(_effect(step, before, untyped))

    def _fate(self, name: str, index: int) -> tuple[str, list[_Effect]]:
        """A column's last name, and the steps that write it until then."""
        writes = []
        for effect in self._effects[index:]:
            if name in effect.renamed:
                name = effect.renamed[name]
            elif name in effect.written:
                writes.append(effect)
                if not effect.step.kind.repairs:
                    break
            elif name not in effect.outputs:
                break
        return name, writes

    def to_cast_before(self, index: int, flow: Flow) -> dict[str, str]:
        """Columns, each with the field whose type it takes.

        That happens once no later step would repair or replace it, or when a step needs its type.
        """
        step = self._effects[index].step if index < len(self._effects) else None
        compared = _compared_by(step) if step else None
        needed = {found for name in compared or () for found in matches(name, flow.columns)}

        def is_due(name: str, writes: list[_Effect], field: str) -> bool:
            if not writes or (name in needed and writes[0].step.kind.repairs):
                return True
            # Before rows are removed, a mismatch that no step could repair must be known.
            if compared is not None and all(effect.step.kind.mends_nothing for effect in writes):
                return True
            first = writes[0]
            given = flow.columns[name].type
            # The step takes the field's value out of a list or a struct.
            if given.is_nested and not flow.fields[field].datatype.is_nested:
                return False
            is_output_too = first.step.kind.changes == "query" and given != TEXT
            return field in first.need_their_type and not first.step.kind.repairs and not is_output_too

        due = {}
        for name in flow.columns:
            last_name, writes = self._fate(name, index)
            field = last_name if last_name in flow.fields else name
            is_field = field == name or compared is not None
            if (
                field in flow.fields
                and is_field
                and is_due(name, writes if field == last_name else [], field)
            ):
                due[name] = field
        return due

    def comes_back(self, name: str, index: int) -> bool:
        return any(name in effect.outputs for effect in self._effects[index + 1 :])

    def ended_by(self, index: int, names: Iterable[str]) -> set[str]:
        return set(names).difference(self._effects[index].outputs) if index < len(self._effects) else set()

    def comes_later(self, name: str, index: int) -> bool:
        """Whether a field's final value is made from this step on. A query remakes all it puts out."""
        return not self._is_whole or any(
            name in (effect.outputs if effect.step.kind.changes == "query" else effect.written)
            for effect in self._effects[index:]
        )

    def has_query(self, index: int) -> bool:
        return any(effect.step.kind.changes == "query" for effect in self._effects[index:])

    def needs_later_steps(self, rule: PlannedRowRule, index: int, absent: Iterable[str]) -> bool:
        """Whether a rule reads a column that is made at or after this step, or one of the absent fields."""
        flow = self._flow
        for name in (name for name in absent if name not in flow.columns):
            flow.add_absent(name)
        made = {name for effect in self._effects[index:] for name in effect.made}.union(absent)
        try:
            read = columns_read(condition_of(rule, flow, flow.table))
        except SqlError:
            return not self._is_whole
        return any(column in read for name, column in flow.columns.items() if name in made)


def _effect(step: PlannedStep, before: dict[str, Column], flow: Flow) -> _Effect:
    tracer = ColumnTracer(*flow.relations)

    def is_copy(output: Column, given: Column) -> bool:
        parts = []
        for part in tracer.ingredients(output):
            parts.append(part)
            if part == given:
                return all(isinstance(one, Column) for one in parts) and tracer.origins(
                    output
                ) == tracer.origins(given)
        return False

    def needs_type(given: Column, output: Column) -> bool:
        parts = set(tracer.ingredients(output, through_counts=False))
        own = parts.difference(tracer.ingredients(given))
        casts = [part for part in own if isinstance(part, Call) and part.op.startswith("cast")]
        as_text = [one.args[0] for one in casts if one.op == "cast_written" or one.type == TEXT]
        return given in parts and not any(isinstance(one, Column) and is_copy(one, given) for one in as_text)

    after = flow.columns
    changed = {
        name for name, column in after.items() if name not in before or not is_copy(column, before[name])
    }
    typed = {name for name in changed.intersection(before) if needs_type(before[name], after[name])}
    named = set(after).difference(flow.starred) if step.kind.changes == "query" else set()
    pairs = step.settings.pairs if isinstance(step.settings, written.Rename) else {}
    renamed = {
        old: new
        for pair in pairs.items()
        for old in matches(pair[0], before)
        for new in matches(pair[1], after)
    }
    return _Effect(
        step, frozenset(after), frozenset(changed), frozenset(typed), frozenset(changed | named), renamed
    )


def _compared_by(step: PlannedStep) -> Sequence[str] | None:
    """The columns that a step filters or sorts by, if it is one that removes rows."""
    match step.settings:
        case written.FilterStep(sql=sql):
            return parser.column_names(sql)
        case written.Deduplicate() as one:
            return [*one.on, *one.by, *one.sort_by]
        case written.DeduplicateByLatest() as one:
            return [*one.key_columns, one.timestamp_column]
    return None
