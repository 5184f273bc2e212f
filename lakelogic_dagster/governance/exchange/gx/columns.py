"""The fields of a suite: the columns that it requires, and the types that it states or implies."""

import re
from collections.abc import Sequence
from typing import Any

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.inference.name_hints import is_identifier
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import NotCarried, scalars
from lakelogic_dagster.governance.exchange.foreign_types import our_type
from lakelogic_dagster.governance.exchange.gx.expectation import Expectation
from lakelogic_dagster.sql.types.grammar import read_constant

_OF_TYPE = (
    "expect_column_values_to_be_of_type",
    "expect_column_values_to_be_in_type_list",
    "expect_column_type_to_be",
)
_OF_COLUMNS = (
    "expect_table_columns_to_match_ordered_list",
    "expect_table_columns_to_match_set",
    "expect_column_to_exist",
)
_OF_COUNT = ("expect_table_column_count_to_equal", "expect_table_column_count_to_be_between")
_ON_TEXT = re.compile("regex|like_pattern|value_lengths|strftime|json")
_ON_NUMBERS = re.compile("_(?:mean|median|stdev|sum|z_scores)_")
_ON_VALUES = re.compile("(?:values_to_be|min_to_be|max_to_be)_between|_set$")
# Of two implied types the earlier wins, as SQL can read it as the later.
_PRECEDENCE = ("string", "double", "integer", "timestamp", "boolean")


def declare_columns(builder: ContractBuilder, expectations: Sequence[Expectation]) -> list[Expectation]:
    """Returns the expectations that are about something else."""
    for kinds, declare in ((_OF_COLUMNS, _require), (_OF_TYPE, _set_type), (_OF_COUNT, _check_count)):
        for one in (one for one in expectations if one.type in kinds):
            with builder.carrying(one.origin):
                declare(builder, one)
            builder.leave_rest(one.meta, f"the meta of {one.origin}")
    others = [one for one in expectations if one.type not in (*_OF_COLUMNS, *_OF_TYPE, *_OF_COUNT)]
    types = _settled_types(builder, others)
    for one in others:
        one.types = types
    return others


def _require(builder: ContractBuilder, one: Expectation) -> None:
    for name in (one.column, *one.columns):
        builder.field(name)
    if one.type != "expect_column_to_exist" and one.kwargs.flag("exact_match", default=True):
        builder.put("schema_policy.unknown_fields", "quarantine")
    builder.notes.append("A column that is absent fails the schema check, and only a required one its rows.")
    if one.type.endswith("ordered_list") or one.kwargs.take("column_index") is not None:
        builder.leave_out(f"the order of columns in {one.origin}", "columns are matched by name")


def _check_count(builder: ContractBuilder, one: Expectation) -> None:
    bounds = one.value_or_bounds()
    is_met = "schema_policy" in builder.document and bounds.are_numbers
    if not is_met or not float(bounds.low or 0) <= len(builder.fields) <= float(bounds.high or "inf"):
        raise NotCarried("a contract names its columns and does not count them")


def _set_type(builder: ContractBuilder, one: Expectation) -> None:
    names = [str(name) for name in scalars(one.kwargs.items("type_", "type_list"))]
    found = {ours for name in names if (ours := our_type(name))}
    kinds = {
        "integer" if dt.parse_type(ours).kind is dt.Kind.INTEGER else str(dt.parse_type(ours))
        for ours in found
    }
    # That tool's own list of integer types has DECIMAL, which is how some databases report them.
    if "integer" in kinds and all(our_type(name) != "double" or name == "DECIMAL" for name in names):
        kinds.discard("double")
    for narrow, wide in (("integer", "double"), ("date", "timestamp")):
        kinds -= {narrow} if wide in kinds else set()
    if len(kinds) != 1:
        raise NotCarried(f"a field has one known type, and this allows {', '.join(names[:6]) or 'any'}")
    if one.where or one.mostly is not None or one.severity:
        raise NotCarried("a field's type holds for every row, with no condition, mostly or severity")
    builder.field(one.column)["type"] = kinds.pop()


def _settled_types(builder: ContractBuilder, expectations: Sequence[Expectation]) -> dict[str, str]:
    """A stated type wins. Then text where a pattern needs it, the data's type, and what the values imply."""
    implied: dict[str, set[str]] = {}
    for one in expectations:
        for position, name in enumerate(one.columns):
            implied.setdefault(name, set()).update(_implied(one, position))
    as_text = {name for one in expectations if _ON_TEXT.search(one.type) for name in one.columns}
    types = {name: field["type"] for name, field in builder.fields.items() if field["type"]}
    for name, kinds in implied.items():
        assumed = "string" if name in as_text else next((kind for kind in _PRECEDENCE if kind in kinds), None)
        if name in types:
            continue
        if name not in as_text and (sampled := builder.sampled_type(name)):
            types[name] = sampled
        elif assumed:
            types[name] = builder.field(name)["type"] = assumed
            builder.field_comments[name] = "the type is assumed from its expectations"
    return types


def _implied(one: Expectation, position: int) -> set[str]:
    name, kwargs = one.columns[position], one.written
    if kwargs.get("parse_strings_as_datetimes"):
        return {"timestamp"}
    if _ON_NUMBERS.search(one.type):
        return {"double"}
    if not _ON_VALUES.search(one.type):
        return set()
    ranges = kwargs.get("quantile_ranges")
    pairs = [pair for pair in _listed(kwargs.get("value_pairs_set")) if len(_listed(pair)) > position]
    members = [*_listed(kwargs.get("value_set")), *(pair[position] for pair in pairs)]
    ends = [kwargs.get("min_value"), kwargs.get("max_value")]
    ends += [
        end
        for pair in _listed(isinstance(ranges, dict) and ranges.get("value_ranges"))
        for end in _listed(pair)
    ]
    is_whole = is_identifier(name) or one.type.endswith(("to_be_in_set", "to_equal_set"))
    return {
        *(_type_of(value, is_whole=is_whole) for value in members if value is not None),
        *(
            "timestamp" if _is_instant(end) else _type_of(end, is_whole=is_whole)
            for end in ends
            if end is not None
        ),
    }


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_instant(value: object) -> bool:
    return isinstance(value, str) and "-" in value and read_constant(value, dt.TIMESTAMP) is not None


def _type_of(value: object, *, is_whole: bool) -> str:
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "integer" if is_whole and isinstance(value, int) else "double"
    return "string"
