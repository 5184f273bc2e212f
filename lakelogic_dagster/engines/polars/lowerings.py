"""The operations that Polars computes exactly as they are defined. Others go to DuckDB."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import polars as pl

from lakelogic_dagster.datatypes import MAX_PRECISION, DataType, Kind
from lakelogic_dagster.engines.polars import timestamps
from lakelogic_dagster.engines.polars.json_records import quick_record
from lakelogic_dagster.extras import release_of
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.ir.expressions import Call, Column, Element, Expr, Literal

Lowering: TypeAlias = Callable[..., pl.Expr]

# Polars 1 itself holds a map as a list of keys with their values.
HAS_MAPS = hasattr(pl, "Map")
# It lets no column into a list's operation, and fails on a list that starts with a constant.
_MIXES_LISTS = release_of(pl.__version__) >= (2, 2)
_TYPES: dict[Kind, pl.DataType] = {
    Kind.NULL: pl.String(),
    Kind.TEXT: pl.String(),
    Kind.BOOLEAN: pl.Boolean(),
    Kind.FLOAT: pl.Float64(),
    Kind.DATE: pl.Date(),
    Kind.BINARY: pl.Binary(),
}
_RUST = regex.RegexDialect(word_boundary=r"(?-u:\b)", not_word_boundary=r"(?-u:\B)", script="sc={}")


def polars_type(datatype: DataType, zone: str | None = None) -> pl.DataType:
    """With a zone, the type as it is stored."""
    match datatype.kind:
        case Kind.INTEGER:
            return {16: pl.Int16(), 32: pl.Int32()}.get(datatype.bits, pl.Int64())
        case Kind.DECIMAL:
            return pl.Decimal(datatype.precision, datatype.scale)
        case Kind.TIMESTAMP:
            return pl.Datetime("us", zone)
        case Kind.MAP if zone and HAS_MAPS:
            return pl.Map(pl.String(), polars_type(datatype.value, zone))
        case Kind.LIST | Kind.MAP:
            return pl.List(polars_type(datatype.element, zone))
        case Kind.STRUCT:
            return pl.Struct({name: polars_type(member, zone) for name, member in datatype.members})
        case _:
            return _TYPES[datatype.kind]


def can_lower(call: Call) -> bool:
    if call.op in ("replace", "position"):
        return all(isinstance(argument, Literal) and argument.value is not None for argument in call.args[1:])
    if call.op == "last_at_most":
        # Polars searches for a whole column at once, and not for a constant or an element.
        return call.contains(Column) and not call.reads_element
    if call.op == "list_map":
        return _MIXES_LISTS or not call.args[1].contains(Column)
    if call.op == "make_list":
        return _MIXES_LISTS or _is_many_texts(call) or all(isinstance(one, Column) for one in call.args[:1])
    if call.op == "round_decimal":
        # Polars raises where rounding needs a digit more than there is.
        return call.args[0].type.precision < MAX_PRECISION
    return call.op in LOWERINGS


def lower(value: Expr, lower_part: Callable[[Expr], pl.Expr]) -> pl.Expr:
    match value:
        case Column():
            return pl.col(value.name)
        case Element():
            return pl.element()
        case Literal(value=tuple()):
            return pl.lit(pl.Series(value.value, dtype=polars_type(value.type.element)))
        case Literal():
            return pl.lit(value.value, dtype=polars_type(value.type))
        case Call():
            return LOWERINGS[value.op](value, *map(lower_part, value.args))
    raise NotImplementedError(type(value).__name__)


def _plain(function: Callable[..., pl.Expr]) -> Lowering:
    return lambda _, *args: function(*args)


def _typed(function: Callable[..., pl.Expr]) -> Lowering:
    """For an operation whose result Polars gives another type. What does not fit is null."""
    return lambda call, *args: function(*args).cast(polars_type(call.type), strict=False)


def _with_constant(function: Callable[[pl.Expr, Any], pl.Expr]) -> Lowering:
    """For an operation whose second argument Polars takes as a Python value."""
    return lambda call, *args: function(args[0], call.constant(1))


def _balanced(combine: Callable[[Any, Any], pl.Expr], values: Sequence[pl.Expr]) -> pl.Expr:
    half = len(values) // 2
    return (
        combine(_balanced(combine, values[:half]), _balanced(combine, values[half:])) if half else values[0]
    )


def _case(*args: pl.Expr) -> pl.Expr:
    chain: Any = pl
    for condition, value in zip(args[:-1:2], args[1::2], strict=True):
        chain = chain.when(condition).then(value)
    result: pl.Expr = chain.otherwise(args[-1])
    return result


def _extreme(call: Call, *values: pl.Expr) -> pl.Expr:
    choose = pl.max_horizontal if call.op == "greatest" else pl.min_horizontal
    if call.type.kind is not Kind.FLOAT:
        return choose(values)
    # Polars skips NaN, which in SQL is the greatest float.
    number = choose([value.fill_nan(None) for value in values])
    nan = pl.when(pl.any_horizontal([value.is_nan() for value in values])).then(float("nan"))
    return pl.coalesce(nan, number) if call.op == "greatest" else pl.coalesce(number, nan)


def _abs(call: Call, value: pl.Expr) -> pl.Expr:
    if call.type.kind is Kind.INTEGER:
        return value.cast(pl.Int128).abs().cast(pl.Int64, strict=False)
    return value.abs()


def _finite(value: pl.Expr) -> pl.Expr:
    return pl.when(value.is_finite()).then(value)


def _wide(combine: Callable[[Any, Any], pl.Expr]) -> Lowering:
    return _typed(lambda left, right: combine(left.cast(pl.Int128), right.cast(pl.Int128)))


def _quotient(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Polars rounds down, and SQL toward zero."""
    return left.abs() // right.abs() * left.sign() * right.sign()


def _divide(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    # Polars multiplies by the inverse of a constant divisor, which changes the last digit.
    return pl.when(right != 0).then(left / (left.is_null().cast(pl.Float64) + right))


def _multiply_decimal(call: Call, left: pl.Expr, right: pl.Expr) -> pl.Expr:
    # A product keeps the larger scale of its factors, so one of them gets the whole scale first.
    return (left.cast(pl.Decimal(38, call.type.scale)) * right).cast(polars_type(call.type))


def _round_decimal(call: Call, value: pl.Expr) -> pl.Expr:
    widened = value.cast(pl.Decimal(38, call.args[0].type.scale))
    return widened.round(call.type.scale, mode="half_away_from_zero").cast(
        polars_type(call.type), strict=False
    )


def _quick_number(call: Call, text: pl.Expr) -> pl.Expr:
    number = text.cast(polars_type(call.type), strict=False)
    return _finite(number) if call.type.kind is Kind.FLOAT else number


def _float_text(value: pl.Expr) -> pl.Expr:
    """Polars has the same digits, but starts exponents at 1e-6 and does not pad them."""
    small = pl.when(value.abs() < 1e-4).then(value).cast(pl.String)
    small = small.str.replace(r"^(-?)0\.0000([1-9])([0-9]*)$", "${1}${2}.${3}e-05")
    small = small.str.replace(".e", "e", literal=True).str.replace(r"e-([0-9])$", "e-0${1}")
    return pl.when(value.is_nan()).then(pl.lit("nan")).otherwise(pl.coalesce(small, value.cast(pl.String)))


def _pattern(call: Call) -> str:
    return regex.translate(call.constant(1), _RUST).text


def _replacement(call: Call) -> str:
    parts = regex.replacement_parts(call.constant(2))
    return "".join(f"${{{part}}}" if isinstance(part, int) else part.replace("$", "$$") for part in parts)


def _replace_first(call: Call, text: pl.Expr, *_: pl.Expr) -> pl.Expr:
    # Without a symbol in it, Polars would take the pattern and the replacement as plain text.
    return text.str.replace(f"(?:{_pattern(call)})", _replacement(call))


def _replace_all(call: Call, text: pl.Expr, *_: pl.Expr) -> pl.Expr:
    return text.str.replace_all(f"(?:{_pattern(call)})", _replacement(call))


def _replace(call: Call, text: pl.Expr, *_: pl.Expr) -> pl.Expr:
    old, new = call.constant(1), call.constant(2)
    return text.str.replace_many([old], [new]) if old else text


def _position(call: Call, text: pl.Expr, _: pl.Expr) -> pl.Expr:
    """Polars finds the place in bytes, so the characters before it are counted."""
    part = call.constant(1)
    before = text.str.split_exact(part, 1).struct[0].str.len_chars().cast(pl.Int64) if part else 0
    return text.str.contains(part, literal=True).cast(pl.Int64) * (before + 1)


def _regex_matches(call: Call, text: pl.Expr, _: pl.Expr) -> pl.Expr:
    return text.str.contains(_pattern(call))


def _regex_group(call: Call, text: pl.Expr, *_: pl.Expr) -> pl.Expr:
    return text.str.extract(_pattern(call), call.constant(2)).replace("", None)


def _lower(text: pl.Expr) -> pl.Expr:
    """Each letter maps to one letter, wherever it stands."""
    return text.str.replace_many(["İ", "Σ"], ["i", "σ"]).str.to_lowercase()


def _is_many_texts(call: Call) -> bool:
    return len(call.args) > 2 and call.type.element.kind is Kind.TEXT and not call.reads_element


def _make_list(call: Call, *items: pl.Expr) -> pl.Expr:
    is_plain = _MIXES_LISTS or not _is_many_texts(call)
    return pl.list(*items) if is_plain else pl.concat_arr(list(items)).arr.to_list()


def _json_quote(text: pl.Expr) -> pl.Expr:
    encoded = pl.struct(v=text).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return pl.when(text.is_not_null()).then(encoded)


def _pick(call: Call, index: pl.Expr, choices: pl.Expr) -> pl.Expr:
    # `gather` is the quicker, but is neither repeated for each row if constant nor done per element.
    if call.contains(Column) and not call.reads_element:
        return choices.gather(index)
    return index.replace_strict(dict(enumerate(call.constant(1))), return_dtype=polars_type(call.type))


def _last_at_most(value: pl.Expr, ascending: pl.Expr) -> pl.Expr:
    return pl.when(value.is_not_null()).then(ascending.search_sorted(value, side="right").cast(pl.Int64) - 1)


def _list_item(values: pl.Expr, position: pl.Expr) -> pl.Expr:
    index = pl.when(position > 0).then(position - 1).when(position < 0).then(position)
    return values.list.get(index, null_on_oob=True)


def _make_struct(call: Call, *members: pl.Expr) -> pl.Expr:
    return pl.struct([value.alias(name) for (name, _), value in zip(call.type.members, members, strict=True)])


def _struct_member(call: Call, value: pl.Expr, _: pl.Expr) -> pl.Expr:
    # By position, as Polars would read some names as patterns.
    names = [name for name, _ in call.args[0].type.members]
    renamed = value.struct.rename_fields([f"m{position}" for position in range(len(names))])
    return renamed.struct.field(f"m{names.index(call.constant(1))}")


_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}

LOWERINGS: dict[str, Lowering] = {
    # Logic
    "and": lambda _, *args: _balanced(operator.and_, args),
    "or": lambda _, *args: _balanced(operator.or_, args),
    "not": _plain(operator.invert),
    "is_null": _plain(pl.Expr.is_null),
    **{name: _plain(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "same": _plain(pl.Expr.eq_missing),
    "is_in": _plain(lambda value, choices: value.is_in(choices.implode())),
    "case": _plain(_case),
    "coalesce": _plain(pl.coalesce),
    "greatest": _extreme,
    "least": _extreme,
    "pick": _pick,
    "last_at_most": _plain(_last_at_most),
    "convert": _typed(lambda value: value),
    # Numbers
    **{name: _plain(combine) for name, combine in _ARITHMETIC.items()},
    **{f"{name}_checked": _wide(combine) for name, combine in _ARITHMETIC.items()},
    "quotient_checked": _wide(_quotient),
    "remainder_checked": _wide(lambda left, right: left.abs() % right.abs() * left.sign()),
    "add_decimal": _typed(operator.add),
    "subtract_decimal": _typed(operator.sub),
    "multiply_decimal": _multiply_decimal,
    "divide": _plain(_divide),
    "floor_div": _plain(operator.floordiv),
    "floor_mod": _plain(operator.mod),
    "finite": _plain(_finite),
    "is_nan": _plain(pl.Expr.is_nan),
    "abs": _abs,
    "round_half_away": _plain(lambda value: value.round(0, mode="half_away_from_zero")),
    "round_half_even": _plain(lambda value: value.round(0, mode="half_to_even")),
    "round_decimal": _round_decimal,
    **{name: _plain(getattr(pl.Expr, name)) for name in ("floor", "ceil", "sqrt")},
    "quick_number": _quick_number,
    # Text
    "concat": lambda _, *parts: pl.concat_str(parts),
    "concat_ws": lambda call, _, *parts: pl.concat_str(parts, separator=call.constant(0), ignore_nulls=True),
    "length": _typed(lambda text: text.str.len_chars()),
    "byte_length": _typed(lambda text: text.str.len_bytes()),
    "lower": _plain(_lower),
    "trim": _plain(lambda text, chars: pl.when(chars.is_not_null()).then(text.str.strip_chars(chars))),
    "ltrim": _plain(lambda text, chars: pl.when(chars.is_not_null()).then(text.str.strip_chars_start(chars))),
    "rtrim": _plain(lambda text, chars: pl.when(chars.is_not_null()).then(text.str.strip_chars_end(chars))),
    "starts_with": _plain(lambda text, start: text.str.starts_with(start)),
    "ends_with": _plain(lambda text, end: text.str.ends_with(end)),
    "contains": _plain(lambda text, part: text.str.contains(part, literal=True)),
    "slice": _plain(
        lambda text, start, count: pl.when(count.is_not_null()).then(text.str.slice(start, count))
    ),
    "left_of": _with_constant(lambda text, count: text.str.head(count)),
    "zero_pad": _with_constant(lambda text, width: text.str.pad_start(width, "0")),
    "split": _with_constant(lambda text, separator: text.str.split(separator)),
    "regex_matches": _regex_matches,
    "regex_group": _regex_group,
    "regex_replace": _replace_first,
    "regex_replace_all": _replace_all,
    "replace": _replace,
    "position": _position,
    "float_text": _plain(_float_text),
    "encode_utf8": _typed(lambda text: text),
    "hex": _plain(lambda value: value.bin.encode("hex")),
    # Time
    "epoch_days": _typed(lambda value: value),
    "epoch_micros": _typed(lambda value: value),
    "date_from_days": _typed(lambda days: days.cast(pl.Int32, strict=False)),
    "timestamp_from_micros": _typed(lambda micros: micros),
    "parse_iso_date": _plain(lambda text: text.str.to_date("%Y-%m-%d", strict=False, cache=False)),
    "parse_iso_timestamp": _plain(timestamps.parse),
    "add_months": _plain(lambda day, months: day.dt.offset_by(pl.concat_str(months, pl.lit("mo")))),
    "year": _typed(lambda day: day.dt.year()),
    "month": _typed(lambda day: day.dt.month()),
    "day": _typed(lambda day: day.dt.day()),
    "day_of_year": _typed(lambda day: day.dt.ordinal_day()),
    "iso_week": _typed(lambda day: day.dt.week()),
    # Lists, structs and JSON
    "make_list": _make_list,
    "list_range": _plain(lambda count: pl.int_ranges(0, count)),
    "list_contains": _plain(
        lambda values, value: pl.when(value.is_not_null()).then(values.list.contains(value))
    ),
    "list_map": _plain(lambda values, body: values.list.eval(body)),
    "list_present": _plain(lambda values: values.list.drop_nulls()),
    "list_any": _plain(lambda values: values.list.any()),
    "list_length": _typed(lambda values: values.list.len()),
    "list_item": _plain(_list_item),
    "list_join": _with_constant(lambda values, separator: values.list.join(separator)),
    "make_struct": _make_struct,
    "struct_member": _struct_member,
    "json_quote": _plain(_json_quote),
    "json_record": quick_record,
}
