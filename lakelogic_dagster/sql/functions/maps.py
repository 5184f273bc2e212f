"""Functions on maps. A key is text, and is matched exactly."""

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import NULL, TEXT
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.functions.nested import item, present
from lakelogic_dagster.sql.functions.registry import Topic, apply
from lakelogic_dagster.sql.functions.text import length
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types.calendar import plus
from lakelogic_dagster.sql.types.coercion import cast

function = Topic("Maps")


def _part(name: str, entries: Expr) -> Expr:
    return ops.member(ops.element_of(entries), name)


function("map_keys(map)", note="In ascending order.")(lambda given: ops.list_map(given, _part("key", given)))
function("map_values(map)")(lambda given: ops.list_map(given, _part("value", given)))
function("map_entries(map)", note="A list of `{key, value}`.")(
    lambda given: ops.list_map(given, ops.entry(_part("key", given), _part("value", given)))
)
function("map_contains(map, text)", "map_contains_key")(
    lambda given, key: ops.test("list_contains", apply("map_keys", given), key)
)


@function("map_extract_value(map, text)", note="`x['key']` and `x.key`. NULL if it lacks the key.")
def _map_extract_value(given: Expr, key: Expr) -> Expr:
    if key.reads_element:
        raise SqlError("a map cannot be looked up by the element of a list. Use unnest() on the list.")
    found = ops.when(ops.test("eq", _part("key", given), key), _part("value", given))
    return item(present(ops.list_map(given, found)), ops.lit(1))


@function("map_from_entries(list)", note="Of structs with two members. NULL if a key is NULL or repeated.")
def _map_from_entries(entries: Expr) -> Expr:
    element = entries.type.element
    if element == NULL:
        return ops.unknown(dt.map_of(NULL), entries)
    if element.kind is not dt.Kind.STRUCT or len(element.members) != 2:
        raise SqlError(f"a map is made from structs of a key and a value, not from {element}.")
    key, value = (_part(name, entries) for name, _ in element.members)
    return ops.make_map(ops.list_map(entries, ops.entry(cast(key, TEXT), value)))


@function("map(list, list)", "map_from_arrays", note="Of keys and their values. `MAP {'a': 1}`.")
def _map(keys: Expr, values: Expr) -> Expr:
    steps = ops.list_range(ops.when(ops.test("eq", length(keys), length(values)), length(keys)))
    position = plus(ops.element_of(steps), 1)
    return _map_from_entries(ops.list_map(steps, ops.entry(item(keys, position), item(values, position))))
