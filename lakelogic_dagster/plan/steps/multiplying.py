"""Steps that turn a row into several. One that gives none is removed, apart from the rows gained."""

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.datatypes import DATE, INT64, TEXT, TIMESTAMP, Kind
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import MISMATCH, Flow
from lakelogic_dagster.plan.steps.constants import alternatives
from lakelogic_dagster.plan.steps.values import typed
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.functions.nested import members
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr, Literal
from lakelogic_dagster.sql.ir.relations import Unnest
from lakelogic_dagster.sql.types import calendar
from lakelogic_dagster.sql.types.coercion import as_instant, cast

# A placeholder such as 9999-12-31 would otherwise turn one row into millions.
_MOST_DATES = 100_000


def _each(flow: Flow, values: Expr, name: str) -> Column:
    """Go on with one row per element of a list, and return the element."""
    flow.claim(name, reshapes=True)
    count = flow.rows.add(ops.coalesce(ops.integer("list_length", values), 0))
    is_empty = flow.rows.add(ops.test("eq", count, 0))
    one_null = ops.call("make_list", values.type, ops.null(values.type.element))
    padded = flow.rows.add(ops.when(is_empty, one_null, values))
    item, position = flow.names.column(values.type.element), flow.names.column(INT64)
    flow.rows.reset(Unnest(flow.rows.relation, padded, item, position))
    flow.number_parts(name, position, count)
    # A delete lacks the list.
    flow.remove(ops.all_of(is_empty, ops.not_(flow.is_delete)), keeping=[item])
    return item


def explode(flow: Flow, step: steps.OnField, name: str) -> None:
    """A map gives a struct of `key` and `value` for each of its keys."""
    is_path = "." in step.field and not matches(step.field, flow.columns)
    field = _taken_out(flow, step) if is_path else flow.name_of(step.field)
    given = flow.columns[field]
    if given.type.kind not in (Kind.LIST, Kind.MAP, Kind.TEXT, Kind.NULL):
        lists = [member for member, one in given.type.members if one.kind is Kind.LIST]
        remedy = f"Did you mean '{step.field}.{lists[0]}'?" if lists else "Split it first."
        raise SqlError(f"'{step.field}' is of type {given.type}, not a list. {remedy}")
    values: Expr = given
    if given.type.kind is Kind.MAP:
        values = apply("map_entries", given)
    elif given.type.kind is not Kind.LIST:
        if given.type == TEXT:
            flow.read_as(field, dt.list_of(TEXT), "array")
        values = cast(given, dt.list_of(given.type), written=True)
    flow.assign(step.output or field, _each(flow, values, name))


def _taken_out(flow: Flow, step: steps.OnField) -> str:
    """Copy what a path such as `lines.data` leads to into the output column, and return its name."""
    root, *path = step.field.split(".")
    value: Expr = flow.column(root)
    if not step.output and matches(path[-1], flow.columns) and path[-1] not in flow.absent:
        raise SqlError(
            f"its elements would replace the column '{path[-1]}'. Name their column with 'output'."
        )
    for member in path:
        if value.type == TEXT:
            # Text that is no JSON stays, and then fails as a list.
            value = ops.when(ops.test("json_valid", value), ops.text("json_member", value, member), value)
        else:
            value = members(value, [member])
    return flow.assign(step.output or path[-1], value)


def explode_dates(flow: Flow, step: steps.DateRangeExplode, name: str) -> None:
    """Both ends are included. A missing end is today."""
    for column in filter(None, (step.start_col, step.end_col)):
        typed(flow, column, TIMESTAMP)

    def day(column: str) -> Expr:
        return calendar.as_date(as_instant(flow.column(column)))

    today = Literal(DATE, flow.stamp.now.date())
    start, end = day(step.start_col), ops.coalesce(day(step.end_col), today) if step.end_col else today
    length, unit = step.interval
    length *= {"d": 1, "w": 7, "m": 1, "y": 12}[unit]

    def nth(number: Expr) -> Expr:
        if unit in "dw":
            return calendar.date_at(calendar.plus(calendar.days(start), calendar.times(number, length)))
        return ops.call("add_months", DATE, start, calendar.times(number, length))

    last = calendar.floor_div(
        apply("date_diff", ops.lit("day" if unit in "dw" else "month"), start, end), length
    )
    count = ops.when(ops.test("le", nth(last), end), calendar.plus(last, 1), last)
    reason = f"Date range too long: {step.start_col} would give more than {_MOST_DATES:,} rows"
    flow.reject(reason, ops.test("gt", count, _MOST_DATES), ops.lit(reason), MISMATCH)
    numbers = ops.call("list_range", dt.list_of(INT64), ops.when(ops.test("gt", count, 0), count, 0))
    flow.assign(step.output, nth(_each(flow, numbers, name)))


def unpivot(flow: Flow, step: steps.Unpivot, name: str) -> None:
    """Without `id_vars`, every other column stays."""
    names = list(dict.fromkeys(map(flow.name_of, step.value_vars or step.value_cols)))
    kept = list(map(flow.name_of, step.id_vars)) or [other for other in flow.columns if other not in names]
    aliases = {flow.name_of(column): alias for column, alias in step.value_aliases.items()}
    values = alternatives([flow.columns[column] for column in names])
    wanted = [
        ops.when(ops.TRUE if step.include_nulls else ops.not_null(one), at) for at, one in enumerate(values)
    ]
    numbers = dt.list_of(INT64)
    index = _each(flow, ops.call("list_present", numbers, ops.call("make_list", numbers, *wanted)), name)
    key = ops.pick(index, [aliases.get(column, column) for column in names], TEXT)
    value = ops.case([(ops.test("eq", index, at), one) for at, one in enumerate(values)])
    flow.columns = {column: flow.columns[column] for column in kept}
    flow.assign(step.key_field, key)
    flow.assign(step.value_field, value)
