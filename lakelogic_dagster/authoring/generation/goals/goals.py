"""What one plan asks of a row, as conditions on the variables."""

import datetime
import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from lakelogic_dagster.authoring.conditions.constraints import fails, rule_condition
from lakelogic_dagster.authoring.conditions.value_sets import COMPARISONS
from lakelogic_dagster.authoring.generation.goals.inlining import UNPIVOTED, Fetch, Inliner, steps_of
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts, simplified
from lakelogic_dagster.authoring.generation.goals.terms import (
    by_names,
    is_computable,
    substituted,
    variables_in,
)
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValues
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import BOOLEAN, FLOAT
from lakelogic_dagster.plan.compile.consumers import consumer_rules
from lakelogic_dagster.plan.model import Plan, Stage, Tally
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.source_shape import KnownInput
from lakelogic_dagster.plan.steps import planned_steps
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr
from lakelogic_dagster.sql.ir.relations import Filter, Group, Join


@dataclass(frozen=True)
class Goal:
    """A rule, a cast or a step that removes rows. `broken` is more than not `holds` if the clock decides."""

    name: str
    path: KeyPath
    holds: Expr
    broken: Expr
    # None for a step.
    tally: Tally | None
    # Whether it is asked of rows that an aggregate made, so that the conditions are only an estimate.
    is_grouped: bool
    # Its place among the plan's stages.
    stage: int

    @property
    def quarantines(self) -> bool:
        return self.tally is not None and (self.tally.rule is None or self.tally.rule.severity == "error")


@dataclass(frozen=True)
class Key:
    """Values that no two rows may share."""

    name: str
    path: KeyPath
    values: tuple[Expr, ...]


class PlanGoals:
    """The conditions that one plan puts on a generated row."""

    def __init__(
        self,
        contract: Contract,
        plan: Plan,
        source: KnownInput,
        given: Mapping[str, Expr],
        parts: NestedValues,
        fetch: Fetch | None,
    ) -> None:
        self._contract, self._plan = contract, plan
        parts.patterns.update(contract.extraction.patterns.values() if contract.extraction else ())
        values: dict[Expr, Expr] = {one.column: given[one.name] for one in source.shape.columns}
        mirrors = [side for side in plan.side_tables if side.name in source_links(contract)] if fetch else []
        for side in mirrors:
            values |= dict(
                zip(side.load.columns, (given[one.name] for one in source.shape.columns), strict=False)
            )
        self._inliner = functools.partial(
            Inliner, plan, values, {side.table for side in mirrors}, parts, fetch
        )
        self._inline = inline = self._inliner()
        self.goals: list[Goal] = []
        self.keys: list[Key] = []
        # What rows are grouped or partitioned by.
        self.groupings: list[tuple[Expr, ...]] = []
        self.wishes = inline.wishes
        self.self_references = inline.self_references
        for number, stage in enumerate(plan.stages):
            self._read(stage, number)
        published = zip(plan.good_schema, plan.stages[-1].passed.assignments, strict=True)
        self.outputs = {name: self._each(inline(value))[0] for name, (_, value) in published}
        self.is_grouped = plan.stages[-1].record is None and plan.handoff is None
        if not self.is_grouped:
            self.keys += self._declared_keys()

    def _each(self, value: Expr) -> list[Expr]:
        """For each column that an unpivot makes a row of."""
        if UNPIVOTED not in variables_in(value):
            return [value]
        return [
            substituted(value, {UNPIVOTED: ops.lit(at)}, simplified)
            for at in range(len(self._inline.unpivoted))
        ]

    def _for_all(self, condition: Expr) -> Expr:
        if len(each := self._each(condition)) == 1:
            return each[0]
        pairs = zip(self._inline.unpivoted, each, strict=True)
        return ops.all_of(
            *(simplified(ops.any_of(simplified(ops.is_null(made)), one)) for made, one in pairs)
        )

    def _read(self, stage: Stage, number: int) -> None:
        inline, is_grouped = self._inline, stage.record is None
        for step in (step for step in steps_of(stage.query) if not inline.is_of_links(step)):
            if isinstance(step, Group) and step.keys:
                self.groupings.append(tuple(self._each(inline(key))[0] for key in step.keys))
            elif isinstance(step, Filter | Join):
                self.wishes += conjuncts(condition := self._for_all(inline(step.condition)))
                self.groupings += partitions_in(condition)
        for tally, flag in zip(stage.tallies, stage.failed, strict=True):
            holds = self._for_all(simplified(ops.not_(inline.definition(flag))))
            path = tally.rule.path if tally.rule else ("model",)
            if tally.rule or holds != ops.TRUE:
                self.goals.append(Goal(tally.name, path, holds, fails(holds), tally, is_grouped, number))
                self.groupings += partitions_in(holds)
        if stage.is_removed != ops.FALSE and not is_grouped:
            name = stage.row_count.step or ""
            path = next(step.path for step in planned_steps(self._contract) if step.name == name)
            kept = self._for_all(simplified(ops.not_(inline(stage.is_removed))))
            self.goals.append(Goal(name, path, kept, fails(kept), None, is_grouped, number))
            self.keys += [
                Key(name, path, one) for one in partitions_in(kept) if name.startswith("deduplicate")
            ]

    def _declared_keys(self) -> Iterator[Key]:
        contract = self._contract
        declared: list[tuple[str, KeyPath, tuple[str, ...]]] = [
            ("primary_key", ("primary_key",), contract.business_key)
        ]
        for check in self._plan.dataset_checks:
            if check.rule.path[-1] == "unique":
                entry = contract.quality.dataset_rules[int(check.rule.path[-2])]
                declared += [(check.rule.name, check.rule.path, entry.unique.names)] if entry.unique else []
        for name, path, columns in declared:
            if values := self.named(columns):
                yield Key(name, path, values)

    def named(self, columns: Iterable[str]) -> tuple[Expr, ...]:
        return by_names(columns, self.outputs)

    def consumers_wishes(self, now: datetime.datetime) -> list[Expr]:
        contract = self._contract
        rules = [rule for one in contract.consumers for rule in consumer_rules(one, contract).rows]
        return [] if self.is_grouped else conditions_on(self.outputs, rules, contract, now)

    def dataset_rule(self, rule: PlannedDatasetRule, rows: int) -> tuple[Expr, list[tuple[Expr, ...]]]:
        """A condition that, if every row meets it, should make a rule pass. And what the rule counts by."""
        inline = self._inliner()
        inline.copies = max(rows, 2)
        query = next(check.query for check in self._plan.dataset_checks if check.rule == rule)
        value = self._each(inline(query.columns[0]))[0]
        groups = [step.keys for step in query.walk() if isinstance(step, Group) and step.keys]
        counted = [
            *(tuple(self._each(inline(key))[0] for key in keys) for keys in groups),
            *partitions_in(value),
        ]
        number = ops.convert(value, FLOAT)
        tests = [ops.test(COMPARISONS[sign], number, float(Decimal(bound))) for sign, bound in rule.bounds]
        return simplified(ops.all_of(*map(simplified, tests)) if tests else value), counted

    def everything(self) -> list[Expr]:
        summaries = [self.dataset_rule(check.rule, 2)[0] for check in self._plan.dataset_checks]
        keys = [value for values in (*self.groupings, *(key.values for key in self.keys)) for value in values]
        return [*self.outputs.values(), *(goal.holds for goal in self.goals), *self.wishes, *keys, *summaries]


def source_links(contract: Contract) -> set[str]:
    """The links that read the same table as the source does."""
    return {
        link.name
        for link in contract.all_links.values()
        if link.dataset and link.dataset == contract.source.table
    }


def partitions_in(value: Expr) -> list[tuple[Expr, ...]]:
    """What each window or distinct count is made from."""
    found = [part.args[2:] for part in value.walk() if isinstance(part, Call) and part.op == "opaque"]
    keys = [
        tuple(one for one in args if variables_in(one) and (one.type != BOOLEAN or isinstance(one, Column)))
        for args in found
    ]
    return [key for key in keys if key]


def conditions_on(
    columns: Mapping[str, Expr], rules: Iterable[PlannedRowRule], contract: Contract, now: datetime.datetime
) -> list[Expr]:
    """Another contract's rules, as far as they speak of these columns alone."""
    types = {name: value.type for name, value in columns.items()}
    values: dict[Expr, Expr] = {Column(value.type, name.lower()): value for name, value in columns.items()}
    conditions = [rule_condition(rule, contract, now, types) for rule in rules]
    usable = [one for one in conditions if is_computable(one) and set(variables_in(one)) <= set(values)]
    return [substituted(one, values, simplified) for one in usable]
