"""Operations on JSON text, in Spark's SQL.

Spark's JSON functions accept other spellings than ours, rewrite numbers, and do not say whether a value
was a string. So a document is first checked and marked, token by token: each string gets the prefix `s`, and
any other scalar becomes a string with the prefix `n`. Spark's parser then only has to find the structure.
"""

import re

from lakelogic_dagster.engines.spark.sql.literals import text
from lakelogic_dagster.engines.spark.sql.text import each_match, let, shortest_digits, without_exponent
from lakelogic_dagster.engines.sql_writer import Lowering
from lakelogic_dagster.sql.ir.expressions import Call

_SPACE = r"[ \t\r\n]"
_ESCAPE = r'\\["\\/bfnrt]|\\u(?i:(?!d[89a-f])[0-9a-f]{4}|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2})'
_STRING = rf'"(?:[^"\\\x00-\x1f]++|{_ESCAPE})*+"'
_SCALAR = r"true|false|null|-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
# A comma may come before a closing bracket, and is then part of its token.
_TOKEN = (
    rf"\G(?:{_STRING}|(?>{_SCALAR})(?!{_SPACE}*:)|[\[{{](?!{_SPACE}*,)|(?:,{_SPACE}*)?[\]}}]|[:,]|{_SPACE}+)"
)
_PATH_STEP = re.compile(r'\."([^"]*)"|\.([^.\[]+)|\[([0-9]+)\]')


def _document(value: str) -> str:
    """The marked value, or NULL if the text is not JSON."""
    marked = (
        """CASE WHEN startswith(token, '"') THEN concat('"s', substring(token, 2)) """
        """WHEN token RLIKE '^[-0-9A-Za-z]' THEN concat('"n', token, '"') ELSE right(token, 1) END"""
    )
    # No string of the document can be "end", so this shows that it was exactly one value.
    listed = f"""concat('[', array_join(transform(tokens, token -> {marked}), ''), ',"end"]')"""
    parsed = _items(f"IF(array_join(tokens, '') = {value}, {listed}, NULL)")
    whole = let(parsed, "pair", "IF(get(pair, 1) = 'end', get(pair, 0), NULL)")
    return let(f"regexp_extract_all({value}, {text(_TOKEN)}, 0)", "tokens", whole)


def _items(marked: str) -> str:
    return f"from_json({marked}, 'ARRAY<STRING>')"


def _opened_by(bracket: str, marked: str) -> str:
    return let(marked, "node", f"IF(startswith(node, {text(bracket)}), node, NULL)")


def _members(marked: str) -> str:
    return f"from_json({_opened_by('{', marked)}, 'MAP<STRING, STRING>')"


def _member(marked: str, key: str) -> str:
    return f"try_element_at({_members(marked)}, {text('s' + key)})"


def _at(call: Call, args: list[str]) -> str:
    marked = _document(args[0])
    for quoted, key, index in _PATH_STEP.findall(call.constant(1)):
        if index:
            marked = f"get({_items(_opened_by('[', marked))}, {min(int(index), 2**31 - 1)})"
        else:
            marked = _member(marked, quoted or key)
    return marked


def _scalar(written: str) -> str:
    """A number with a fraction or an exponent is written in its shortest digits."""
    exponent = f"regexp_replace(digits, {text('[.]?0*e(-?)0*')}, 'e$1')"
    plain = f"IF(abs(number) < 1D, {without_exponent('digits', 24)}, {without_exponent('digits', 16)})"
    spelled = f"IF(abs(number) >= 1E-6D AND abs(number) < 1E21D, {plain}, {exponent})"
    finite = f"IF(number = 0D, STRING(number), {let(shortest_digits('number'), 'digits', spelled)})"
    respelled = let(f"DOUBLE({written})", "number", f"IF(abs(number) < DOUBLE('inf'), {finite}, {written})")
    return f"IF({written} RLIKE '[0-9][.eE]', {respelled}, IF({written} = '-0', '0', {written}))"


def _quoted(value: str) -> str:
    return f"regexp_extract(to_json(array({value})), '(?s).(.*).', 1)"


def _compact(marked: str) -> str:
    """The JSON of a marked value that is in a variable."""
    content = "substring(token, 3, length(token) - 3)"
    unescaped = "substring(get(" + _items("concat('[', token, ']')") + ", 0), 2)"
    unmarked = (
        f"""CASE WHEN startswith(token, '"n') THEN {let(content, "scalar", _scalar("scalar"))} """
        f"""WHEN startswith(token, '"s') THEN {_quoted(unescaped)} ELSE token END"""
    )
    whole = f"IF({marked} RLIKE '^[sn]', {_quoted(marked)}, {marked})"
    return each_match(whole, r'"(?:[^"\\]++|\\.)*+"|[^" \t\r\n]', unmarked)


def _as_text(marked: str) -> str:
    return (
        f"CASE WHEN startswith({marked}, 's') THEN substring({marked}, 2) "
        f"WHEN {marked} <> 'nnull' THEN {_compact(marked)} END"
    )


LOWERINGS: dict[str, Lowering] = {
    "json_valid": lambda _, args: f"IF({args[0]} IS NULL, NULL, {_document(args[0])} IS NOT NULL)",
    "json_at": lambda call, args: let(_at(call, args), "found", _compact("found")),
    "json_text_at": lambda call, args: let(_at(call, args), "found", _as_text("found")),
    "json_member": lambda call, args: let(
        _member(_document(args[0]), call.constant(1)), "found", _as_text("found")
    ),
    "json_items": lambda _, args: (
        f"transform({_items(_opened_by('[', _document(args[0])))}, found -> {_as_text('found')})"
    ),
    "json_entries": lambda _, args: (
        f"transform(map_entries({_members(_document(args[0]))}), entry -> "
        f"named_struct('key', substring(entry.key, 2), 'value', {_as_text('entry.value')}))"
    ),
    "json_keys": lambda _, args: (
        f"transform(map_keys({_members(_document(args[0]))}), found -> substring(found, 2))"
    ),
}
