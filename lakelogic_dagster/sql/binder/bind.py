"""Whole pieces of contract SQL: queries, and expressions over a table's rows."""

from dataclasses import replace

from sqlglot import exp

from lakelogic_dagster.datatypes import NULL
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.expressions import bind
from lakelogic_dagster.sql.binder.from_clause import tie_breakers, with_column_names
from lakelogic_dagster.sql.binder.scope import Environment, Scope
from lakelogic_dagster.sql.binder.select import bind_select, limited, order_by
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Expr
from lakelogic_dagster.sql.ir.relations import Combine
from lakelogic_dagster.sql.types.coercion import as_alternatives

_SET_OPERATIONS: dict[type, str] = {exp.Union: "union", exp.Intersect: "intersect", exp.Except: "except"}


def bind_query(sql: str | exp.Expr, environment: Environment) -> NamedRelation:
    tree = parser.parse(sql) if isinstance(sql, str) else sql
    if not isinstance(tree, exp.Query):
        raise SqlError("this must be a query, such as SELECT * FROM source.")
    return _query(tree, Scope(environment, _query))


def bind_summary(sql: str, environment: Environment) -> NamedRelation:
    """A query, or an aggregate expression such as `count(*) > 0`, which is one over the first table."""
    tree = parser.parse(sql)
    if not isinstance(tree, exp.Query):
        tree = exp.Select(expressions=[tree.copy()]).from_(exp.table_(next(iter(environment.tables))))
    return _query(tree, Scope(environment, _query))


def bind_row_expression(sql: str, rows: NamedRelation, environment: Environment) -> Expr:
    """An expression over `rows`, which go by the name of any table that is those rows."""
    tree = parser.parse(sql)
    if isinstance(tree, exp.Query) and not isinstance(tree, exp.Subquery):
        raise SqlError("this must be an expression on one row, such as amount >= 0, not a query.")
    ties = tie_breakers(rows) if parser.compares_rows(sql) else ()
    scope = Scope(environment, _query, visible=list(rows.columns.items()), tie_breakers=ties)
    scope.sources = [(name, rows.columns) for name, table in environment.tables.items() if table is rows]
    value = bind(tree, scope)
    if value.contains(Aggregate):
        raise SqlError("an aggregate covers the whole batch. Make this a dataset rule, or add OVER ( ).")
    return value


def _query(tree: exp.Expr, outer: Scope) -> NamedRelation:
    scope = Scope(_with_named_queries(tree, outer), _query, outer)
    if isinstance(tree, exp.Select):
        return bind_select(tree, scope)
    if isinstance(tree, exp.Subquery):
        parser.allow_only(tree, "this", "alias", "with_", "order", "limit", "offset")
        table = _query(tree.this, scope)
    elif type(tree) in _SET_OPERATIONS:
        parser.allow_only(
            tree, "this", "expression", "distinct", "by_name", "with_", "order", "limit", "offset"
        )
        table = _combined(tree, scope)
    else:
        raise parser.unsupported(tree)
    if tree.args.get("order"):
        scope.visible = list(table.columns.items())
        rows = Builder(table.relation, scope.environment.names)
        keys = scope.environment.as_spelled(order_by(tree, list(table.columns.values()), scope))
        order = tuple(key.but(value=rows.add(key.value)) for key in keys)
        table = replace(table, relation=rows.relation, order=order)
    return limited(tree, table)


def _with_named_queries(tree: exp.Expr, outer: Scope) -> Environment:
    environment = outer.environment
    if clause := tree.args.get("with_"):
        if clause.args.get("recursive"):
            raise SqlError("WITH RECURSIVE is not supported in contract SQL.")
        for named in clause.expressions:
            table = _query(named.this, Scope(environment, _query, outer))
            others = {
                name: one for name, one in environment.tables.items() if name.lower() != named.alias.lower()
            }
            tables = {**others, named.alias: with_column_names(table, named.alias_column_names)}
            environment = replace(environment, tables=tables)
    return environment


def _combined(tree: exp.Expr, scope: Scope) -> NamedRelation:
    left, right = _query(tree.this, scope), _query(tree.expression, scope)
    kind, keeps_all = _SET_OPERATIONS[type(tree)], not tree.args.get("distinct")
    pairs: dict[str, list[Expr]]
    if tree.args.get("by_name"):
        labels = {name.lower(): name for name in [*right.columns, *left.columns]}
        sides = [{name.lower(): column for name, column in side.columns.items()} for side in (left, right)]
        ordered = dict.fromkeys([*sides[0], *sides[1]])
        pairs = {
            labels[key]: as_alternatives([side.get(key) or ops.null(NULL) for side in sides])
            for key in ordered
        }
    elif len(left.columns) == len(right.columns):
        both = zip(left.columns.items(), right.columns.values(), strict=True)
        pairs = {name: as_alternatives([one, other]) for (name, one), other in both}
    else:
        counts = f"{len(left.columns)} and {len(right.columns)}"
        raise SqlError(f"the two sides of {kind.upper()} have {counts} columns. Make them equal.")
    carrier = left if left.carried else right
    carried = carrier.carried if kind == "union" and keeps_all else {}
    selected = []
    for index, side in enumerate((left, right)):
        hidden = [side.carried.get(name) or ops.null(column.type) for name, column in carried.items()]
        rows = Builder(side.relation, scope.environment.names)
        selected.append(rows.select([*(pair[index] for pair in pairs.values()), *hidden]))
    relation = Combine(kind, selected[0], selected[1], keeps_all)
    columns = dict(zip(pairs, relation.columns, strict=False))
    scope.environment.note_copies((pair[0] for pair in pairs.values()), columns.values())
    hidden_columns = dict(zip(carried, relation.columns[len(pairs) :], strict=True))
    return NamedRelation(relation, columns, hidden_columns, carrier.position if carried else ())
