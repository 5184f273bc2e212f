"""SQL's casts, written or implied, and the type in which two values meet."""

from collections.abc import Sequence

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, DATE, FLOAT, INT64, NULL, TEXT, TIMESTAMP, DataType, Kind
from lakelogic_dagster.names import matches
from lakelogic_dagster.sql.errors import SqlError, UnreadableConstant
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Expr, Literal
from lakelogic_dagster.sql.types import calendar, grammar
from lakelogic_dagster.sql.types.field_casts import decimal_as_float, fit


def cast(value: Expr, target: DataType, *, written: bool = False) -> Expr:
    """SQL's CAST: it rounds numbers, and is NULL where it fails."""
    source = value.type
    if source == target:
        return value
    if isinstance(value, Literal) and (folded := _folded(value, target, written)):
        return folded
    if isinstance(value, Call) and value.op == "json_at" and not target.is_nested:
        value = _json_scalar(value, target)
    if not _can_cast(source, target):
        raise SqlError(f"a value of type {source} cannot be used as {target}.")
    return Call(target, "cast_written" if written else "cast", (value,))


def _json_scalar(json: Call, target: DataType) -> Expr:
    """Extracted JSON is read without its quotes, and true and false are numbers too."""
    text = json.but(op="json_text_at")
    truths = [(ops.test("eq", json, word), digit) for word, digit in (("true", "1"), ("false", "0"))]
    return ops.case(truths, text) if target.is_number else text


def _folded(value: Literal, target: DataType, written: bool) -> Expr | None:
    if value.value is None:
        return ops.null(target)
    if target.is_nested or target in (NULL, dt.INTERVAL):
        return None
    if value.type == TEXT:
        read = grammar.read_constant(value.value, target)
        if read is None and not written:
            raise UnreadableConstant(value.value, target)
        return Literal(target, read)
    if value.type.is_number and target.is_number and value.type != FLOAT:
        read = grammar.read_constant(f"{value.value:f}" if value.type.scale else str(value.value), target)
        return None if read is None else Literal(target, read)
    return None


def _can_cast(source: DataType, target: DataType) -> bool:
    if Kind.INTERVAL in (source.kind, target.kind):
        return False
    if source in (NULL, TEXT, target) or target == TEXT or (source.is_temporal and target.is_temporal):
        return True
    if source.kind is target.kind is Kind.LIST:
        return _can_cast(source.element, target.element)
    if source.kind is target.kind is Kind.MAP:
        return _can_cast(source.value, target.value)
    if source.kind is Kind.STRUCT and target.kind is Kind.MAP:
        return all(_can_cast(member, target.value) for _, member in source.members)
    if source.kind is target.kind is Kind.STRUCT:
        members = dict(source.members)
        return all(
            _can_cast(members[one], to) for name, to in target.members for one in matches(name, members)
        )
    return all(one.is_number or one == BOOLEAN for one in (source, target))


def spelled_out(call: Call) -> Expr:
    """A cast, in operations that engines lower."""
    (value,), target = call.args, call.type
    source = value.type
    if source.is_temporal and target.is_temporal:
        return calendar.as_date(value) if target == DATE else calendar.as_timestamp(value)
    if source.kind is target.kind is Kind.LIST:
        return ops.list_map(value, cast(ops.element_of(value), target.element))
    if source.kind is target.kind is Kind.MAP:
        return ops.make_map(ops.list_map(value, cast(ops.element_of(value), target.element)))
    if source.kind is target.kind is Kind.STRUCT:
        members = {name: cast(_member_or_null(value, name), to) for name, to in target.members}
        return ops.when(ops.not_null(value), ops.make_struct(members))
    if source == BOOLEAN and target.is_number:
        return ops.when(ops.not_null(value), ops.convert(ops.when(value, 1, 0), target))
    if source.is_number and target == BOOLEAN:
        return ops.test("ne", value, cast(ops.lit(0), source))
    if not (source.is_number and target.is_number):
        return fit(value, target)
    if target == FLOAT:
        return decimal_as_float(value) if source.kind is Kind.DECIMAL else ops.convert(value, FLOAT)
    if source == FLOAT and target.kind is Kind.INTEGER:
        return ops.convert(ops.call("round_half_even", FLOAT, value), target)
    if source == FLOAT:
        return fit(round_float(value, target.scale), target)
    return ops.convert(round_decimal(value, target.scale), target)


def _member_or_null(value: Expr, name: str) -> Expr:
    found = matches(name, dict(value.type.members))
    return ops.member(value, found[0]) if found else ops.null(NULL)


def round_float(value: Expr, digits: int, op: str = "round_half_away") -> Expr:
    """Defined as round(x * 10^n) / 10^n, which every engine computes alike."""
    if digits == 0:
        return ops.call(op, FLOAT, value)
    up, down = ("multiply", "divide") if digits > 0 else ("divide", "multiply")
    factor = 10.0 ** abs(digits)
    rounded = ops.call(op, FLOAT, ops.call(up, FLOAT, value, factor))
    return ops.coalesce(ops.finite(ops.call(down, FLOAT, rounded, factor)), value)


def round_decimal(value: Expr, scale: int) -> Expr:
    """Half away from zero."""
    if value.type.scale <= scale:
        return value
    return ops.call("round_decimal", dt.decimal(value.type.whole_digits + 1 + scale, scale), value)


def exact_type(value: Expr) -> DataType:
    """The decimal type of an integer or decimal. A constant needs only its own digits."""
    if isinstance(value, Literal) and isinstance(value.value, int):
        return dt.decimal(len(str(abs(value.value))), 0)
    return dt.decimal(value.type.whole_digits + value.type.scale, value.type.scale)


def common_type(values: Sequence[Expr]) -> DataType:
    """The type to compare or combine values in. Text gives way to any other type."""
    typed = [value for value in values if value.type not in (NULL, TEXT)]
    texts = [value for value in values if value.type == TEXT]
    if not typed:
        return TEXT if texts else NULL
    has_decimal = any(value.type.kind is Kind.DECIMAL for value in typed)
    types = [exact_type(v) if has_decimal and v.type.kind is Kind.INTEGER else v.type for v in typed]
    common = types[0]
    for other in types[1:]:
        common = _meet(common, other)
    if common.kind is Kind.INTEGER and texts:
        common = INT64
    if all(_reads_as(text, common) for text in texts):
        return common
    wider = FLOAT if common.is_number else TIMESTAMP if common == DATE else common
    # A constant that neither type can read is refused, in the name of the type that the author knows.
    constants = (text for text in texts if isinstance(text, Literal) and text.value is not None)
    return wider if all(_reads_as(text, wider) for text in constants) else common


def _reads_as(text: Expr, datatype: DataType) -> bool:
    return isinstance(text, Literal) and grammar.read_constant(text.value or "", datatype) is not None


def _meet(left: DataType, right: DataType) -> DataType:
    if found := dt.wider(left, right):
        return found
    if left.is_number and right.is_number:
        return FLOAT
    if BOOLEAN in (left, right) and (left.is_number or right.is_number):
        return right if left == BOOLEAN else left
    if TEXT in (left, right):
        return TEXT
    if left.kind is right.kind and left.is_nested:
        members = dict(left.members)
        members |= {name: _meet(members.get(name, NULL), member) for name, member in right.members}
        return DataType(left.kind, members=tuple(members.items()))
    raise SqlError(
        f"a value of type {left} cannot be compared or combined with one of type {right}. Add a CAST."
    )


def unify(values: Sequence[Expr]) -> list[Expr]:
    common = common_type(values)
    if common.kind is Kind.INTERVAL:
        raise SqlError("an interval can only be added, subtracted or compared. Use epoch() or date_diff().")
    return [cast(value, common) for value in values]


def as_alternatives(values: Sequence[Expr]) -> list[Expr]:
    """One type for values that will share a column. Any text column makes it text, so none is lost."""
    if any(value.type == TEXT and not isinstance(value, Literal) for value in values):
        return [cast(value, TEXT) for value in values]
    return unify(values)


def as_condition(value: Expr) -> Expr:
    return cast(value, BOOLEAN)


def as_number(value: Expr) -> Expr:
    """A 64-bit integer, a decimal or a float."""
    if value.type.kind is Kind.INTEGER:
        return cast(value, INT64)
    if isinstance(value, Literal) and value.type == TEXT and _reads_as(value, INT64):
        return cast(value, INT64)
    if value.type.is_number:
        return value
    if value.type == BOOLEAN:
        return cast(value, INT64)
    return cast(value, FLOAT)


def as_instant(value: Expr) -> Expr:
    """A date or a timestamp."""
    if value.type.is_temporal:
        return value
    return cast(value, DATE if _reads_as(value, DATE) and value.type == TEXT else TIMESTAMP)
