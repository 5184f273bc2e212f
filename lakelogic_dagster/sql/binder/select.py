"""One SELECT, clause by clause."""

from dataclasses import replace

from sqlglot import exp

from lakelogic_dagster.datatypes import INT64, TIMESTAMP, Kind
from lakelogic_dagster.names import matches, unused
from lakelogic_dagster.sql.binder import local_times, parser
from lakelogic_dagster.sql.binder.calls import sort_key
from lakelogic_dagster.sql.binder.expressions import bind
from lakelogic_dagster.sql.binder.from_clause import bind_from, tie_breakers
from lakelogic_dagster.sql.binder.grouping_sets import group_by_sets, key_sets
from lakelogic_dagster.sql.binder.scope import Scope
from lakelogic_dagster.sql.errors import SqlError, UnknownColumn
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.functions.aggregates import GROUPING
from lakelogic_dagster.sql.functions.nested import UNNEST
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Column, Expr, Literal, SortKey, Window
from lakelogic_dagster.sql.ir.relations import Sort, Subquery, columns_read
from lakelogic_dagster.sql.types.coercion import as_condition, unify

_CLAUSES = ("with_", "expressions", "distinct", "from_", "joins", "where", "group", "having", "qualify")
_CLAUSES_OF_ORDER = ("order", "limit", "offset")


def bind_select(tree: exp.Select, scope: Scope) -> NamedRelation:
    parser.allow_only(tree, *_CLAUSES, *_CLAUSES_OF_ORDER, "windows")
    return _Select(tree, scope).bind()


def order_by(tree: exp.Expr, outputs: list[Expr], scope: Scope) -> tuple[SortKey, ...]:
    keys: list[SortKey] = []
    for key in tree.args["order"].expressions if tree.args.get("order") else []:
        is_all = isinstance(key.this, exp.Var) and key.name.upper() == "ALL"
        keys += [sort_key(key, value) for value in (outputs if is_all else [_key(key.this, outputs, scope)])]
    return tuple(keys)


def _key(tree: exp.Expr, outputs: list[Expr], scope: Scope) -> Expr:
    if not (isinstance(tree, exp.Literal) and tree.is_int):
        return unify([bind(tree, scope)])[0]
    if not 1 <= int(tree.name) <= len(outputs):
        raise SqlError(f"there is no column number {tree.name} in the select list.")
    return outputs[int(tree.name) - 1]


def limited(tree: exp.Expr, table: NamedRelation) -> NamedRelation:
    """Apply LIMIT and OFFSET. Ties are settled, so every engine keeps the same rows in the same order."""
    counts: dict[str, int] = {}
    for name in ("limit", "offset"):
        if clause := tree.args.get(name):
            count = clause.expression
            if isinstance(clause, exp.Fetch):
                parser.allow_only(clause.args.get("limit_options") or clause, "rows")
                count = clause.args.get("count") or exp.Literal.number(1)
            else:
                parser.allow_only(clause, "expression")
            if not (isinstance(count, exp.Literal) and count.is_int and int(count.name) < 10**9):
                raise SqlError(f"{name.upper()} takes a whole number below a billion.")
            counts[name] = int(count.name)
    if not counts and not table.order:
        return table
    order = tie_breakers(table)
    relation = (
        Sort(table.relation, order, counts.get("limit"), counts.get("offset", 0))
        if counts
        else table.relation
    )
    return replace(table, relation=relation, order=order)


class _Select:
    def __init__(self, tree: exp.Select, scope: Scope) -> None:
        self._tree, self._scope = tree, scope
        self._names: ColumnFactory = scope.environment.names
        scope.windows = {window.name.lower(): window for window in tree.args.get("windows") or []}
        self._source = bind_from(tree, scope)
        self._rows = Builder(self._source.relation, self._names)
        self._starred: set[str] = set()
        self._grouped: dict[Expr, Column] | None = None

    def bind(self) -> NamedRelation:
        outputs = self._outputs()
        values = list(outputs.values())
        if where := self._condition("where", self._scope.before(Aggregate, Window)):
            if where.contains(Aggregate, Window):
                raise SqlError("WHERE cannot hold an aggregate or a window. Use HAVING or QUALIFY.")
            self._rows.filter(where)
        sets = self._key_sets(values)
        aliased = replace(self._scope, aliases_first=True)
        having, qualify = self._having(sets), self._condition("qualify", self._scope)
        order = order_by(self._tree, values, aliased)
        distinct = self._tree.args.get("distinct")
        once_per = (
            [_key(key, values, aliased) for key in distinct.args["on"].expressions]
            if distinct and distinct.args.get("on")
            else []
        )

        later = [*values, *filter(None, (having, qualify)), *(key.value for key in order), *once_per]
        self._group(sets, later)
        if having:
            self._rows.filter(self._after_grouping(having))
        if qualify:
            if qualify.contains(UNNEST):
                raise SqlError("QUALIFY comes before unnest(). Put the query in a WITH and filter that.")
            qualify = self._rows.add(self._after_grouping(qualify))
        final = self._finished([*values, *(key.value for key in order), *once_per], qualify)
        columns = {name: final[value] for name, value in outputs.items()}
        self._scope.environment.note_copies(values, columns.values())
        order = tuple(key.but(value=final[key.value]) for key in order)
        partition = tuple(final[key] for key in once_per)
        keeps_rows = self._grouped is None and not (distinct and not once_per)
        spelled = self._scope.environment.as_spelled(order)
        if once_per:
            rank = Window(INT64, Aggregate(INT64, "row_number"), partition, (*spelled, *self._tie_breakers()))
            self._rows.filter(ops.test("eq", rank, 1))
        elif distinct:
            if any(key.value not in columns.values() for key in order):
                raise SqlError("with DISTINCT, ORDER BY can only use what is selected.")
            self._rows.group(columns.values(), [])
        carried, position = (self._source.carried, self._source.position) if keeps_rows else ({}, ())
        order = tuple(key.but(value=self._rows.add(key.value)) for key in spelled)
        order = order or (self._source.order if keeps_rows else ())
        table = NamedRelation(
            self._rows.relation, columns, carried, position, order, frozenset(self._starred)
        )
        return limited(self._tree, table)

    def _finished(self, values: list[Expr], qualify: Expr | None) -> dict[Expr, Column]:
        """A column for each value. Windows see the rows from before QUALIFY and unnest()."""
        held: dict[Expr, Expr] = {}

        def settled(part: Expr) -> Expr:
            if part not in held and part.contains(Window, Subquery, UNNEST):
                is_early = isinstance(part, Window | Subquery) and not part.contains(UNNEST)
                held[part] = self._rows.add(part) if is_early else part.map(settled)
            return held.get(part, part)

        grouped = {value: settled(self._after_grouping(value)) for value in values}
        if qualify:
            self._rows.filter(qualify)
        parts = dict.fromkeys(
            part for value in grouped.values() if value.contains(UNNEST) for part in value.walk()
        )
        calls = [part for part in parts if isinstance(part, Call) and part.op == UNNEST]
        held = {}
        if len(calls) == 1:
            held[calls[0]] = self._rows.unnest(calls[0].args[0]).item
        elif calls:
            # Several lists are walked side by side, to the end of the longest.
            lists = [self._rows.add(call.args[0]) for call in calls]
            longest = ops.call("greatest", INT64, *(ops.integer("list_length", one) for one in lists))
            position = self._rows.unnest(ops.list_range(longest)).position
            held = {
                call: apply("list_extract", one, position) for call, one in zip(calls, lists, strict=True)
            }
        return {value: self._rows.add(settled(one)) for value, one in grouped.items()}

    def _having(self, sets: list[list[Expr]] | None) -> Expr | None:
        """A name is a column if the rows are grouped by it, and else an alias first."""
        keys = {key for one in sets or [] for key in one}
        grouped = {name.lower() for name, column in self._scope.visible if column in keys}
        aliases = {name: one for name, one in self._scope.aliases.items() if name.lower() not in grouped}
        having = self._condition("having", replace(self._scope, aliases=aliases, aliases_first=True))
        if having and having.contains(Window, UNNEST):
            raise SqlError("HAVING cannot hold a window or unnest(). Use QUALIFY, or a WITH.")
        return having

    def _condition(self, clause: str, scope: Scope) -> Expr | None:
        found = self._tree.args.get(clause)
        return as_condition(bind(found.this, scope)) if found else None

    def _outputs(self) -> dict[str, Expr]:
        outputs: dict[str, Expr] = {}
        for item in self._tree.expressions:
            star = item.this if isinstance(item, exp.Column) else item
            if isinstance(star, exp.Star):
                found = self._star(star, item.text("table"))
            else:
                value = self._selected(item.unalias())
                found = [(self._output_name(item, value), value)]
            for name, value in found:
                same = next((other for other in outputs if other.lower() == name.lower()), None)
                if same in self._starred and isinstance(item, exp.Alias):
                    # `SELECT *, trim(x) AS x` means to replace x.
                    self._starred.remove(same)
                    outputs[same] = value
                    continue
                label = unused(name, {other.lower() for other in outputs})
                outputs[label] = value
                self._starred.update([label] if isinstance(star, exp.Star) else [])
            if isinstance(item, exp.Alias):
                self._scope.aliases[item.alias] = found[0][1]
        return outputs

    def _selected(self, tree: exp.Expr) -> Expr:
        scope = replace(self._scope, may_unnest=True)
        (value,) = unify([bind(tree, scope)])
        if value.type == TIMESTAMP and local_times.is_local(tree, value, scope, bind):
            scope.environment.local_times.add(value)
        return value

    def _output_name(self, item: exp.Expr, value: Expr) -> str:
        if isinstance(item, exp.Alias):
            return item.alias
        if isinstance(item, exp.Column):
            spellings = [name for name, column in self._scope.visible if column == value]
            return next(iter(matches(item.name, spellings)), item.name)
        return parser.shown(item)

    def _star(self, star: exp.Star, alias: str) -> list[tuple[str, Expr]]:
        parser.allow_only(star, "except_", "replace", "rename")
        source = self._scope.source(alias) if alias else None
        if alias and source is None:
            struct = self._scope.resolve([alias])
            if struct.type.kind not in (Kind.STRUCT, Kind.NULL):
                raise SqlError(f"'{alias}' is neither a table nor a struct, so it has no columns for *.")
            source = {name: ops.member(struct, name) for name, _ in struct.type.members}
        columns = self._scope.visible if source is None else list(source.items())

        def spelled(name: str) -> str:
            if not (found := matches(name, dict(columns))):
                raise UnknownColumn(name, dict(columns))
            return found[0]

        left_out = {spelled(item.name) for item in star.args.get("except_") or []}
        replaced = {
            spelled(item.alias): bind(item.this, self._scope) for item in star.args.get("replace") or []
        }
        renamed = {spelled(item.this.name): item.alias for item in star.args.get("rename") or []}
        kept = [(name, value) for name, value in columns if name not in left_out]
        return [(renamed.get(name, name), unify([replaced.get(name, value)])[0]) for name, value in kept]

    def _key_sets(self, outputs: list[Expr]) -> list[list[Expr]] | None:
        if not (clause := self._tree.args.get("group")):
            return None
        parser.allow_only(clause, "expressions", "all")
        scope = self._scope.before(Aggregate, Window)
        sets = key_sets(clause.expressions, lambda key: _key(key, outputs, scope))
        if clause.args.get("all"):
            sets = [[one for one in outputs if not one.contains(Aggregate, Window) and columns_read(one)]]
        if any(key.contains(Aggregate, Window, UNNEST) for keys in sets for key in keys):
            raise SqlError(
                "GROUP BY cannot hold an aggregate, a window or unnest(). Compute that in a WITH first."
            )
        return sets

    def _group(self, sets: list[list[Expr]] | None, later: list[Expr]) -> None:
        aggregates = [part for value in later for part in value.walk() if isinstance(part, Aggregate)]
        own = set(self._source.relation.columns)
        for read in (set().union(*map(columns_read, one.args)) for one in aggregates):
            if read and read.isdisjoint(own) and not any(one.contains(Subquery) for one in aggregates):
                raise SqlError(
                    "an aggregate in a subquery reads only columns of the query around it. Move it there."
                )
        if sets or aggregates or self._tree.args.get("having"):
            self._grouped = group_by_sets(self._rows, sets or [[]], aggregates)

    def _tie_breakers(self) -> tuple[SortKey, ...]:
        if self._grouped is None:
            return self._scope.tie_breakers
        keys = [
            column
            for value, column in self._grouped.items()
            if not isinstance(value, Aggregate) or value.op == GROUPING
        ]
        return tuple(SortKey(column) for column in keys if not column.type.is_nested)

    def _after_grouping(self, value: Expr) -> Expr:
        """The value in terms of the group's keys and aggregates."""
        if self._grouped is None or isinstance(value, Literal):
            return value
        if value in self._grouped:
            return self._grouped[value]
        if (
            isinstance(value, Window)
            and (ties := self._scope.tie_breakers)
            and value.order[-len(ties) :] == ties
        ):
            settled = value.but(order=value.order[: -len(ties)]).map(self._after_grouping)
            assert isinstance(settled, Window)
            return settled.but(order=(*settled.order, *self._tie_breakers()))
        if isinstance(value, Column | Subquery):
            read = columns_read(value.but(operand=None) if isinstance(value, Subquery) else value)
            ungrouped = read.intersection(self._source.relation.columns).difference(self._grouped.values())
            if ungrouped:
                labels = (
                    name
                    for _, columns in self._scope.sources
                    for name, one in columns.items()
                    if one in ungrouped
                )
                raise SqlError(f"'{next(labels, 'a column')}' must be in GROUP BY or inside an aggregate.")
        return value.map(self._after_grouping)
