"""LIKE and regular expressions."""

import re

from lakelogic_dagster.datatypes import TEXT, list_of
from lakelogic_dagster.sql import regex as patterns
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.registry import NOT_ON_SPARK, Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types.coercion import cast

function = Topic("Patterns")


def like(value: Expr, pattern: Expr, escape: str = "", *, ignore_case: bool = False) -> Expr:
    value, pattern = cast(value, TEXT), cast(pattern, TEXT)
    if len(escape) > 1:
        raise SqlError("ESCAPE takes one character.")
    if ignore_case:
        value = ops.text("lower", value)
    if not isinstance(pattern, Literal) or pattern.value is None:
        if escape:
            raise SqlError("with ESCAPE, the pattern of LIKE must be a constant.")
        return ops.test("like", value, ops.text("lower", pattern) if ignore_case else pattern)
    regex = ""
    for token in re.findall(f"{re.escape(escape)}.?|." if escape else ".", pattern.value, re.DOTALL):
        if token == escape:
            raise SqlError(f"the pattern '{pattern.value}' ends in its escape character.")
        character = token[-1].lower()[0] if ignore_case else token[-1]
        regex += {"%": ".*", "_": "."}.get(token) or patterns.escape(character)
    anchored = f"^{regex}$".removeprefix("^.*").removesuffix(".*$")
    # Without the flag, DuckDB sees when a search for plain text will do.
    return ops.matches(value, f"(?s){anchored}" if "." in anchored else anchored)


def glob(value: Expr, pattern: Expr) -> Expr:
    if not (isinstance(pattern, Literal) and isinstance(pattern.value, str)) or "\\" in pattern.value:
        raise SqlError("the pattern of GLOB must be a constant without backslashes.")
    regex = ""
    for negated, listed, single in re.findall(r"\[(!?)(.[^]]*)\]|(.)", pattern.value, re.DOTALL):
        members = "-".join(map(patterns.escape, listed.split("-")))
        plain = {"*": ".*", "?": "."}.get(single) or patterns.escape(single)
        regex += f"[{'^' * len(negated)}{members}]" if listed else plain
    return search(cast(value, TEXT), f"^{regex}$", "s")


def _with_options(pattern: str, options: str, allowed: str = "cilsmnp") -> str:
    if unknown := set(options) - set(allowed):
        raise SqlError(f"unknown regex option '{min(unknown)}'. Choose from: {', '.join(allowed)}.")
    if "l" in options:
        pattern = patterns.escape(pattern)
    patterns.translate(pattern)
    flags = "".join(flag for flag in "is" if flag in options)
    return f"(?{flags}){pattern}" if flags else pattern


@function("regexp_matches(text, 'text', 'text'?)", "regexp_like", "rlike")
def search(value: Expr, pattern: str, options: str = "") -> Expr:
    return ops.matches(value, _with_options(pattern, options))


@function("regexp_full_match(text, 'text', 'text'?)")
def _full_match(value: Expr, pattern: str, options: str = "") -> Expr:
    return ops.matches(value, rf"\A(?:{_with_options(pattern, options)})\z")


def _check_group(pattern: str, group: int) -> None:
    if not 0 <= group <= min(patterns.translate(pattern).groups, 9):
        raise SqlError(f"the pattern '{pattern}' has no group {group} (at most 9 can be used).")


@function("regexp_extract(text, 'text', 'integer'?, 'text'?)")
def _extract(value: Expr, pattern: str, group: int = 0, options: str = "") -> Expr:
    pattern = _with_options(pattern, options)
    _check_group(pattern, group)
    return ops.when(ops.not_null(value), ops.coalesce(ops.extract(value, pattern, group), ""))


@function("regexp_replace(text, 'text', 'text', 'text'?)")
def _replace(value: Expr, pattern: str, replacement: str, options: str = "") -> Expr:
    pattern = _with_options(pattern, options, "cilsmnpg")
    for part in patterns.replacement_parts(replacement):
        if isinstance(part, int):
            _check_group(pattern, part)
    return ops.text("regex_replace_all" if "g" in options else "regex_replace", value, pattern, replacement)


@function("regexp_extract_all(text, 'text', 'integer'?)", note=NOT_ON_SPARK)
def _extract_all(value: Expr, pattern: str, group: int = 0) -> Expr:
    _check_group(pattern, group)
    return ops.call("regexp_extract_all", list_of(TEXT), value, pattern, group)


@function("regexp_split_to_array(text, 'text')", "string_split_regex", "str_split_regex", note=NOT_ON_SPARK)
def _split(value: Expr, pattern: str) -> Expr:
    return ops.call("regexp_split_to_array", list_of(TEXT), value, _with_options(pattern, ""))
