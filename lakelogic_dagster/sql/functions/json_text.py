"""Functions on JSON, which is text. Text that is not JSON gives NULL."""

import re

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import BOOLEAN, TEXT
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.nested import named_values
from lakelogic_dagster.sql.functions.registry import Topic
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types.to_text import json_array, json_object, to_json

function = Topic("JSON")

_PATH = re.compile(r'\$(?:\.[^.\[\]"*]+|\."[^"\\]+"|\[[0-9]{1,9}\])*')

function.primitive("json_valid(text)", op="json_valid", returns=BOOLEAN)
function("to_json(value)")(to_json)
function("json_array(value?...)")(lambda *values: json_array(values))
function("json_object(value?...)", note="A name, its value, and so on.")(
    lambda *pairs: json_object(named_values(pairs))
)


def _path(written: str) -> str:
    path = written if written.startswith(("$", "/")) else f'$."{written}"'
    if not _PATH.fullmatch(path):
        raise SqlError(f"'{written}' is not a JSON path of keys and indexes, such as $.items[0].sku.")
    return path


@function("json_extract_string(text, 'text')", "json_extract_path_text", "get_json_object", note="`->>`.")
def _json_extract_string(value: Expr, path: str) -> Expr:
    return ops.call("json_text_at", TEXT, value, _path(path))


@function("json_extract(text, 'text')", note="`->`. The result is JSON, so a string keeps its quotes.")
def _json_extract(value: Expr, path: str | None) -> Expr:
    return value if path is None else ops.call("json_at", TEXT, value, _path(path))


def _if_json(text: Expr, result: Expr) -> Expr:
    return ops.when(ops.test("json_valid", text), result)


@function("json_exists(text, 'text')")
def _json_exists(value: Expr, path: str) -> Expr:
    return _if_json(value, ops.not_null(_json_extract(value, path)))


@function("json_array_length(text, 'text'?)", note="0 for JSON that is not an array.")
def _json_array_length(value: Expr, path: str | None = None) -> Expr:
    value = _json_extract(value, path)
    items = ops.call("json_items", dt.list_of(TEXT), value)
    return _if_json(value, ops.coalesce(ops.integer("list_length", items), 0))


@function("json_keys(text, 'text'?)", "json_object_keys")
def _json_keys(value: Expr, path: str | None = None) -> Expr:
    value = _json_extract(value, path)
    keys = (ops.call("json_keys", dt.list_of(TEXT), text) for text in (value, ops.lit("{}")))
    return _if_json(value, ops.coalesce(*keys))
