"""Rules that do what their author is unlikely to mean."""

import functools
from collections.abc import Iterator

from lakelogic_dagster.authoring.conditions.constraints import (
    TAKE_NULLS,
    can_hold,
    contradiction,
    rule_condition,
)
from lakelogic_dagster.authoring.conditions.evaluation import folded
from lakelogic_dagster.authoring.conditions.value_sets import ValueSet
from lakelogic_dagster.authoring.generation.goals.goals import PlanGoals
from lakelogic_dagster.authoring.generation.goals.terms import substituted, variables_in
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValues
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.source_shape import KnownInputs, RunStamp
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal
from lakelogic_dagster.sql.types.grammar import read_constant

_Outcomes = frozenset[bool | None]
_EITHER: _Outcomes = frozenset([True, False])


class Conditions:
    """What a contract's rules say of each column's values."""

    def __init__(self, contract: Contract, plan: Plan, seen: KnownInputs) -> None:
        self._contract, self._plan, self._seen = contract, plan, seen
        self._rules, now = rule_set(contract), RunStamp().now
        self._fields = {field.name: Column(field.datatype, field.name.lower()) for field in contract.fields}
        types = plan.good_schema | {name: column.type for name, column in self._fields.items()}
        self._of = {rule: rule_condition(rule, contract, now, types) for rule in self._rules.rows}

    @functools.cached_property
    def _inputs(self) -> dict[str, Column]:
        columns = self._seen.source.shape.columns
        return {one.name: Column(one.column.type, f"v{at}") for at, one in enumerate(columns)}

    @functools.cached_property
    def _reading(self) -> PlanGoals:
        return PlanGoals(self._contract, self._plan, self._seen.source, self._inputs, NestedValues(), None)

    def _on_fields(self, condition: Expr) -> Expr:
        """With each derived column that the model lacks spelled by the fields that it is made from."""
        derived = [one for one in variables_in(condition) if one not in self._fields.values()]
        if not derived or self._reading.is_grouped:
            return condition
        fields: dict[Expr, Expr] = {
            one: self._fields[name] for name, one in self._inputs.items() if name in self._fields
        }
        made = {name.lower(): value for name, value in self._reading.outputs.items()}
        return substituted(
            condition, {one: substituted(made[one.name], fields) for one in derived if one.name in made}
        )

    def _is_optional(self, name: str) -> bool:
        """Unless a rule asks for it in so many words, or the steps leave no row without it."""
        column = self._fields[name]
        for rule, condition in self._of.items():
            if (
                rule.severity == "error"
                and column in variables_in(condition)
                and _outcomes(condition, {column}) == {False}
            ):
                return False
        steps = [goal.holds for goal in self._reading.goals if goal.tally is None]
        return name not in self._reading.outputs or can_hold(ops.is_null(self._reading.outputs[name]), *steps)

    def quarantined_nulls(self) -> Iterator[Fault]:
        for rule in (one for one in self._of if one.path[-1] == "sql" and one.severity == "error"):
            condition = self._on_fields(self._of[rule])
            read = [name for name, column in self._fields.items() if column in variables_in(condition)]
            optional = {self._fields[name]: name for name in read if self._is_optional(name)}
            blamed = [one for one in optional if None in _outcomes(condition, {one})]
            if not blamed and None in _outcomes(condition, set(optional)):
                # Only beside another missing value, as the status in `status <> 'x' OR reason IS NOT NULL`.
                needed = [one for one in optional if None not in _outcomes(condition, set(optional) - {one})]
                blamed = [one for one in needed if ops.is_null(one) not in condition.walk()]
            for name in (optional[one] for one in blamed):
                yield self._contract.fault(
                    rule.path,
                    f"'{name}' is optional, but where it is missing '{rule.name}' can be NULL, which "
                    f"quarantines the row. Start the rule with '{name} IS NULL OR', or require the field.",
                )

    def _stage_of(self, rule: PlannedRowRule) -> int:
        return next(
            (at for at, stage in enumerate(self._plan.stages) for one in stage.tallies if one.rule == rule),
            -1,
        )

    def contradictions(self) -> Iterator[Fault]:
        # A step between two rules may change the value.
        for stage in dict.fromkeys(map(self._stage_of, self._of)):
            yield from self._of_rules(
                {rule: one for rule, one in self._of.items() if self._stage_of(rule) == stage}
            )
        for whole in self._rules.dataset:
            if not ValueSet.within(whole.bounds):
                message = (
                    f"no value is {whole.expectation}, so '{whole.name}' always fails. Correct its bounds."
                )
                yield self._contract.fault(whole.path, message)

    def _of_rules(self, rules: dict[PlannedRowRule, Expr]) -> Iterator[Fault]:
        left = {rule: one for rule, one in rules.items() if rule.severity == "error" or not can_hold(one)}
        for name, column in [*self._fields.items(), ("", None)]:
            about = {rule: one for rule, one in left.items() if column is None or column in variables_in(one)}
            found = contradiction(about, *([ops.not_null(column)] if column else []))
            # `x IS NULL` allows no value either, and means to.
            if column and any(_outcomes(about[rule], set()) == {False} for rule in found):
                continue
            if found:
                names = " and ".join(f"'{rule.name}'" for rule in found)
                subject = f"value of '{name}'" if name else "row"
                message = (
                    f"no {subject} can pass {names}{' together' * (len(found) > 1)}. Correct the bounds."
                )
                yield self._contract.fault(found[-1].path, message)
                left = {rule: one for rule, one in left.items() if rule not in found}
            elif column:
                yield from self._refused_values(name, about)

    def _refused_values(self, name: str, rules: dict[PlannedRowRule, Expr]) -> Iterator[Fault]:
        """Values that a field lists, as accepted or with a weight, and that one of its rules refuses."""
        index, field = next((at, one) for at, one in enumerate(self._contract.fields) if one.name == name)
        column, weights = self._fields[name], field.distribution.weights if field.distribution else None
        listed = {
            "accepted_values": field.accepted_values,
            "allowed_values": field.allowed_values,
            "distribution": weights,
        }
        own = {
            rule: one
            for rule, one in rules.items()
            if variables_in(one) == (column,) and not one.contains("opaque")
        }
        for key, texts in listed.items():
            for text in list(filter(None, texts or ()))[:200] if not column.type.is_nested else ():
                value = Literal(column.type, read_constant(text, column.type))
                others = (rule for rule in own if rule.path[-1] != key)
                if rule := next(
                    (rule for rule in others if folded(substituted(own[rule], {column: value})) == ops.FALSE),
                    None,
                ):
                    message = (
                        f"'{text}' is listed, but '{rule.name}' refuses it. Remove it, or loosen that rule."
                    )
                    yield self._contract.fault(("model", "fields", index, key), message)


def _outcomes(value: Expr, missing: set[Column]) -> _Outcomes:
    """What a value can be when just these columns are NULL. True and False also stand for any other value."""
    if isinstance(value, Literal):
        # A NULL that is written out, as for a CASE without ELSE, is not owed to a column.
        return frozenset([value.value]) if isinstance(value.value, bool) else _EITHER
    if not isinstance(value, Call):
        return frozenset([None]) if value in missing else _EITHER
    parts = [_outcomes(part, missing) for part in value.args]
    match value.op:
        case "not":
            return frozenset(None if one is None else not one for one in parts[0])
        case "is_null":
            return frozenset(one is None for one in parts[0])
        case "and" | "or":
            decisive = value.op == "or"

            def joined(first: _Outcomes, second: _Outcomes) -> _Outcomes:
                pairs = [{one, other} for one in first for other in second]
                return frozenset(
                    decisive if decisive in pair else None if None in pair else not decisive for pair in pairs
                )

            return functools.reduce(joined, parts)
        case "coalesce":
            return functools.reduce(lambda had, more: had - {None} | more if None in had else had, parts)
        case "case":
            results: _Outcomes = frozenset()
            for test, result, written in zip(parts[:-1:2], parts[1::2], value.args[1::2], strict=True):
                results |= result if True in test else frozenset()
                if test == {True}:
                    return results
                # Arithmetic is guarded by a CASE without ELSE.
                if test == {None} and value.args[-1] == ops.null(written.type):
                    return frozenset([None])
            return results | parts[-1]
    if value.op in TAKE_NULLS:
        return _EITHER
    return frozenset([None]) if {None} in parts else _EITHER | (frozenset([None]) & frozenset().union(*parts))
