"""Steps that are a whole query: `sql`, and `rollup` and `pivot`, which are written as one."""

import re
from dataclasses import replace

from sqlglot import exp

from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.plan.flow.flow import Flow, find_column
from lakelogic_dagster.plan.steps.constants import or_default
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_query
from lakelogic_dagster.sql.binder.parser import quoted_name, quoted_text
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import NamedRelation
from lakelogic_dagster.sql.ir.relations import Combine, Group, Join, Relation, Unnest, Values


def run_sql(flow: Flow, sql: str, name: str) -> None:
    if (environment := flow.environment(flow.table)).names.untyped:
        # Only to learn which of those it sorts by.
        flow.names.sorted.clear()
        bind_query(_sparing_deletes(sql, flow), environment)
        flow.require_order(flow.names.sorted)
    flow.claim(name, reshapes=True)
    result = spelled_as_fields(bind_query(_sparing_deletes(sql, flow), flow.environment(flow.table)), flow)
    flow.become(result, one_per_record=bool(result.carried) and _keeps_rows_apart(result.relation))


def _sparing_deletes(sql: str, flow: Flow) -> exp.Expr:
    """As in a filter, a delete that lacks the values for a plain query's WHERE is kept."""
    tree, source = parser.parse(sql), flow.contract.source
    if flow.is_delete == ops.FALSE or not (isinstance(tree, exp.Select) and tree.args.get("where")):
        return tree
    table = tree.args["from_"].this if tree.args.get("from_") else None
    is_plain = not (tree.args.get("group") or any(one.find(exp.AggFunc) for one in tree.expressions))
    if not (is_plain and isinstance(table, exp.Table) and table.name.lower() == "source"):
        return tree
    operation = f"{quoted_name(table.alias_or_name)}.{quoted_name(flow.name_of(source.cdc_op_field or ''))}"
    values = ", ".join(quoted_text(str(one)) for one in source.cdc_delete_values)
    kept = parser.parse(f"coalesce(NULL, CAST({operation} AS VARCHAR) IN ({values}))").copy()
    spared = tree.copy()
    next(kept.find_all(exp.Null)).replace(spared.args["where"].this.copy())
    spared.args["where"].set("this", kept)
    return spared


def spelled_as_fields(table: NamedRelation, flow: Flow) -> NamedRelation:
    spelling: dict[str, str] = {}
    for name in table.columns:
        field = next(iter(matches(name, flow.fields)), name)
        if field in spelling.values():
            raise SqlError(f"two of the columns that it puts out match the field '{field}'. Rename one.")
        spelling[name] = field
    columns = {spelling[name]: column for name, column in table.columns.items()}
    return replace(table, columns=columns, starred=frozenset(spelling[name] for name in table.starred))


def _keeps_rows_apart(relation: Relation) -> bool:
    """Whether each row that comes out is one row that went in."""
    if isinstance(relation, Join):
        one_match = ("inner", "left") if relation.as_of else ()
        return relation.kind in ("semi", "anti", *one_match) and _keeps_rows_apart(relation.left)
    is_plain = not isinstance(relation, Group | Combine | Values | Unnest)
    return is_plain and all(map(_keeps_rows_apart, relation.inputs))


def _grouped(flow: Flow, keys: tuple[str, ...], outputs: list[tuple[str, str]], name: str) -> None:
    columns = [flow.name_of(key) for key in keys]
    labels = [label.lower() for label in (*columns, *(label for label, _ in outputs))]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise SqlError(f"two of the columns that it puts out are called '{repeated}'. Rename one.")
    items = [*map(quoted_name, columns), *(f"{sql} AS {quoted_name(label)}" for label, sql in outputs)]
    numbers = ", ".join(str(number) for number in range(1, len(columns) + 1))
    clauses = f" GROUP BY {numbers} ORDER BY {numbers}" if columns else " HAVING true"
    run_sql(flow, f"SELECT {', '.join(items)} FROM source{clauses}", name)


def _embedded(sql: str) -> str:
    """One expression, safe to put inside a query."""
    parser.parse(sql)
    return f"({sql}\n)"


def rollup(flow: Flow, step: steps.Rollup, name: str) -> None:
    outputs = [(label, _embedded(sql)) for label, sql in step.aggregations.items()]
    distinct = "DISTINCT " * step.distinct

    def listed(value: str) -> str:
        return f"list({distinct}{value} ORDER BY {value}) FILTER (WHERE {value} IS NOT NULL)"

    keys = [quoted_name(flow.name_of(key)) for key in step.keys]
    if step.key_expr or keys:
        joined = keys[0] if len(keys) == 1 else f"concat_ws('||', {', '.join(keys)})"
        key = _embedded(step.key_expr) if step.key_expr else joined
        outputs += [
            (step.rollup_keys_column, listed(key)),
            (step.rollup_keys_count_column, f"count({distinct}{key})"),
        ]
    if step.upstream_run_id_column in flow.columns or "upstream_run_id_column" in step.model_fields_set:
        outputs.append((step.upstream_run_ids_column, listed(quoted_name(step.upstream_run_id_column))))
    _grouped(flow, step.group_by, [(label, sql) for label, sql in outputs if label], name)


def pivot(flow: Flow, step: steps.Pivot, name: str) -> None:
    by = quoted_name(flow.name_of(step.pivot_col or step.pivot_cols[0]))
    measures = [step.value_col] if step.value_col else list(step.value_cols)
    values = step.values or step.pivot_values
    aggregates = {find_column(column, measures): aggregate for column, aggregate in step.aggs.items()}
    for alias in set(step.value_aliases).difference(values, measures):
        raise SqlError(
            f"'{alias}' in value_aliases is no listed value or column.{suggest(alias, [*values, *measures])}"
        )
    outputs = []
    for measure in measures:
        column = quoted_name(flow.name_of(measure))
        for value in values:
            label = _pivot_name(
                step, step.value_aliases.get(value, value), step.value_aliases.get(measure, measure)
            )
            rows = f"{by} = {quoted_text(value)} AND {column} IS NOT NULL"
            outputs.append((label, f"{aggregates.get(measure, step.agg)}({column}) FILTER (WHERE {rows})"))
    _grouped(flow, step.id_vars, outputs, name)
    for label, _ in outputs if step.fill_value is not None else ():
        flow.assign(label, or_default(flow.column(label), step.fill_value))


def _pivot_name(step: steps.Pivot, pivot_alias: str, value_alias: str) -> str:
    parts = {"pivot_alias": pivot_alias, "value_alias": value_alias}

    def part(found: re.Match[str]) -> str:
        if found[1] not in parts:
            raise SqlError(f"name_template has '{found[0]}'. It takes {{pivot_alias}} and {{value_alias}}.")
        return parts[found[1]]

    return (
        re.sub(r"\{(\w*)\}", part, step.name_template)
        if step.name_template
        else value_alias + step.separator + pivot_alias
    )
