"""Each operation in Spark's SQL, under the settings that `workspace` fixes: UTC, and NULL for errors."""

from collections.abc import Iterator, Mapping
from typing import Any

from lakelogic_dagster.datatypes import FLOAT, INT64, DataType, Kind, list_of
from lakelogic_dagster.engines.spark.sql import aggregates, json_text, lambdas, literals, text
from lakelogic_dagster.engines.spark.sql.merge_projections import merged
from lakelogic_dagster.engines.sql_writer import (
    ELEMENT,
    STANDARD_LOWERINGS,
    Lowering,
    SqlWriter,
    halving_steps,
)
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Expr, SortKey, Window
from lakelogic_dagster.sql.ir.relations import Relation, Scan, Subquery, Unnest
from lakelogic_dagster.sql.lowering.prepare import prepared
from lakelogic_dagster.sql.lowering.rewrites import is_rare

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "remainder": "%"}
_FLOOR = "rint({0}) - IF(rint({0}) > {0}, 1D, 0D)"
_SORTED_BY_KEY = (
    "IF(size(array_distinct(filter(entries.key, key -> key IS NOT NULL))) = size(entries), "
    "array_sort(entries, (a, b) -> IF(a.key < b.key, -1, IF(a.key > b.key, 1, 0))), NULL)"
)


def _is_in(call: Call, args: list[str]) -> str:
    datatype = call.args[0].type
    # In a long list, Spark tells -0.0 from 0.0.
    value, zero = (f"({args[0]} + 0D)", 0.0) if datatype == FLOAT else (args[0], None)
    choices = [literals.constant(one if zero is None else one + zero, datatype) for one in call.constant(1)]
    return f"{value} IN ({', '.join(choices)})" if choices else f"IF({value} IS NULL, NULL, false)"


def _convert(call: Call, args: list[str]) -> str:
    value = args[0]
    if call.args[0].type == FLOAT and call.type.kind is Kind.INTEGER:
        # Spark gives the largest integer for the float just above it.
        value = f"IF({value} < {2**63}D, {value}, NULL)"
    return f"TRY_CAST({value} AS {literals.type_name(call.type)})"


def _finite(call: Call, args: list[str]) -> str:
    kept = "IF(abs({0}) < DOUBLE('inf'), {0}, NULL)".format
    return text.let(args[0], "number", kept("number")) if call.args[0].children else kept(args[0])


def _extreme(name: str) -> Lowering:
    return lambda _, args: f"{name}({', '.join(args)})" if len(args) > 1 else args[0]


def _last_at_most(call: Call, args: list[str]) -> str:
    move = f"(place, step) -> IF(get({args[1]}, INT(place + step)) <= sought, place + step, place)"
    search = f"aggregate({literals.constant(halving_steps(call), list_of(INT64))}, 0L, {move})"
    return text.let(args[0], "sought", f"IF(sought IS NULL, NULL, {search})")


def _struct(datatype: DataType, args: list[str]) -> str:
    members = zip(datatype.members, args, strict=True)
    return f"named_struct({', '.join(f'{literals.text(name)}, {value}' for (name, _), value in members)})"


# The table, and its one column, that holds the secret of a query.
SECRET = "secret"
# The other arguments as a list of one struct, where the first is true.
PARCEL = "parcel"
_LOWERINGS: dict[str, Lowering] = {
    **STANDARD_LOWERINGS,
    **text.LOWERINGS,
    **json_text.LOWERINGS,
    # Logic
    "and": lambda _, args: literals.balanced("AND", args),
    "or": lambda _, args: literals.balanced("OR", args),
    "is_in": _is_in,
    "greatest": _extreme("greatest"),
    "least": _extreme("least"),
    "pick": "get({1}, INT({0}))",
    "last_at_most": _last_at_most,
    "convert": _convert,
    # A constant would show in Spark's plans, its UI and its event logs. A table's rows do not.
    "secret": lambda *_: f"SELECT max({SECRET}) FROM {{{_SparkWriter.parameter(SECRET)}}}",
    # Numbers
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{f"{name}_checked": f"try_{name}({{all}})" for name in ("add", "subtract", "multiply")},
    **{
        f"{name}_decimal{suffix}": f"CAST({{0}} {sign} {{1}} AS {{type}})"
        for name, sign in _SIGNS.items()
        for suffix in ("", "_checked")
    },
    "remainder_checked": "{0} % {1}",
    "quotient_checked": "IF({1} = -1L, try_subtract(0L, {0}), {0} DIV {1})",
    "divide": "{0} / {1}",
    "floor_mod": "pmod({all})",
    "floor_div": "({0} - pmod({all})) DIV {1}",
    "finite": _finite,
    "is_nan": "{0} = DOUBLE('nan')",
    "abs": "IF(abs({0}) < 0, NULL, abs({0}))",
    # Spark's own floor, ceil and round go by way of integers and decimals.
    "floor": _FLOOR,
    "ceil": f"-({_FLOOR.format('(-{0})')})",
    "round_half_away": "IF(abs({0} - rint({0})) = 0.5D, {0} + signum({0}) / 2D, rint({0}))",
    "round_half_even": "rint({0})",
    "round_decimal": "CAST({0} AS {type})",
    **{name: f"{name}({{0}})" for name in ("exp", "sqrt", "ln", "log10")},
    # Java has NaN for 1 to an infinite or unknown power.
    "power": "IF({0} = 1D AND {1} IS NOT NULL OR {0} = -1D AND abs({1}) = DOUBLE('inf'), 1D, power({all}))",
    # Time
    "epoch_days": "BIGINT(unix_date({0}))",
    "epoch_micros": "unix_micros({0})",
    "date_from_days": "date_from_unix_date(INT({0}))",
    "timestamp_from_micros": "timestamp_micros({0})",
    "parse_iso_date": "CAST({0} AS DATE)",
    "parse_iso_timestamp": "CAST({0} AS TIMESTAMP)",
    "add_months": "add_months({0}, INT({1}))",
    **{name: f"BIGINT({name}({{0}}))" for name in ("year", "month", "day")},
    "day_of_year": "BIGINT(dayofyear({0}))",
    "iso_week": "BIGINT(weekofyear({0}))",
    # Lists and structs
    "make_list": "CAST(array({all}) AS {type})",
    "list_range": "CASE WHEN {0} > 0L THEN sequence(0L, {0} - 1L) WHEN {0} <= 0L THEN array() END",
    "list_present": f"filter({{0}}, {ELEMENT} -> {ELEMENT} IS NOT NULL)",
    "list_any": "array_position({0}, true) > 0L",
    "list_contains": "array_position({all}) > 0L",
    "list_length": "BIGINT(array_size({0}))",
    "list_item": "try_element_at({0}, IF({1} = 0L, NULL, INT({1})))",
    "list_join": "array_join({all})",
    "make_struct": lambda call, args: _struct(call.type, args),
    # A null list costs Arrow's writer one step, where a null struct costs one for each member.
    PARCEL: lambda call, args: f"IF({args[0]}, array({_struct(call.type.element, args[1:])}), NULL)",
    "make_map": lambda _, args: text.let(args[0], "entries", _SORTED_BY_KEY),
    "struct_member": lambda call, args: f"({args[0]}).{literals.name(call.constant(1))}",
}


class _SparkWriter(SqlWriter):
    lowerings = _LOWERINGS
    aggregates: Mapping[str, str] = {}

    def query(self, relation: Relation) -> str:
        return self.select(merged(prepared(relation, self.lowerings, is_rare)))

    def type_name(self, datatype: DataType) -> str:
        return literals.type_name(datatype)

    def constant(self, value: Any, datatype: DataType) -> str:
        return literals.constant(value, datatype)

    @staticmethod
    def parameter(table: str) -> str:
        """The keyword under which `SparkSession.sql` is given the table's frame."""
        return f"table_{table}"

    def table(self, scan: Scan) -> str:
        return f"{{{self.parameter(scan.table)}}}"

    def unnested(self, step: Unnest) -> str:
        numbered = f"transform({step.values.name}, (item, at) -> named_struct('item', item, 'at', at + 1L))"
        return f"inline({numbered}) AS ({step.item.name}, {step.position.name})"

    def value(self, value: Expr) -> str:
        if isinstance(value, Call) and value.op == "list_map":
            values, body = value.args
            return f"transform({self.value(values)}, {ELEMENT} -> {lambdas.written(body, self.value)})"
        return lambdas.on_demand(value, self.value) if is_rare(value) else super().value(value)

    def aggregate(self, call: Aggregate, over: str) -> str:
        return aggregates.written(call, over, self.value)

    def window(self, window: Window) -> str:
        op = window.function.op
        if op in aggregates.POSITIONAL:
            window = window.but(frame=None)
        if not window.order and (window.frame or op in aggregates.POSITIONAL or op == "nth_value"):
            window = window.but(order=(SortKey(ops.TRUE),))
        return super().window(window)

    def subquery(self, subquery: Subquery) -> str:
        found = super().subquery(subquery)
        if subquery.operand is None:
            return found
        # As a column, Spark's IN is false where it should be unknown.
        rows, column = self._from(subquery.relation), subquery.relation.columns[0].name
        unknown = (
            f"EXISTS (SELECT 1 FROM {rows} WHERE {column} IS NULL) "
            f"OR {self.value(subquery.operand)} IS NULL AND EXISTS (SELECT 1 FROM {rows})"
        )
        return f"(CASE WHEN {found} THEN true WHEN {unknown} THEN NULL ELSE false END)"


WRITER = _SparkWriter()


def lacking_in(relation: Relation) -> list[str]:
    steps = prepared(relation, _LOWERINGS).walk()
    return sorted({name for step in steps for part in step.parts for name in _lacking(part)})


def _lacking(part: Expr) -> Iterator[str]:
    match part:
        case Call(op=op) if op not in _LOWERINGS and op != "list_map":
            yield f"{op}()"
        case Aggregate(op=op) | Window(function=Aggregate(op=op)) if op not in aggregates.KNOWN:
            yield f"{op}()"
        case Window(function=Aggregate(op=op, distinct=True)) if op not in aggregates.DISTINCT_IN_WINDOWS:
            yield f"{op}(DISTINCT ...) OVER (...)"
