"""Operations on text, in Spark's SQL."""

import functools

from lakelogic_dagster.engines.spark.sql.literals import text
from lakelogic_dagster.engines.sql_writer import Lowering
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.ir.expressions import Call

_WORD = "[0-9A-Za-z_]"
# Java may try a match between the two halves of a character past U+FFFF.
_WHOLE_CHARACTER = r"(?![\x{DC00}-\x{DFFF}])"
_JAVA = regex.RegexDialect(
    word_boundary=f"(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD})",
    not_word_boundary=f"(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}){_WHOLE_CHARACTER}",
    line_start=r"(?<![^\n])",
    line_end=r"(?![^\n])",
    ignore_case="iu",
    script="sc={}",
)


def let(value: str, variable: str, body: str) -> str:
    """The body, with the value computed once."""
    return f"transform(array({value}), {variable} -> {body})[0]"


def _pattern(call: Call) -> str:
    return regex.translate(call.constant(1), _JAVA).text


def _matches(call: Call, args: list[str]) -> str:
    return f"{args[0]} RLIKE {text(_pattern(call))}"


def _like(_: Call, args: list[str]) -> str:
    """Spark 4.0's own LIKE matches nothing if the pattern has a character such as an emoji."""
    symbols, escaped = text(r"[\\.\[\]{}()*+?^$|]"), text(r"\\$0")
    pattern = f"replace(replace(regexp_replace({args[1]}, {symbols}, {escaped}), '_', '.'), '%', '.*')"
    start, end = text(r"(?s)\A"), text(r"\z")
    return f"{args[0]} RLIKE concat({start}, {pattern}, {end})"


def _replacement(call: Call, groups_before: int = 0) -> str:
    return "".join(
        f"${part + groups_before}" if isinstance(part, int) else "".join(f"\\{one}" for one in part)
        for part in regex.replacement_parts(call.constant(2))
    )


def _replace_first(call: Call, args: list[str]) -> str:
    """Spark replaces every match, and only one can begin at the start."""
    pattern = rf"\A((?s:.*?))({_pattern(call)})"
    return f"regexp_replace({args[0]}, {text(pattern)}, {text('$1' + _replacement(call, 2))})"


def _replace_all(call: Call, args: list[str]) -> str:
    """RE2 takes no empty match where the last match ended."""
    pattern = rf"{_WHOLE_CHARACTER}(?>{_pattern(call)})(?:\A|(?!\G))"
    return f"regexp_replace({args[0]}, {text(pattern)}, {text(_replacement(call))})"


def each_match(value: str, pattern: str, body: str) -> str:
    """The matches of the pattern, each as `token` in the body, joined again."""
    return f"array_join(transform(regexp_extract_all({value}, {text(pattern)}, 0), token -> {body}), '')"


@functools.cache
def _single_capitals() -> dict[str, str]:
    """Where Unicode's full mapping gives several letters for one, and there is a single capital too."""
    letters = (chr(point) for point in range(0x1F80, 0x2000))
    expanding = (letter for letter in letters if len(letter.upper()) > 1 and len(letter.title()) == 1)
    return {"ß": "ẞ", **{letter: letter.title() for letter in expanding}}


def _upper(_: Call, args: list[str]) -> str:
    """Each letter maps to one letter."""
    (value,), capitals = args, _single_capitals()
    single = f"translate(token, {text(''.join(capitals))}, {text(''.join(capitals.values()))})"
    by_letter = each_match(value, "(?s).", f"IF(length(upper(token)) = 1, upper(token), {single})")
    return f"IF(length(upper({value})) = length({value}), upper({value}), {by_letter})"


def _reverse(_: Call, args: list[str]) -> str:
    """A letter keeps its accents."""
    (value,), grapheme = args, text(r"\X")
    graphemes = f"array_join(reverse(regexp_extract_all({value}, {grapheme}, 0)), '')"
    return f"IF(octet_length({value}) = length({value}), reverse({value}), {graphemes})"


def shortest_digits(value: str) -> str:
    """The float with an exponent, in the fewest digits that read back. Java before 19 may print more."""
    places = f"IF(abs({value}) < 1E-307D, sequence(0, 16), array(14, 15, 16))"
    layout = "concat('0.', repeat('0', places), 'E00')"
    # Java rounds from its own digits, which for a large whole number are not exact.
    is_whole = f"abs({value}) >= 1E16D AND abs({value}) < 9E18D"
    digits = f"IF({is_whole}, format_number(BIGINT({value}), {layout}), format_number({value}, {layout}))"
    candidates = f"transform({places}, places -> lower({digits}))"
    return f"get(filter({candidates}, digits -> DOUBLE(digits) = {value}), 0)"


def without_exponent(digits: str, scale: int) -> str:
    return f"regexp_replace(TRY_CAST(CAST({digits} AS DECIMAL(38, {scale})) AS STRING), '(?<=[0-9])0+$', '')"


def _float_text(value: str) -> str:
    exponent = f"regexp_replace(digits, '[.]?0*e', IF(abs({value}) < 1D, 'e', 'e+'))"
    plain = without_exponent("digits", 21)
    spelled = f"IF(abs({value}) >= 1E-4D AND abs({value}) < 1E16D, {plain}, {exponent})"
    javas = f"CAST({value} AS STRING)"
    return (
        f"CASE WHEN {value} IS NULL THEN NULL WHEN isnan({value}) THEN 'nan' "
        f"WHEN length({javas}) <= 16 AND NOT contains({javas}, 'E') "
        f"THEN replace({javas}, 'Infinity', 'inf') "
        f"ELSE {let(shortest_digits(value), 'digits', spelled)} END"
    )


def _json_quote(value: str) -> str:
    """Spark writes control characters with capital hex digits."""
    quoted = f"regexp_extract(to_json(array({value})), {text('(?s).(.*).')}, 1)"
    escape = text("\\u00")
    lowered = each_match(
        quoted, r"\\u00..|\\.|[^\\]+", f"IF(startswith(token, {escape}), lower(token), token)"
    )
    special = text(r'[\x00-\x1f"\\]')
    return f"""IF({value} RLIKE {special}, {lowered}, concat('"', {value}, '"'))"""


LOWERINGS: dict[str, Lowering] = {
    **{name: f"{name}({{all}})" for name in ("concat", "concat_ws", "replace", "contains", "md5")},
    "length": "BIGINT(length({0}))",
    "byte_length": "BIGINT(octet_length({0}))",
    "lower": "lower(IF(octet_length({0}) = length({0}), {0}, translate({0}, 'İΣ', 'iσ')))",
    "upper": _upper,
    "trim": "trim(BOTH {1} FROM {0})",
    "ltrim": "trim(LEADING {1} FROM {0})",
    "rtrim": "trim(TRAILING {1} FROM {0})",
    "reverse": _reverse,
    "starts_with": "startswith({all})",
    "ends_with": "endswith({all})",
    "sha256": "sha2({0}, 256)",
    "position": "BIGINT(instr({all}))",
    "slice": "substring({0}, INT({1}) + 1, INT({2}))",
    "left_of": "substring({0}, 1, INT({1}))",
    "zero_pad": "lpad({0}, greatest(INT({1}), length({0})), '0')",
    "like": _like,
    "split": lambda call, args: f"split({args[0]}, {text(regex.escape(call.constant(1)))}, -1)",
    "regex_matches": _matches,
    "regex_group": lambda call, args: let(
        f"regexp_extract({args[0]}, {text(_pattern(call))}, {call.constant(2)})",
        "found",
        "IF(found = '', NULL, found)",
    ),
    "regex_replace": _replace_first,
    "regex_replace_all": _replace_all,
    "float_text": lambda _, args: _float_text(args[0]),
    "json_quote": lambda _, args: _json_quote(args[0]),
    "encode_utf8": "CAST({0} AS BINARY)",
    "decode_utf8": "try_validate_utf8(CAST({0} AS STRING))",
    "hex": "lower(hex({0}))",
}
