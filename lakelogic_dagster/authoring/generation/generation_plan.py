"""All that is known before a row is drawn: the variables, the goals and the keys."""

import datetime
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from lakelogic_dagster.authoring.generation.goals.goals import Goal, Key, PlanGoals, conditions_on
from lakelogic_dagster.authoring.generation.goals.input_columns import input_schema
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts
from lakelogic_dagster.authoring.generation.goals.terms import (
    RESPELLINGS,
    by_names,
    variable_behind,
    variables_in,
)
from lakelogic_dagster.authoring.generation.goals.variables import describe, variables_of
from lakelogic_dagster.authoring.generation.validation import Validator
from lakelogic_dagster.authoring.generation.values.name_hints import in_sequence
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValues
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.compile.compiler import compile_plan
from lakelogic_dagster.plan.flow.links import step_sql
from lakelogic_dagster.plan.model import ROWS, Plan
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.source_shape import KnownInputs, RunStamp, seen_as
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal, Window
from lakelogic_dagster.sql.ir.relations import Group, Subquery

_CLOCK = re.compile(r"current_|localtime|\b(now|today|getdate|age)\s*\(", re.IGNORECASE)
_SHORT_TIME = re.compile(r"\b(hour|minute|second)s?\b", re.IGNORECASE)
_UNTIDY_SHARE = 0.1


def _period(contracts: Sequence[Contract]) -> list[datetime.datetime]:
    """The moments at which rows must pass, so that they are the same, and pass, for a while."""
    texts = [
        text
        for one in contracts
        for text in (*(rule.sql for rule in rule_set(one).all), *step_sql(one, queries=True))
    ]
    timed = [text for text in texts if _CLOCK.search(text)]
    now = RunStamp().now.replace(second=0, microsecond=0)
    if any(map(_SHORT_TIME.search, timed)):
        return [now, now + datetime.timedelta(minutes=5)]
    today = now.replace(hour=0, minute=0)
    return [today, today + datetime.timedelta(days=1, microseconds=-1)] if timed else [today]


class GenerationPlan:
    """What is known before a row is drawn.

    `upstream` made the table that the contract reads. `followers` read the contract's, or a follower's.
    """

    def __init__(
        self,
        trial: Validator,
        table: Schema,
        upstream: Contract | None = None,
        followers: Sequence[Validator] = (),
    ) -> None:
        self.trial, self.contract = trial, trial.contract
        self.schema = input_schema(self.contract, table, trial.links_seen(seen_as(table)))
        if not self.schema:
            raise ContractError(
                [self.contract.fault(("model",), "nothing says what columns it reads. Add 'model'.")]
            )
        self.inputs = {name: Column(one, f"v{at}") for at, (name, one) in enumerate(self.schema.items())}
        self.parts, self._clocked = NestedValues(), set[Column]()
        self._period = _period(
            [self.contract, *(one.contract for one in followers), *filter(None, [upstream])]
        )
        self.plan, self.reading, self.goals = self._read(trial, dict(self.inputs))
        self.keys = list(self.reading.keys)
        # Conditions that are met if they can be, in the order in which they matter.
        self.wishes = [*self.reading.wishes, *self.reading.consumers_wishes(self._period[0])]
        self._readings = {self.contract.name: (self.contract, self.reading)}
        for follower in followers:
            self._follow(follower)
        if upstream:
            self._inherit(upstream)
        for name in filter(None, (self.contract.source.cdc_op_field, *self.contract.change_position)):
            self.wishes += map(ops.not_null, self.reading.named([name]))
        uses = (use for _, reading in self._readings.values() for use in reading.everything())
        self.variables = variables_of(self.inputs, self.parts, list(uses))
        for column in self._clocked:
            self.variables[column].now = self._period[0]
        for column in self._clocked.union(*(variables_in(one.holds) for one in self.goals if one.is_grouped)):
            self.variables[column].has_edges = False
        if upstream:
            describe(self.variables, upstream, self.inputs, is_own=False)
        # The contract's own word comes last, and so counts most.
        for contract, reading in reversed(self._readings.values()):
            describe(self.variables, contract, reading.outputs, is_own=contract is self.contract)
        self.wishes += self._usual_order()

    def _usual_order(self) -> Iterator[Expr]:
        """Such as that nothing is updated before it is created. Rules between moments say it better."""
        read = [variables_in(one) for one in (*(goal.holds for goal in self.goals), *self.wishes)]
        keyed = {column for key in self.keys for value in key.values for column in variables_in(value)}
        moments = {
            variable.name: column
            for column, variable in self.variables.items()
            if column.type.is_temporal and not variable.distribution and column not in keyed
        }
        for first, second in ((moments[a], moments[b]) for a, b in in_sequence(list(moments))):
            if first.type == second.type and not any(first in one and second in one for one in read):
                yield ops.any_of(ops.is_null(first), ops.is_null(second), ops.test("ge", second, first))

    def _read(self, trial: Validator, given: dict[str, Expr]) -> tuple[Plan, PlanGoals, list[Goal]]:
        source = seen_as({name: value.type for name, value in given.items()}, is_open=False)
        seen = KnownInputs(source, trial.links_seen(source))
        plans = [compile_plan(trial.contract, seen, RunStamp(now=now)) for now in self._period]
        fetch = trial.fetcher(plans[0])
        first, *later = (PlanGoals(trial.contract, plan, source, given, self.parts, fetch) for plan in plans)
        goals = list(first.goals)
        for at, (goal, other) in enumerate(zip(first.goals, later[0].goals if later else (), strict=False)):
            if _constants(goal.holds) != _constants(other.holds):
                self._clocked.update(variables_in(goal.holds))
                holds, broken = ops.all_of(goal.holds, other.holds), ops.all_of(goal.broken, other.broken)
                goals[at] = replace(goal, holds=holds, broken=broken)
        return plans[0], first, goals

    def _follow(self, follower: Validator) -> None:
        contract = follower.contract
        if contract.source.table not in self._readings or contract.external_logic:
            return
        _, before = self._readings[contract.source.table]
        fields = [field.name for field in contract.fields]
        given = {next(iter(matches(name, fields)), name): value for name, value in before.outputs.items()}
        try:
            _, reading, goals = self._read(follower, given)
        except ContractError:
            # It reads a column that the contract lets through without naming it.
            return
        self.wishes += [
            *(goal.holds for goal in goals),
            *reading.wishes,
            *reading.consumers_wishes(self._period[0]),
        ]
        self.keys += [replace(key, name="") for key in reading.keys]
        if not reading.is_grouped:
            self._readings[contract.name] = (contract, reading)

    def _inherit(self, upstream: Contract) -> None:
        for now in self._period:
            inherited = conditions_on(self.inputs, rule_set(upstream).rows, upstream, now)
            new = [one for one in inherited if one not in self.wishes]
            self._clocked.update(
                column for one in new if now != self._period[0] for column in variables_in(one)
            )
            self.wishes += new
        if values := by_names(upstream.business_key, self.inputs):
            self.keys.append(Key("", (), values))

    @property
    def conditions(self) -> list[Expr]:
        return [part for goal in self.goals if not goal.is_grouped for part in conjuncts(goal.holds)]

    @property
    def rows_are_independent(self) -> bool:
        """Whether a row's verdicts are the same whatever rows are beside it."""
        if self.plan.handoff or self.reading.is_grouped:
            return False
        for query in (stage.query for stage in self.plan.stages):
            for step in query.walk():
                inner = [part.relation for part in step.parts if isinstance(part, Subquery)]
                inner += (
                    [step]
                    if isinstance(step, Group) or any(isinstance(part, Window) for part in step.parts)
                    else []
                )
                if any(ROWS in some.tables for some in inner):
                    return False
        return True

    def untidy(self, rows: pl.DataFrame, rng: RandomSource) -> pl.DataFrame:
        """Give the steps that trim text or change its case something to do."""
        for value in self.reading.outputs.values():
            column = variable_behind(value)
            for op in dict.fromkeys(
                part.op for part in value.walk() if isinstance(part, Call) and part.op in RESPELLINGS
            ):
                if column and column.type == TEXT and variables_in(value) == (column,):
                    text = rows[column.name]
                    changed = {
                        "lower": text.str.to_uppercase(),
                        "upper": text.str.to_lowercase(),
                        "rtrim": text + " ",
                    }
                    untidy = changed.get(op, " " + text).zip_with(rng.hits(_UNTIDY_SHARE, rows.height), text)
                    rows = rows.with_columns(untidy.alias(column.name))
        return rows

    def frame(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A column that has been made text, to hold what its type cannot, stays text."""
        columns = [
            (name, rows[column.name], polars_type(column.type, "UTC")) for name, column in self.inputs.items()
        ]
        return pl.DataFrame(
            [(one if one.dtype == pl.String else one.cast(to)).alias(name) for name, one, to in columns]
        )


def _constants(value: Expr) -> list[Expr]:
    return [part for part in value.walk() if isinstance(part, Literal) and part.type != TEXT]
