"""Steps that bring in columns of a link."""

from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.datatypes import INT64, TEXT
from lakelogic_dagster.plan.flow.flow import Flow, find_column
from lakelogic_dagster.plan.model import Precondition
from lakelogic_dagster.plan.steps.constants import or_default
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, SortKey
from lakelogic_dagster.sql.ir.relations import Join


def _joined(flow: Flow, step: steps.Match, kind: str, wanted: dict[str, str]) -> tuple[NamedRelation, Column]:
    """Join the rows with a link. Returns the wanted columns by their new names, and its key as compared.

    A link's types may be inferred, so text is matched with its text, and a field reads its text too.
    """
    link, on = flow.link(step.reference), flow.column(step.on)
    keys = flow.column_lineage.comparable(on, flow.link_column(link, step.key, as_written=on.type == TEXT))
    ours, theirs = compare("eq", *keys).children
    values = [
        flow.link_column(link, old, as_written=flow.spelled(new) in flow.fields)
        for new, old in wanted.items()
    ]
    keyed = Builder(link.relation, flow.names).select([*values, theirs])
    *columns, key = keyed.columns
    condition = ops.test("eq", flow.rows.add(ours), key)
    flow.rows.reset(Join(kind, flow.rows.relation, keyed, condition))
    return NamedRelation(keyed, dict(zip(wanted, columns, strict=True))), key


def lookup(flow: Flow, step: steps.LookupStep) -> None:
    link, key = _joined(flow, step, "left", {step.field: step.value})
    flow.assign(step.field, or_default(link.columns[step.field], step.default_value))

    keys = Builder(link.relation, flow.names)
    keys.filter(ops.not_null(key))
    keys.filter(ops.test("gt", keys.group([key], [ops.COUNT_ROWS])[ops.COUNT_ROWS], 1))
    repeated = keys.select(keys.group([], [ops.COUNT_ROWS]).values())
    message = (
        f"the link '{step.reference}' repeats {{count}} of its '{step.key}' values, so the lookup of "
        f"'{step.field}' has no one answer. Filter the link, or use a join step to get a row for each."
    )
    flow.preconditions.append(Precondition(repeated, message))


def join(flow: Flow, step: steps.JoinStep, name: str) -> None:
    """Always an outer join, so that the rows that an inner one would lose can be counted."""
    flow.claim(name, reshapes=True)
    adds_link_rows = step.type in ("right", "full")
    is_ours = flow.rows.add_unshared(ops.TRUE)
    wanted = {step.prefix + field: field for field in step.fields}
    link, key = _joined(flow, step, "full" if adds_link_rows else "left", wanted)
    ours = tuple(flow.carried[part] for part in flow.position)
    theirs = tuple(SortKey(column) for column in (key, *link.columns.values()) if not column.type.is_nested)
    if ours:
        number = flow.window(Aggregate(INT64, "row_number"), ours, theirs)
        count = flow.window(ops.COUNT_ROWS, ours)
        flow.number_parts(
            name, number, count, {flow.spelled(label): one for label, one in link.columns.items()}
        )
    defaults = {find_column(field, step.fields): default for field, default in step.defaults.items()}
    for label, field in wanted.items():
        flow.assign(label, or_default(link.columns[label], defaults.get(field)))
    if adds_link_rows:
        flow.become(flow.table, one_per_record=False)
    if step.type in ("inner", "right"):
        flow.remove(ops.all_of(ops.not_null(is_ours), ops.is_null(key), ops.not_(flow.is_delete)))
