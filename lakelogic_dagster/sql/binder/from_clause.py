"""The FROM clause: tables, subqueries, VALUES and joins."""

from collections.abc import Mapping
from dataclasses import replace

from sqlglot import exp

from lakelogic_dagster.datatypes import INT64, NULL, list_of
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.as_of import as_of_join
from lakelogic_dagster.sql.binder.expressions import bind
from lakelogic_dagster.sql.binder.scope import Scope
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.functions.nested import item
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, SortKey, Window
from lakelogic_dagster.sql.ir.relations import Join, Subquery, Values
from lakelogic_dagster.sql.types.coercion import as_alternatives, as_condition, unify


def bind_from(select: exp.Select, scope: Scope) -> NamedRelation:
    """Fill in the scope's sources, and return their joined rows. Those carry on the first source's."""
    rows = NamedRelation(Values((scope.environment.names.column(INT64),), ((ops.lit(1),),)), {})
    if not select.args.get("from_"):
        return rows
    first = select.args["from_"].this
    if isinstance(first, exp.Unnest):
        rows, ties = _unnested(exp.Join(this=first.copy()), rows, scope)
    else:
        alias, rows = _source(first, scope)
        scope.sources, scope.visible = [(alias, rows.columns)], list(rows.columns.items())
        ties = tie_breakers(rows)
    for join in select.args.get("joins") or []:
        if isinstance(join.this.this if isinstance(join.this, exp.Lateral) else join.this, exp.Unnest):
            rows, position = _unnested(join, rows, scope)
            ties += position
            continue
        alias, right = _source(join.this, scope)
        kind, condition = _join(join, alias, right.columns, scope)
        carrier = rows if rows.carried or kind in ("semi", "anti") else right
        joined = Join(kind, rows.relation, right.relation, condition)
        if join.method == "ASOF":
            joined = as_of_join(joined, tie_breakers(right), scope.environment.names)
        rows = NamedRelation(joined, {}, carrier.carried, carrier.position)
        ties += () if kind in ("semi", "anti") else tie_breakers(right)
    scope.tie_breakers = ties
    return rows


def tie_breakers(table: NamedRelation) -> tuple[SortKey, ...]:
    """The table's ORDER BY, then source order where rows still have one, then their values."""
    position = [table.carried[name] for name in table.position]
    values = [column for column in table.columns.values() if not column.type.is_nested]
    ordered = {key.value for key in table.order}
    return (
        *table.order,
        *(SortKey(one) for one in dict.fromkeys([*position, *values]) if one not in ordered),
    )


def _unnested(
    join: exp.Join, table: NamedRelation, scope: Scope
) -> tuple[NamedRelation, tuple[SortKey, ...]]:
    """The rows so far, each with each element of a list, and the order of those."""
    named = join.this
    unnest = named.this if isinstance(named, exp.Lateral) else named
    parser.allow_only(join, "this", "on", "side", "kind")
    parser.allow_only(unnest, "expressions", "alias", "offset")
    on, is_outer = join.args.get("on"), join.side == "LEFT"
    is_inner = not join.side and join.kind in ("", "INNER", "CROSS")
    if len(unnest.expressions) != 1 or not (is_inner or (is_outer and on == exp.true())):
        raise SqlError("UNNEST takes one list, after a comma, CROSS JOIN, JOIN or LEFT JOIN ... ON true.")
    given = _of_one_row(bind(unnest.expressions[0], scope), "UNNEST")
    values = ops.unknown(list_of(NULL), given) if given.type == NULL else given
    size = apply("array_length", values)
    rows = Builder(table.relation, scope.environment.names)
    step = rows.unnest(ops.list_range(ops.call("greatest", INT64, size, 1)) if is_outer else values)
    made = [step.item, step.position]
    if is_outer:
        made = [
            rows.add(item(values, step.position)),
            rows.add(ops.when(ops.test("gt", size, 0), step.position)),
        ]
    labels = named.alias_column_names or [named.alias or "unnest"]
    if offset := unnest.args.get("offset"):
        labels = [*labels, *([offset.name] if isinstance(offset, exp.Identifier) else ["ordinality"])][:2]
    elif len(labels) > 1:
        raise SqlError("UNNEST gives one column, and its position after WITH ORDINALITY.")
    columns = dict(zip(labels, made, strict=False))
    scope.sources.append((named.alias, columns))
    scope.visible += columns.items()
    if on and not is_outer:
        rows.filter(_of_one_row(as_condition(bind(on, scope)), "ON"))
    return replace(table, relation=rows.relation, order=()), (SortKey(step.position),)


def _of_one_row(value: Expr, clause: str) -> Expr:
    if value.contains(Aggregate, Window, Subquery):
        raise SqlError(
            f"{clause} cannot hold an aggregate, a window or a subquery. Compute that in a WITH first."
        )
    return value


def _source(tree: exp.Expr, scope: Scope) -> tuple[str, NamedRelation]:
    around = Scope(scope.environment, scope.bind_subquery, scope.outer)
    if isinstance(tree, exp.Subquery):
        table = scope.bind_subquery(tree, around)
    elif isinstance(tree, exp.Values):
        table = _values(tree, around)
    elif isinstance(tree, exp.Table) and isinstance(tree.this, exp.Identifier):
        parser.allow_only(tree, "this", "alias")
        table = _named(tree.name, scope.environment.tables)
    else:
        readable = ", ".join(scope.environment.tables)
        raise SqlError(f"cannot read from '{parser.shown(tree)}'. Contract SQL reads only: {readable}.")
    renamed = with_column_names(table, tree.alias_column_names).renamed(scope.environment.names)
    scope.environment.note_copies(table.columns.values(), renamed.columns.values())
    return tree.alias_or_name, renamed


def _named(name: str, tables: Mapping[str, NamedRelation]) -> NamedRelation:
    if found := next((table for other, table in tables.items() if other.lower() == name.lower()), None):
        return found
    batch = " The batch is called 'source'." * ("source" in tables)
    raise SqlError(f"unknown table '{name}'.{batch}{suggest(name, tables, listed=0 if batch else 14)}")


def with_column_names(table: NamedRelation, given: list[str]) -> NamedRelation:
    if len(given) > len(table.columns):
        raise SqlError(f"{len(given)} names are given for {len(table.columns)} columns.")
    names = [*given, *list(table.columns)[len(given) :]]
    if len({name.lower() for name in names}) < len(names):
        raise SqlError(f"the columns {', '.join(names)} need different names.")
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


def _values(tree: exp.Values, scope: Scope) -> NamedRelation:
    rows = [
        [_of_one_row(bind(value, scope), "VALUES") for value in row.expressions] for row in tree.expressions
    ]
    if len({len(row) for row in rows}) > 1:
        raise SqlError("the rows of VALUES differ in length.")
    columns = [as_alternatives(values) for values in zip(*rows, strict=True)]
    schema = tuple(scope.environment.names.column(values[0].type) for values in columns)
    named = {f"col{position}": column for position, column in enumerate(schema)}
    return NamedRelation(Values(schema, tuple(zip(*columns, strict=True))), named)


def _join(join: exp.Join, alias: str, columns: dict[str, Column], scope: Scope) -> tuple[str, Expr]:
    if join.method not in ("", "NATURAL", "ASOF"):
        raise SqlError(f"{join.method} joins are not supported. Write the condition with ON or USING.")
    parser.allow_only(join, "this", "on", "using", "side", "kind", "method")
    shared = [key.name for key in join.args.get("using") or []]
    if join.method == "NATURAL":
        shared = [name for name, _ in scope.visible if name.lower() in map(str.lower, columns)]
    kind = (join.kind if join.kind in ("SEMI", "ANTI") else join.side or "inner").lower()
    if alias and scope.source(alias) is not None:
        raise SqlError(f"two tables are called '{alias}'. Give one an alias.")
    before = (list(scope.sources), list(scope.visible))
    left_over = dict(columns)
    time = shared[-1:] if join.method == "ASOF" else []
    conditions = [_using(name, "ge" if name in time else "eq", kind, left_over, scope) for name in shared]
    scope.sources.append((alias, columns))
    scope.visible += left_over.items()
    if join.args.get("on"):
        conditions.append(as_condition(bind(join.args["on"], scope)))
    condition = _of_one_row(ops.all_of(*conditions), "ON")
    if kind in ("semi", "anti"):
        scope.sources, scope.visible = before
    return kind, condition


def _using(name: str, op: str, kind: str, right: dict[str, Column], scope: Scope) -> Expr:
    """Match one shared column, which is from now on visible once."""
    left = scope.resolve([name])
    if not (found := matches(name, right)):
        raise UnknownColumn(name, right)
    other = right.pop(found[0])
    shared = other if kind == "right" else ops.coalesce(*unify([left, other])) if kind == "full" else left
    scope.visible = [(label, shared if value == left else value) for label, value in scope.visible]
    return compare(op, *((left, other) if op == "eq" else scope.environment.compared(left, other)))
