"""Following a plan's columns back through its steps, until they are expressions over the variables.

An aggregate is read as if all rows of its group were the same. What depends on other rows is opaque.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

import polars as pl

from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts, simplified
from lakelogic_dagster.authoring.generation.goals.terms import (
    LinkLookup,
    Pairs,
    opaque,
    variable_behind,
    variables_in,
)
from lakelogic_dagster.authoring.generation.values.nested_values import NestedValue, NestedValues
from lakelogic_dagster.datatypes import FLOAT, INT64, NULL, TEXT
from lakelogic_dagster.plan.model import ROWS, Plan
from lakelogic_dagster.plan.source_shape import FAULT
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Column, Expr, Literal, Window
from lakelogic_dagster.sql.ir.relations import (
    Combine,
    Filter,
    Group,
    Join,
    Project,
    Relation,
    Scan,
    Subquery,
    Unnest,
    Values,
    columns_read,
)
from lakelogic_dagster.sql.types.field_casts import fit, mismatch

# The rows of a relation that reads only links.
Fetch: TypeAlias = Callable[[Relation], pl.DataFrame]

# Stands for the number of each column that an unpivot turns into a row.
UNPIVOTED = Column(INT64, "unpivoted")


def steps_of(relation: Relation) -> Iterator[Relation]:
    """It and those below it, without subqueries."""
    for below in relation.inputs:
        yield from steps_of(below)
    yield relation


class Inliner:
    """Spells columns in terms of the source's.

    `given` has the value of each source column. `tables` are the links that read the source too.
    """

    def __init__(
        self,
        plan: Plan,
        given: Mapping[Expr, Expr],
        tables: set[str],
        parts: NestedValues,
        fetch: Fetch | None,
    ) -> None:
        self._tables, self._parts, self._fetch = {ROWS, *tables}, parts, fetch
        self._done: dict[Expr, Expr] = {**given, FAULT: ops.null(TEXT)}
        self._definitions: dict[Expr, Expr | Relation] = {}
        self._groups: dict[Expr, Group] = {}
        self._simpler: dict[Expr, Expr] = {}
        # How many rows an aggregate of a dataset rule sees.
        self.copies = 1
        # What else would make the rows lifelike, such as that a key has a match.
        self.wishes: list[Expr] = []
        self.unpivoted: list[Expr] = []
        # Columns whose values must be among those of another.
        self.self_references: list[tuple[Column, Column]] = []
        for step in (step for relation in plan.relations for step in relation.walk()):
            self._define(step)
        for stage in plan.stages:
            # A row is made to fit its types, so no other condition has to allow for one that does not.
            unfit = (flag for tally, flag in zip(stage.tallies, stage.failed, strict=True) if not tally.rule)
            self._done.update((flag, ops.FALSE) for flag in unfit)

    def _define(self, step: Relation) -> None:
        if isinstance(step, Unnest):
            self._definitions[step.item] = step
        elif isinstance(step, Join):
            for side in (step.left, step.right):
                if self.is_of_links(side) and not self.is_of_links(step):
                    self._definitions.update((column, step) for column in side.columns)
        elif not isinstance(step, Combine | Values) and not self.is_of_links(step):
            for column, value in (pair for pair in step.assignments if pair[0] != pair[1]):
                self._definitions.setdefault(column, value)
                self._groups.update({column: step} if isinstance(step, Group) else {})
                self._note_cast(column, value)

    def _note_cast(self, column: Column, value: Expr) -> None:
        """The grammar of a cast is too long to follow, and its meaning is plain."""
        if len(read := columns_read(value)) != 1 or isinstance(value, Column):
            return
        (given,) = read
        if value == fit(given, column.type) or (
            given.type == FLOAT and value == ops.when(ops.not_(ops.test("is_nan", given)), given)
        ):
            self._simpler[value] = given if given.type == column.type else Call(column.type, "cast", (given,))
            if (lost := mismatch(given, column)) != ops.FALSE:
                self._simpler[lost] = (
                    ops.all_of(ops.is_null(column), ops.not_null(given))
                    if given.type != column.type
                    else ops.FALSE
                )

    def is_of_links(self, relation: Relation) -> bool:
        steps = list(relation.walk())
        own = {column for step in steps for column in step.columns}
        is_closed = all(part in own for step in steps for part in step.parts if isinstance(part, Column))
        return is_closed and not any(isinstance(step, Scan) and step.table in self._tables for step in steps)

    def definition(self, flag: Expr) -> Expr:
        found = self._definitions.get(flag, flag)
        return self(found if isinstance(found, Expr) else flag)

    def __call__(self, value: Expr) -> Expr:
        if value not in self._done:
            self._done[value] = simplified(self._inlined(value))
        return self._done[value]

    def _inlined(self, value: Expr) -> Expr:
        label = ops.lit(value.name if isinstance(value, Column) else type(value).__name__)
        if self._simpler.get(value, value) != value:
            return self(self._simpler[value])
        match self._definitions.get(value, value):
            case Unnest() as step:
                return self._element(self(step.values), step.item)
            case Join() as step:
                side = step.right if value in step.right.columns else step.left
                return self.looked_up(side, step.condition, value) or opaque(value.type, label)
            case Window() as window:
                kind = ops.lit(f"{window.function.op} {value}" if isinstance(value, Column) else "")
                return opaque(value.type, kind, *map(self, window.partition or window.children))
            case Subquery() as subquery:
                return self._subquery(subquery, label)
            case Aggregate() as aggregate:
                return self._aggregate(aggregate, self._groups[value])
            case Expr() as defined if defined is not value:
                return self(defined)
        if isinstance(value, Column):
            return opaque(value.type, label)
        return self._call(value) if isinstance(value, Call) else value

    def _call(self, call: Call) -> Expr:
        # A sum of floats is spelled in many parts, the last of which holds the value.
        last = self._definitions.get(call.args[-1]) if call.op == "add" and call.type == FLOAT else None
        if isinstance(last, Aggregate) and last.op == "sum" and last.args[0].children[1:2] == (ops.lit(0.0),):
            return self._aggregate(last, self._groups[call.args[-1]], last.args[0].children[2])
        inlined = call.map(self)
        first = inlined.children[0] if call.args else call
        if (whole := variable_behind(first)) and whole.type in (first.type, NULL):
            if call.op in ("json_text_at", "json_at"):
                return self._parts.column(NestedValue(whole, "json", call.constant(1)), TEXT)
            if call.op == "regex_group" and call.constant(1) in self._parts.patterns:
                return self._parts.column(
                    NestedValue(whole, "pattern", call.constant(1), call.constant(2)), TEXT
                )
            if call.op == "struct_member":
                return self._parts.column(NestedValue(whole, "member", call.constant(1)), call.type)
        return inlined

    def _element(self, values: Expr, item: Column) -> Expr:
        values = values.args[-1] if isinstance(values, Call) and values.op == "case" else values
        op, inner = (values.op, values.args[0]) if isinstance(values, Call) else ("", values)
        if op == "list_range":
            days = inner.args[0] if isinstance(inner, Call) and inner.op == "greatest" else inner
            self.wishes.append(ops.between(days, 1, 14))
            return ops.lit(0)
        if op == "list_present" and isinstance(inner, Call) and inner.op == "make_list":
            self.unpivoted = list(inner.args)
            return UNPIVOTED
        if whole := variable_behind(inner if op == "split" else values):
            separator = values.constant(1) if isinstance(values, Call) and op == "split" else ""
            return self._parts.column(NestedValue(whole, "element", separator), item.type)
        return opaque(item.type, ops.lit(item.name), values)

    def _aggregate(self, call: Aggregate, group: Group, of: Expr | None = None) -> Expr:
        is_counted = ops.all_of(self.kept_by(group.input), self(call.where or ops.TRUE))
        value = self(of or (call.args or (ops.TRUE,))[0])
        copies = 1 if group.keys else self.copies
        if call.distinct and copies > 1:
            return opaque(call.type, ops.lit(f"distinct {call}"), value)
        if call.op in ("count", "count_rows"):
            return ops.when(simplified(ops.all_of(is_counted, simplified(ops.not_null(value)))), copies, 0)
        if call.op == "sum":
            value = ops.convert(value, FLOAT)
            value = ops.call("multiply", FLOAT, value, float(copies)) if copies > 1 else value
            return ops.when(is_counted, ops.convert(value, call.type))
        if call.op in ("min", "max", "first", "last", "all", "any", "quantile"):
            return ops.when(is_counted, value)
        return opaque(call.type, ops.lit(str(call)), value)

    def kept_by(self, relation: Relation) -> Expr:
        """Whether a row gets through the filters of a dataset rule."""
        filters = [step for step in steps_of(relation) if isinstance(step, Filter)] if self.copies > 1 else []
        return simplified(ops.all_of(*(self(step.condition) for step in filters)))

    def _subquery(self, subquery: Subquery, label: Expr) -> Expr:
        relation, operand = subquery.relation, subquery.operand and self(subquery.operand)
        if self.is_of_links(relation):
            if not self._fetch:
                return opaque(subquery.type, label, *filter(None, [operand]))
            if operand is None:
                rows = self._fetch(relation)
                value = rows.height > 0 if subquery.kind == "exists" else rows.to_series().first()
                return (
                    Literal(subquery.type, tuple(value) if isinstance(value, pl.Series) else value)
                    if not subquery.type.is_nested
                    else opaque(subquery.type, label)
                )
            found = self._lookup(relation, relation.columns[0], operand, ops.TRUE)
            return ops.when(ops.not_null(operand), ops.not_null(found))
        read: list[Expr] = [operand] if operand else []
        for step in (step for step in steps_of(relation) if isinstance(step, Filter)):
            if self.is_of_links(step.input) and (
                match := self.looked_up(step.input, step.condition, ops.TRUE)
            ):
                self.wishes.append(ops.not_null(match))
            read.append(self(step.condition))
        if self.copies > 1 and operand is None:
            return (
                ops.is_true(self.kept_by(relation))
                if subquery.kind == "exists"
                else self(relation.columns[0])
            )
        child, parent = variable_behind(operand or label), variable_behind(self(relation.columns[0]))
        if child and parent and child != parent:
            self.self_references.append((child, parent))
        return opaque(subquery.type, label, *(one for value in read for one in variables_in(value)))

    def looked_up(self, links: Relation, condition: Expr, value: Expr) -> Expr | None:
        """A value of the first row of the links that a condition's first equality finds."""
        theirs = set(links.columns)
        for test in conjuncts(condition) if self._fetch else ():
            for key, ours in (
                (test.args, test.args[::-1]) if isinstance(test, Call) and test.op == "eq" else ()
            ):
                read, others = columns_read(key), columns_read(ours)
                if read and read <= theirs and others and not others & theirs:
                    return self._lookup(links, key, self(ours), value)
        return None

    def _lookup(self, links: Relation, key: Expr, ours: Expr, value: Expr) -> Expr:
        assert self._fetch is not None
        if not variables_in(ours) or key.type.is_nested:
            return opaque(value.type, ops.lit(str(value)), ours)
        outputs = ((Column(key.type, "key"), key), (Column(value.type, "value"), value))
        rows = self._fetch(Project(links, outputs)).drop_nulls("key").sort("key", maintain_order=True)
        rows = rows.unique("key", keep="first", maintain_order=True)
        return LinkLookup(value.type, ours, Pairs(rows["key"], rows["value"]))
