"""Each operation in DuckDB's SQL."""

from typing import Any

import duckdb

from lakelogic_dagster.datatypes import INT64, DataType, Kind, list_of
from lakelogic_dagster.engines.sql_writer import (
    ELEMENT,
    STANDARD_LOWERINGS,
    Lowering,
    SqlWriter,
    halving_steps,
    is_long_list_of_integers,
)
from lakelogic_dagster.extras import release_of
from lakelogic_dagster.sql.binder.parser import quoted_name, quoted_text
from lakelogic_dagster.sql.ir.expressions import Call, Expr
from lakelogic_dagster.sql.ir.relations import Extend, Filter, Group, Join, Project, Relation, Sort, Unnest

_MOST_INLINED, _NO_LIMIT = 4, 2**61
_TYPES = {
    Kind.NULL: "VARCHAR",
    Kind.TEXT: "VARCHAR",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.BINARY: "BLOB",
}
_RELEASE = release_of(duckdb.__version__)
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "remainder": "%"}
_LIST_CONTAINS = "CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN list_position({0}, {1}) IS NOT NULL END"
_JSON = "CASE WHEN json_valid({0}) THEN {0} END"


def _text(value: str) -> str:
    return (
        f"({' || chr(0) || '.join(map(quoted_text, value.split(chr(0))))})"
        if "\0" in value
        else quoted_text(value)
    )


def _is_in(call: Call, args: list[str]) -> str:
    # DuckDB turns a long constant list under IN or list_contains into a join, which loses the order of rows.
    if len(call.constant(1)) > 4:
        return _LIST_CONTAINS.format(args[1], args[0])
    constants = (WRITER.constant(value, call.args[0].type) for value in call.constant(1))
    return f"{args[0]} IN ({', '.join(constants)})"


def _last_at_most(call: Call, args: list[str]) -> str:
    is_reached = f"list_extract({args[1]}, place + step + 1) <= {args[0]}"
    move = f"lambda place, step: CASE WHEN {is_reached} THEN place + step ELSE place END"
    steps = WRITER.constant(halving_steps(call), list_of(INT64))
    return f"CASE WHEN {args[0]} IS NOT NULL THEN list_reduce({steps}, {move}, CAST(0 AS BIGINT)) END"


def _make_struct(call: Call, args: list[str]) -> str:
    members = zip(call.type.members, args, strict=True)
    return f"struct_pack({', '.join(f'{quoted_name(name)} := {value}' for (name, _), value in members)})"


def _convert(call: Call, args: list[str]) -> str:
    wanted = WRITER.type_name(call.type)
    cast = f"TRY_CAST({args[0]} AS {wanted})"
    if _RELEASE < (2, 0, 1) and (call.args[0].type.kind, call.type.kind) == (Kind.TEXT, Kind.DECIMAL):
        # Those let a number with an exponent have more digits than the type, but check one without.
        again = f"TRY_CAST(CAST({cast} AS VARCHAR) AS {wanted})"
        return f"CASE WHEN contains({args[0]}, 'e') OR contains({args[0]}, 'E') THEN {again} ELSE {cast} END"
    return cast


def _multiply_decimal(call: Call, args: list[str]) -> str:
    # Past 18 digits DuckDB multiplies in 128 bits only if an operand is that wide.
    left = (
        f"CAST({args[0]} AS DECIMAL(38, {call.args[0].type.scale}))" if call.type.precision > 18 else args[0]
    )
    return f"TRY_CAST(TRY({left} * {args[1]}) AS {WRITER.type_name(call.type)})"


def _json_member(call: Call, args: list[str]) -> str:
    pointer = "/" + call.constant(1).replace("~", "~0").replace("/", "~1")
    return f"json_extract_string({_JSON.format(args[0])}, {_text(pointer)})"


def _json_quote(_: Call, args: list[str]) -> str:
    quoted = f"CAST(to_json({args[0]}) AS VARCHAR)"
    # DuckDB writes control characters with capital hex digits. The match covers whole escapes, from the left.
    lowered = (
        rf"array_to_string(list_transform(regexp_extract_all({quoted}, '\\u00..|\\.|[^\\]+'), "
        r"lambda token: CASE WHEN starts_with(token, '\u') THEN lower(token) ELSE token END), '')"
    )
    return rf"CASE WHEN contains({quoted}, '\u00') THEN {lowered} ELSE {quoted} END"


_LOWERINGS: dict[str, Lowering] = {
    **STANDARD_LOWERINGS,
    # Logic
    "is_in": _is_in,
    "greatest": "greatest({all})",
    "least": "least({all})",
    "pick": "list_extract({1}, {0} + 1)",
    "last_at_most": _last_at_most,
    "convert": _convert,
    # Numbers
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    **{f"{name}_checked": f"TRY({{0}} {sign} {{1}})" for name, sign in _SIGNS.items()},
    **{
        f"{name}_decimal{suffix}": f"TRY_CAST(TRY({{0}} {_SIGNS[name]} {{1}}) AS {{type}})"
        for name in ("add", "subtract", "remainder")
        for suffix in ("", "_checked")
    },
    "multiply_decimal": _multiply_decimal,
    "multiply_decimal_checked": _multiply_decimal,
    "remainder": "{0} % nullif({1}, 0)",
    "remainder_checked": "CASE WHEN {1} = -1 THEN {0} * 0 ELSE {0} % nullif({1}, 0) END",
    "remainder_decimal": "TRY_CAST({0} % nullif({1}, 0) AS {type})",
    "quotient_checked": "TRY({0} // nullif({1}, 0))",
    "divide": "{0} / nullif({1}, 0)",
    "floor_mod": "({0} % {1} + {1}) % {1}",
    "floor_div": "({0} - ({0} % {1} + {1}) % {1}) // {1}",
    "finite": "CASE WHEN isfinite({0}) THEN {0} END",
    "is_nan": "isnan({0})",
    "abs": "TRY(abs({0}))",
    "round_half_away": "round({0})",
    "round_half_even": "CASE WHEN abs({0} - trunc({0})) = 0.5 THEN 2 * round({0} / 2) ELSE round({0}) END",
    "round_decimal": "TRY_CAST({0} AS {type})",
    **{name: f"{name}({{all}})" for name in ("floor", "ceil", "exp", "power")},
    **{name: f"TRY({name}({{0}}))" for name in ("sqrt", "ln", "log10")},
    # Text
    "concat": lambda _, args: " || ".join(args),
    **{
        name: f"{name}({{all}})"
        for name in (
            *("concat_ws", "length", "lower", "upper", "trim", "ltrim", "rtrim", "replace", "reverse"),
            *("starts_with", "ends_with", "contains", "md5", "sha256"),
        )
    },
    "byte_length": "strlen({0})",
    "position": "strpos({0}, {1})",
    "slice": "substring({0}, {1} + 1, {2})",
    "left_of": "left({0}, {1})",
    "zero_pad": "lpad({0}, CAST(greatest({1}, length({0})) AS INTEGER), '0')",
    "like": "{0} LIKE {1}",
    "split": "string_split({0}, {1})",
    "regex_matches": "regexp_matches({0}, {1})",
    "regex_group": "nullif(regexp_extract({0}, {1}, CAST({2} AS INTEGER)), '')",
    "regex_replace": "regexp_replace({all})",
    "regex_replace_all": "regexp_replace({all}, 'g')",
    "regexp_extract_all": "regexp_extract_all({0}, {1}, CAST({2} AS INTEGER))",
    "regexp_split_to_array": "regexp_split_to_array({all})",
    **{name: f"CAST({name}({{0}}) AS BIGINT)" for name in ("unicode", "ascii")},
    "float_text": "CASE WHEN isnan({0}) THEN 'nan' ELSE CAST({0} AS VARCHAR) END",
    "encode_utf8": "encode({0})",
    "decode_utf8": "TRY(decode({0}))",
    "hex": "lower(hex({0}))",
    # Time
    "epoch_days": "CAST({0} - DATE '1970-01-01' AS BIGINT)",
    "epoch_micros": "epoch_us({0})",
    "date_from_days": "DATE '1970-01-01' + CAST({0} AS INTEGER)",
    "timestamp_from_micros": "make_timestamp({0})",
    "parse_iso_date": "TRY_CAST({0} AS DATE)",
    "parse_iso_timestamp": "TRY_CAST({0} AS TIMESTAMP)",
    # DuckDB counts the years before 1 backwards, and marks them.
    "time_text": (
        "CASE WHEN year({0}) > 0 THEN CAST({0} AS VARCHAR) "
        "ELSE printf(CASE WHEN year({0}) < 0 THEN '%05d' ELSE '%04d' END, year({0})) "
        "|| regexp_replace(CAST({0} AS VARCHAR), '^[0-9]+| [(]BC[)]', '', 'g') END"
    ),
    "add_months": "CAST({0} + to_months(CAST({1} AS INTEGER)) AS DATE)",
    "year": "year({0})",
    "month": "month({0})",
    "day": "day({0})",
    "day_of_year": "dayofyear({0})",
    "iso_week": "week({0})",
    # Lists, structs and JSON
    "make_list": "[{all}]",
    "list_range": "range(0, {0})",
    "list_map": f"list_transform({{0}}, lambda {ELEMENT}: {{1}})",
    "list_present": f"list_filter({{0}}, lambda {ELEMENT}: {ELEMENT} IS NOT NULL)",
    "list_any": "list_contains({0}, true)",
    "list_contains": _LIST_CONTAINS,
    "list_length": "len({0})",
    "list_item": "list_extract({0}, {1})",
    "list_join": "CASE WHEN {0} IS NOT NULL THEN coalesce(list_aggregate({0}, 'string_agg', {1}), '') END",
    **{name: f"{name}({{0}})" for name in ("list_min", "list_max")},
    "list_sort": "list_sort({0}, 'ASC', 'NULLS LAST')",
    "list_distinct": "list_sort(list_distinct({0}), 'ASC')",
    "list_sum": "TRY_CAST(TRY(list_sum({0})) AS {type})",
    "make_struct": _make_struct,
    "struct_member": "struct_extract({0}, {1})",
    "make_map": (
        "CASE WHEN list_unique(list_transform({0}, lambda entry: entry.key)) = len({0}) "
        "THEN list_sort({0}, 'ASC') END"
    ),
    "json_quote": _json_quote,
    "json_valid": "json_valid({0})",
    "json_at": f"CAST(json_extract({_JSON}, {{1}}) AS VARCHAR)",
    "json_text_at": f"json_extract_string({_JSON}, {{1}})",
    "json_member": _json_member,
    "json_items": f"CASE WHEN json_type({_JSON}) = 'ARRAY' THEN json_extract_string({_JSON}, '$[*]') END",
    "json_entries": (
        f"CASE WHEN json_type({_JSON}) = 'OBJECT' THEN list_transform("
        f"list_zip(CAST(json_keys({_JSON}) AS VARCHAR[]), "
        f"CAST(json_extract_string({_JSON}, '$.*') AS VARCHAR[])), "
        "lambda entry: struct_pack(key := entry[1], value := entry[2])) END"
    ),
    "json_keys": f"CASE WHEN json_type({_JSON}) = 'OBJECT' THEN json_keys({_JSON}) END",
}


def _with_its_type(lowering: Lowering) -> Lowering:
    if isinstance(lowering, str):
        return f"CAST({lowering} AS {{type}})"
    return lambda call, args: f"CAST({lowering(call, args)} AS {WRITER.type_name(call.type)})"


if _RELEASE < (2, 0):
    # Given a constant NULL, these lose their type, and reach Arrow as integers.
    _LOWERINGS |= {name: _with_its_type(_LOWERINGS[name]) for name in ("concat", "pick", "list_item")}

_AGGREGATES = {
    **{
        name: f"{name}({{args}})"
        for name in (
            *("count", "sum", "min", "max", "first", "last", "list", "string_agg"),
            *("stddev_samp", "stddev_pop", "var_samp", "var_pop"),
            *(
                "row_number",
                "rank",
                "dense_rank",
                "percent_rank",
                "cume_dist",
                "ntile",
                "lag",
                "lead",
                "nth_value",
            ),
        )
    },
    "count_rows": "count(*)",
    "count_if": "count(nullif({args}, false))",
    "all": "bool_and({args})",
    "any": "bool_or({args})",
    "quantile": "quantile_cont({args})",
}


def _layers_above_join(step: Relation) -> int:
    layers = 0
    while isinstance(step, Extend | Project | Filter):
        layers, step = layers + isinstance(step, Extend), step.input
    return layers if isinstance(step, Join) else 0


class _DuckDBWriter(SqlWriter):
    lowerings = _LOWERINGS
    aggregates = _AGGREGATES

    def type_name(self, datatype: DataType) -> str:
        match datatype.kind:
            case Kind.INTEGER:
                return {16: "SMALLINT", 32: "INTEGER"}.get(datatype.bits, "BIGINT")
            case Kind.DECIMAL:
                return f"DECIMAL({datatype.precision}, {datatype.scale})"
            case Kind.LIST | Kind.MAP:
                return f"{self.type_name(datatype.element)}[]"
            case Kind.STRUCT:
                members = (
                    f"{quoted_name(name)} {self.type_name(member)}" for name, member in datatype.members
                )
                return f"STRUCT({', '.join(members)})"
            case _:
                return _TYPES[datatype.kind]

    def select(self, step: Relation) -> str:
        # To push an aggregate into a join, DuckDB writes out the layers between them, whose size can grow as
        # a power of their number. It does not look past a limit.
        if isinstance(step, Group) and _layers_above_join(step.input) > _MOST_INLINED:
            step = step.but(input=Sort(step.input, (), limit=_NO_LIMIT))
        return super().select(step)

    def value(self, value: Expr) -> str:
        written = super().value(value)
        # DuckDB forgets the type of a constant list that comes out as NULL.
        is_list = isinstance(value, Call) and value.type.kind in (Kind.LIST, Kind.MAP)
        return f"CAST({written} AS {self.type_name(value.type)})" if is_list else written

    def unnested(self, step: Unnest) -> str:
        values = step.values.name
        return (
            f"unnest({values}) AS {step.item.name}, generate_subscripts({values}, 1) AS {step.position.name}"
        )

    def constant(self, value: Any, datatype: DataType) -> str:
        if isinstance(value, str):
            return _text(value)
        if value is None:
            written = "NULL"
        elif is_long_list_of_integers(value):
            written = f"'{list(value)}'"
        elif isinstance(value, tuple):
            written = f"[{', '.join(self.constant(item, datatype.element) for item in value)}]"
        elif isinstance(value, bytes):
            written = f"unhex('{value.hex()}')"
        else:
            written = f"'{value:f}'" if datatype.kind is Kind.DECIMAL else f"'{value}'"
        return f"CAST({written} AS {self.type_name(datatype)})"


WRITER = _DuckDBWriter()
