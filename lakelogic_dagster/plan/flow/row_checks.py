"""Applying a row rule."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import BOOLEAN, NULL, TEXT
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import RULE, Flow, find_column
from lakelogic_dagster.plan.flow.stages import RowCheck
from lakelogic_dagster.plan.model import Tally
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Subquery
from lakelogic_dagster.sql.types.coercion import as_condition


def as_test(value: Expr, flow: Flow | None = None) -> Expr:
    """An undeclared column may spell true and false."""
    if value.type not in (BOOLEAN, NULL) and not (flow and flow.is_untyped(value)):
        found, example = ("a number", "qty > 0") if value.type.is_number else (value.type, "status = 'open'")
        raise SqlError(
            f"this must be true or false, and it gives {'text' if found == TEXT else found}. "
            f"Compare it, as in {example}, or CAST it to BOOLEAN."
        )
    return as_condition(value)


def condition_of(rule: PlannedRowRule, flow: Flow, table: NamedRelation) -> Expr:
    if rule.reference is None:
        return as_test(flow.expression(rule.condition, table), flow)
    name, link, key = rule.reference
    child = table.columns[find_column(name, table.columns)]
    parent = table if link.lower() == flow.contract.name.lower() else flow.link(link)
    keys = flow.column_lineage.comparable(child, flow.link_column(parent, key, as_written=child.type == TEXT))
    ours, theirs = compare("eq", *keys).children
    is_there = Subquery(BOOLEAN, "in", Builder(parent.relation, flow.names).select([theirs]), ours)
    return ops.any_of(_is_exempt(rule, flow, table), ops.is_null(child), is_there)


def _is_exempt(rule: PlannedRowRule, flow: Flow, table: NamedRelation) -> Expr:
    if rule.where is None:
        return ops.FALSE
    return ops.not_(ops.is_true(as_test(flow.expression(rule.where, table), flow)))


def _concerns_deletes(rule: PlannedRowRule, contract: Contract) -> bool:
    """A delete needs only its key and its position, and may follow that of its parent."""
    needed = [*contract.business_key, *contract.change_position, contract.source.cdc_op_field or ""]
    return not rule.reference and all(matches(name, needed) for name in parser.column_names(rule.sql))


def judge(rule: PlannedRowRule, order: int, flow: Flow, table: NamedRelation) -> None:
    """A rule is not applied to a row that has no value for it."""
    condition = condition_of(rule, flow, table)
    skipped = flow.unjudgeable(condition)
    if rule.where is not None:
        skipped = ops.any_of(skipped, _is_exempt(rule, flow, table))
    if flow.contract.source.cdc_op_field and not _concerns_deletes(rule, flow.contract):
        skipped = ops.any_of(skipped, flow.is_delete)
    skipped = skipped if skipped == ops.FALSE else flow.rows.add(skipped)
    failed = flow.rows.add(ops.all_of(ops.not_(ops.is_true(condition)), ops.not_(skipped)))
    flow.verdicts.append(
        RowCheck(Tally(rule.name, rule), failed, ops.lit(rule.reason), (RULE, order), skipped)
    )


def check(rule: PlannedRowRule, flow: Flow, table: NamedRelation) -> None:
    """Raises what `judge` would, and adds no verdict."""
    condition_of(rule, flow, table)
    if rule.where is not None:
        _is_exempt(rule, flow, table)


def can_judge(rule: PlannedRowRule, flow: Flow) -> bool:
    """Whether the rows have the columns that a rule needs. Other faults show when it is applied."""
    try:
        condition_of(rule, flow, flow.table)
    except SqlError as error:
        return not isinstance(error, UnknownColumn)
    return True
