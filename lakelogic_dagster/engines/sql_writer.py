"""Relations as SQL text. A dialect supplies its types, constants and lowerings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sql.ir import relations as rel
from lakelogic_dagster.sql.ir.expressions import (
    Aggregate,
    Call,
    Column,
    Element,
    Expr,
    Literal,
    SortKey,
    Window,
    WindowFrame,
)
from lakelogic_dagster.sql.ir.relations import Subquery
from lakelogic_dagster.sql.lowering.prepare import prepared

# A template takes {0}, {1}, ... for the arguments, {all} for all of them and {type} for the result's type.
Lowering: TypeAlias = str | Callable[[Call, list[str]], str]

ELEMENT = "element"


def _case(_: Call, args: list[str]) -> str:
    branches = " ".join(
        f"WHEN {when} THEN {then}" for when, then in zip(args[:-1:2], args[1::2], strict=True)
    )
    return f"CASE {branches} ELSE {args[-1]} END"


def halving_steps(search: Call) -> tuple[int, ...]:
    """The strides of a binary search among the constants of a `last_at_most`."""
    return tuple(2**power for power in reversed(range(len(search.constant(1)).bit_length())))


def is_long_list_of_integers(value: object) -> bool:
    """Engines parse one sooner as a single text."""
    return isinstance(value, tuple) and len(value) > 50 and all(type(item) is int for item in value)


# What is spelled the same in every dialect.
STANDARD_LOWERINGS: Mapping[str, Lowering] = {
    "and": lambda _, args: " AND ".join(args),
    "or": lambda _, args: " OR ".join(args),
    "not": "NOT {0}",
    "is_null": "{0} IS NULL",
    **{
        name: f"{{0}} {sign} {{1}}"
        for name, sign in {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items()
    },
    "same": "{0} IS NOT DISTINCT FROM {1}",
    "case": _case,
    "coalesce": "coalesce({all})",
}


class SqlWriter(ABC):
    """Writes a relation as SQL text. Each dialect is a subclass."""

    lowerings: Mapping[str, Lowering]
    # Each takes {args}, which includes any DISTINCT and ORDER BY.
    aggregates: Mapping[str, str]

    @abstractmethod
    def type_name(self, datatype: DataType) -> str: ...

    @abstractmethod
    def constant(self, value: Any, datatype: DataType) -> str: ...

    @abstractmethod
    def unnested(self, step: rel.Unnest) -> str:
        """The select items that make its item and position."""

    def query(self, relation: rel.Relation) -> str:
        """Each `Scan` reads the table of its name."""
        return self.select(prepared(relation, self.lowerings))

    def _from(self, relation: rel.Relation) -> str:
        return self.table(relation) if isinstance(relation, rel.Scan) else f"({self.select(relation)})"

    def table(self, scan: rel.Scan) -> str:
        return scan.table

    def select(self, step: rel.Relation) -> str:
        """For a relation that has been prepared."""
        match step:
            case rel.Scan():
                return f"SELECT * FROM {self.table(step)}"
            case rel.Values():
                rows = [self._assigned(zip(step.schema, row, strict=True)) for row in step.rows]
                return " UNION ALL ".join(f"SELECT {row}" for row in rows)
            case rel.Extend():
                return f"SELECT *, {self._assigned(step.added)} FROM {self._from(step.input)}"
            case rel.Project():
                return (
                    f"SELECT {self._assigned(step.outputs) or '1 AS nothing'} FROM {self._from(step.input)}"
                )
            case rel.Filter():
                return f"SELECT * FROM {self._from(step.input)} WHERE {self.value(step.condition)}"
            case rel.Unnest():
                return f"SELECT *, {self.unnested(step)} FROM {self._from(step.input)}"
            case rel.Group():
                outputs = self._assigned([*((key, key) for key in step.keys), *step.aggregates])
                keys = f" GROUP BY {self._listed(step.keys)}" if step.keys else ""
                return f"SELECT {outputs} FROM {self._from(step.input)}{keys}"
            case rel.Join():
                left, right = f"{self._from(step.left)} AS l", f"{self._from(step.right)} AS r"
                return (
                    f"SELECT * FROM {left} {step.kind.upper()} JOIN {right} ON {self.value(step.condition)}"
                )
            case rel.Combine():
                operator = step.kind.upper() + (" ALL" if step.keep_duplicates else "")
                return f"({self.select(step.left)}) {operator} ({self.select(step.right)})"
            case rel.Sort():
                limit = "" if step.limit is None else f" LIMIT {step.limit}"
                offset = f" OFFSET {step.offset}" if step.offset else ""
                return f"SELECT * FROM {self._from(step.input)}{self._order(step.keys)}{limit}{offset}"
        raise NotImplementedError(type(step).__name__)

    def _assigned(self, assignments: Iterable[rel.Assignment]) -> str:
        return ", ".join(
            column.name if value == column else f"{self.value(value)} AS {column.name}"
            for column, value in assignments
        )

    def _listed(self, values: Iterable[Expr]) -> str:
        return ", ".join(map(self.value, values))

    def _order(self, keys: Iterable[SortKey]) -> str:
        written = [
            f"{self.value(key.value)} {'DESC' if key.descending else 'ASC'} "
            f"NULLS {'FIRST' if key.nulls_first else 'LAST'}"
            for key in keys
        ]
        return f" ORDER BY {', '.join(written)}" if written else ""

    def value(self, value: Expr) -> str:
        match value:
            case Column():
                return value.name
            case Element():
                return ELEMENT
            case Literal():
                return self.constant(value.value, value.type)
            case Call():
                lowering, args = self.lowerings[value.op], [self.value(argument) for argument in value.args]
                if isinstance(lowering, str):
                    return f"({lowering.format(*args, all=', '.join(args), type=self.type_name(value.type))})"
                return f"({lowering(value, args)})"
            case Aggregate():
                return self.aggregate(value, "")
            case Window():
                return self.window(value)
            case Subquery():
                return self.subquery(value)
        raise NotImplementedError(type(value).__name__)

    def window(self, window: Window) -> str:
        partition = f"PARTITION BY {self._listed(window.partition)}" if window.partition else ""
        return self.aggregate(
            window.function, f" OVER ({partition}{self._order(window.order)}{_frame(window.frame)})"
        )

    def subquery(self, subquery: Subquery) -> str:
        operand = subquery.operand
        prefix = f"{self.value(operand)} IN " if operand else "EXISTS " * (subquery.kind == "exists")
        return f"({prefix}({self.select(subquery.relation)}))"

    def aggregate(self, call: Aggregate, over: str) -> str:
        # A constant orders nothing, and is refused here.
        order = self._order(key for key in call.order if not isinstance(key.value, Literal))
        args = "DISTINCT " * call.distinct + self._listed(call.args) + order
        template = self.aggregates[call.op]
        written = template.format(args=args + " IGNORE NULLS" * call.ignore_nulls)
        where = f" FILTER (WHERE {self.value(call.where)})" if call.where else ""
        return f"CAST({written}{where}{over} AS {self.type_name(call.type)})"


def _frame(frame: WindowFrame | None) -> str:
    if frame is None:
        return ""

    def bound(offset: int | None, side: str) -> str:
        if offset is None:
            return f"UNBOUNDED {side}"
        return f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}" if offset else "CURRENT ROW"

    kind = "ROWS" if frame.by_rows else "RANGE"
    return f" {kind} BETWEEN {bound(frame.start, 'PRECEDING')} AND {bound(frame.end, 'FOLLOWING')}"
