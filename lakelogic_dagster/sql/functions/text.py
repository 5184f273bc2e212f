"""Functions on text. Positions count characters, from 1."""

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, INT64, TEXT, Kind
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.registry import NOT_ON_SPARK, Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import calendar
from lakelogic_dagster.sql.types.coercion import cast

function = Topic("Text")

# Unicode's space separators, which is what DuckDB trims.
_SPACES = " \u00a0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_LONGEST = 2**30
_LONGEST_PADDING = 10_000

function.primitive("lower(text)", "lcase", op="lower", returns=TEXT)
function.primitive("upper(text)", "ucase", op="upper", returns=TEXT)
function.primitive("strlen(text)", "octet_length", op="byte_length", returns=INT64)
function.primitive("starts_with(text, text)", "prefix", "startswith", op="starts_with", returns=BOOLEAN)
function.primitive("ends_with(text, text)", "suffix", "endswith", op="ends_with", returns=BOOLEAN)
function.primitive("strpos(text, text)", "instr", op="position", returns=INT64)
function.primitive("replace(text, text, text)", op="replace", returns=TEXT)
function.primitive("reverse(text)", op="reverse", returns=TEXT)
function.primitive("md5(text)", op="md5", returns=TEXT)
function.primitive("sha256(text)", op="sha256", returns=TEXT)

function("trim(text, text?)", "btrim")(lambda value, chars=_SPACES: ops.text("trim", value, chars))
function("ltrim(text, text?)")(lambda value, chars=_SPACES: ops.text("ltrim", value, chars))
function("rtrim(text, text?)")(lambda value, chars=_SPACES: ops.text("rtrim", value, chars))
function("locate(text, text)", note="`strpos` with the part first.")(
    lambda part, value: ops.integer("position", value, part)
)
function("concat(text...)", note="Skips NULL, which `||` does not.")(
    lambda *parts: ops.join_present("", parts)
)
function("concat_ws('text', text...)")(lambda separator, *parts: ops.join_present(separator, parts))


@function("length(value)", "len", "char_length", "character_length", note="Of text, a list or a map.")
def length(value: Expr) -> Expr:
    if value.type.kind in (Kind.LIST, Kind.MAP):
        return ops.integer("list_length", value)
    return ops.integer("length", cast(value, TEXT))


def clamped(number: Expr, low: int = -_LONGEST) -> Expr:
    if isinstance(number, Literal) and number.value is not None:
        return ops.lit(min(max(number.value, low), _LONGEST))
    return ops.case(
        [(ops.test("lt", number, low), low), (ops.test("gt", number, _LONGEST), _LONGEST)], number
    )


def span(value: Expr, start: Expr, end: Expr) -> Expr:
    """The characters from `start` up to `end`, both counted from 0 and either outside the text."""
    first = clamped(start, 0)
    return ops.text("slice", value, first, clamped(calendar.minus(end, first), 0))


@function("substring(text, integer, integer?)", "substr")
def _substring(value: Expr, start: Expr, count: Expr | None = None) -> Expr:
    start = clamped(start)
    offset = ops.when(ops.test("lt", start, 0), calendar.plus(length(value), start), calendar.minus(start, 1))
    if count is None:
        return span(value, offset, ops.lit(_LONGEST))
    other, backward = calendar.plus(offset, clamped(count)), ops.test("lt", count, 0)
    return span(value, ops.when(backward, other, offset), ops.when(backward, offset, other))


def _kept(value: Expr, count: Expr) -> Expr:
    """A negative count says how many characters to leave out."""
    count = clamped(count)
    return ops.when(ops.test("lt", count, 0), calendar.plus(length(value), count), count)


@function("left(text, integer)")
def _left(value: Expr, count: Expr) -> Expr:
    return span(value, ops.lit(0), _kept(value, count))


@function("right(text, integer)")
def _right(value: Expr, count: Expr) -> Expr:
    return span(value, calendar.minus(length(value), _kept(value, count)), ops.lit(_LONGEST))


def _padding(value: Expr, width: int, fill: str) -> Expr:
    if not fill or not 0 <= width <= _LONGEST_PADDING:
        raise SqlError(f"padding needs a width from 0 to {_LONGEST_PADDING} and some text to fill with.")
    return span(ops.lit((fill * width)[:width]), ops.lit(0), calendar.minus(width, length(value)))


@function("lpad(text, 'integer', 'text'?)")
def _lpad(value: Expr, width: int, fill: str = " ") -> Expr:
    return ops.concat(_padding(value, width, fill), ops.text("left_of", value, width))


@function("rpad(text, 'integer', 'text'?)")
def _rpad(value: Expr, width: int, fill: str = " ") -> Expr:
    return ops.concat(ops.text("left_of", value, width), _padding(value, width, fill))


@function("string_split(text, 'text')", "split", "str_split", "string_to_array")
def split(value: Expr, separator: str) -> Expr:
    if not separator:
        raise SqlError("the separator is empty. Give the text to split at.")
    return ops.call("split", dt.list_of(TEXT), value, separator)


@function("split_part(text, 'text', integer)")
def _split_part(value: Expr, separator: str, position: Expr) -> Expr:
    part = ops.text("list_item", split(value, separator), clamped(position))
    return ops.when(ops.all_of(ops.not_null(value), ops.not_null(position)), ops.coalesce(part, ""))


@function("sha2(text, 'integer')", note="With 256 only.")
def _sha2(value: Expr, bits: int) -> Expr:
    if bits != 256:
        raise SqlError("sha2() takes only 256 as its length.")
    return ops.text("sha256", value)


@function("repeat(text, integer)", note=f"NULL for more than {_LONGEST_PADDING:,} times.")
def _repeat(value: Expr, count: Expr) -> Expr:
    times = ops.when(
        ops.all_of(ops.not_null(value), ops.test("le", count, _LONGEST_PADDING)), clamped(count, 0)
    )
    return ops.text("list_join", ops.list_map(ops.list_range(times), value), "")


@function("translate(text, 'text', 'text')")
def _translate(value: Expr, old: str, new: str) -> Expr:
    if not old:
        return value
    positions = ops.list_range(length(value))
    characters = ops.list_map(positions, ops.text("slice", value, ops.element_of(positions), 1))
    character = ops.element_of(characters)
    swaps = [(ops.test("eq", character, one), new[at : at + 1]) for at, one in enumerate(old)]
    return ops.text("list_join", ops.list_map(characters, ops.case(swaps, character)), "")


function.primitive("unicode(text)", "ord", op="unicode", returns=INT64, note=NOT_ON_SPARK)
function.primitive("ascii(text)", op="ascii", returns=INT64, note=NOT_ON_SPARK)


@function("chr('integer')")
def _chr(point: int) -> Expr:
    if not 0 <= point <= 0x10FFFF or 0xD800 <= point <= 0xDFFF:
        raise SqlError(f"{point} is not the number of a character.")
    return ops.lit(chr(point))
