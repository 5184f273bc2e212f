"""A property of an ODCS object as a field: its type, and the constraints of `logicalTypeOptions`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.authoring.inference.profile import EMAIL, UUID
from lakelogic_dagster.contract.sections.source_options import SourceOptions
from lakelogic_dagster.datatypes import Kind, parse_type
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, number
from lakelogic_dagster.governance.exchange.foreign_types import longest_text, our_type, what_is_lost
from lakelogic_dagster.governance.exchange.meta import says_personal
from lakelogic_dagster.governance.exchange.sql_parts import Bounds, literal

# The type of each logical type, and the kinds of physical type that are more exact than that.
_LOGICAL = {
    "string": ("string", (Kind.TEXT, Kind.BINARY)),
    "integer": ("integer", (Kind.INTEGER, Kind.DECIMAL)),
    "number": ("double", (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)),
    "boolean": ("boolean", ()),
    # Version 3.0 has no logical timestamp.
    "date": ("date", (Kind.TIMESTAMP,)),
    "timestamp": ("timestamp", ()),
    "time": ("string", ()),
    "array": ("json", (Kind.LIST,)),
    "object": ("json", (Kind.STRUCT, Kind.MAP)),
}
_FORMATS = {"email": EMAIL, "uuid": UUID, "HH:mm:ss": "^([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]$"}
_ISO = re.compile(
    r"yyyy-MM-dd(?:(?:'?T'?| )HH:mm(?::ss(?:\.S+)?)?(?:Z|X+|'Z')?)?|"
    r"(?i:date(?:-?time)?|iso[- ]?8601|rfc[- ]?3339)"
)
# A day, a month or a year that is written with up to two digits.
_SHORT_PART = re.compile("%-?[dmy]|(?<![dDMyY%])(?:[dD]{1,2}|M{1,2}|yy|YY)(?![dDMyY])")
_OF_A_MEMBER = {"name", "physicalName", "logicalType", "physicalType", "properties", "items"}


def type_of(written: Mapping[str, Any]) -> str | None:
    physical = our_type(_physical_type(written))
    logical = str(written.get("logicalType") or "").lower()
    if logical not in _LOGICAL:
        return physical
    usual, more_exact = _LOGICAL[logical]
    if physical and parse_type(physical).kind in more_exact:
        return physical
    if logical == "array" and isinstance(items := written.get("items"), Mapping):
        element = type_of(items)
        return f"array<{element}>" if element not in (None, "json") else usual
    members = {physical_name(one): type_of(one) for one in _members(written)}
    if (
        logical == "object"
        and members
        and all(one and re.fullmatch(r"\w+", name) for name, one in members.items())
    ):
        return f"struct<{', '.join(f'{name}: {one}' for name, one in members.items())}>"
    return usual


def _physical_type(written: Mapping[str, Any]) -> str:
    """Except in an array, `varchar[3]` is `varchar(3)`."""
    physical = str(written.get("physicalType") or "")
    sized = "[]" if written.get("logicalType") == "array" else r"(\1)"
    return re.sub(r"\[([0-9][0-9, ]*)\]$", sized, physical.strip())


def _type_loss(written: Mapping[str, Any], ours: str | None) -> tuple[str, str] | None:
    """The type that means something else here, and why."""
    physical, logical = _physical_type(written), str(written.get("logicalType") or "")
    if logical == "time" or (logical and not physical and not ours):
        return logical, what_is_lost(logical) or ""
    # Items and members say more than a physical type.
    if not physical or (ours and parse_type(ours).is_nested):
        return None
    if (theirs := our_type(physical)) and ours and parse_type(theirs).kind is not parse_type(ours).kind:
        return physical, f"its logicalType makes it {ours} here"
    return (physical, why) if (why := what_is_lost(physical)) else None


def says_if_personal(custom: object) -> bool:
    """Whether a custom property is a flag for personal data, true or false."""
    says_personal(flag := _as_flag(custom))
    return not flag.names()


def _as_flag(custom: object) -> Entries:
    said = custom if isinstance(custom, Mapping) else {}
    return Entries({str(said.get("property")): said.get("value")})


def is_personal(written: Mapping[str, Any]) -> bool:
    """A field is personal as a whole if any of its members is."""
    given = Entries(written)
    marks = [str(mark).lower() for mark in given.items("tags", "classification")]
    flags = [given, *map(_as_flag, given.items("customProperties"))]
    members = [one for one in given.items("items", "properties") if isinstance(one, Mapping)]
    return "pii" in marks or any(map(says_personal, flags)) or any(map(is_personal, members))


def physical_name(written: Mapping[str, Any]) -> str:
    return str(written.get("physicalName") or written.get("name") or "")


def columns_of(written: Mapping[str, Any]) -> dict[str, str]:
    """The physical name of each property, by its name and its id."""
    listed = [one for one in Entries(written).items("properties") if isinstance(one, Mapping)]
    return {str(one[key]): physical_name(one) for one in listed for key in ("id", "name") if key in one}


def _members(written: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    listed = written.get("properties")
    return [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list) else []


def said_of_members(written: Mapping[str, Any], path: str) -> Iterator[tuple[str, list[str]]]:
    """For each nested property, the keys beyond its name and type."""
    items = [(f"{path}[]", one) for one in [written.get("items")] if isinstance(one, Mapping)]
    for place, member in [*items, *((f"{path}.{physical_name(one)}", one) for one in _members(written))]:
        if keys := [key for key, value in member.items() if key not in _OF_A_MEMBER and value]:
            yield place, keys
        yield from said_of_members(member, place)


def carry_type(builder: ContractBuilder, name: str, written: Mapping[str, Any]) -> None:
    field, physical = builder.field(name), _physical_type(written)
    field["type"] = type_of(written)
    if loss := _type_loss(written, field["type"]):
        builder.leave_out(f"the type {loss[0]} of {name}", loss[1])
    if field["type"] == "json" or written.get("logicalType") == "time":
        builder.field_comments[name] = f"{written.get('logicalType') or physical}, kept as text"
    if field["type"] == "string" and (length := longest_text(physical)):
        field["max_length"] = length
    options = Entries(written.get("logicalTypeOptions"), f"the logicalTypeOptions of {name}")
    for carry in (_bounds, _text, _format, _collection):
        with builder.carrying(f"the logicalTypeOptions of {name}"):
            carry(builder, field, options)
    if options.peek("timezone") is False:
        options.drop("timezone")
    if str(options.peek("defaultTimezone")).endswith("UTC"):
        options.drop("defaultTimezone")
    builder.leave_rest(options, f"the logicalTypeOptions of {name}")


def _add(builder: ContractBuilder, field: Mapping[str, Any], key: str, test: str | dict[str, Any]) -> None:
    name = field["name"]
    if isinstance(test, str):
        test = {
            "name": f"{name}_{re.sub('(?=[A-Z])', '_', key)}",
            "sql": f"{sql_name(name)} IS NULL OR {test}",
        }
    builder.add_rule("row_rules", test, f"{key} of {name}")


def _bounds(builder: ContractBuilder, field: dict[str, Any], options: Entries) -> None:
    for ours, theirs in (("min", "minimum"), ("max", "maximum")):
        key = f"exclusive{theirs.title()}"
        end, open_end = options.take(theirs), options.take(key)
        # In version 3.0 it is a flag on the other key.
        if isinstance(open_end, bool):
            end, open_end = (None, end) if open_end else (end, None)
        if end is not None:
            field[ours] = end
        if open_end is not None:
            _add(builder, field, key, {"range": {"field": field["name"], ours: open_end, "inclusive": False}})
    if (step := options.take("multipleOf")) is not None:
        # As a decimal, since 0.3 is no multiple of 0.1 among floats.
        exact = "::DECIMAL(38,12)" if number(step) % 1 else ""
        _add(builder, field, "multipleOf", f"{sql_name(field['name'])}{exact} % {literal(number(step))} = 0")


def _text(builder: ContractBuilder, field: dict[str, Any], options: Entries) -> None:
    name = field["name"]
    if (longest := options.take("maxLength")) is not None:
        field["max_length"] = min(int(number(longest)), field.get("max_length", number(longest)))
    if shortest := options.take("minLength"):
        _add(builder, field, "minLength", Bounds(shortest).condition(f"length({sql_name(name)})"))
    if pattern := options.take("pattern"):
        _add(builder, field, "pattern", {"regex_match": {"field": name, "pattern": str(pattern)}})


def _format(builder: ContractBuilder, field: dict[str, Any], options: Entries) -> None:
    layout = options.text("format")
    if layout is None or layout in ("f32", "f64", "i64", "i128"):
        return
    if layout in _FORMATS:
        _add(builder, field, "format", {"regex_match": {"field": field["name"], "pattern": _FORMATS[layout]}})
    elif width := re.fullmatch("([iu])(8|16|32|64|128)", layout):
        size = 2 ** int(width[2])
        low, high = (0, size - 1) if width[1] == "u" else (-size // 2, size // 2 - 1)
        _add(
            builder,
            field,
            "format",
            {"range": {"field": field["name"], "min": low, "max": min(high, 2**63 - 1)}},
        )
    elif field["type"] not in ("date", "timestamp"):
        raise NotCarried(f"no rule here checks the format '{layout}'")
    elif not _ISO.fullmatch(layout):
        try:
            SourceOptions(date_formats=(layout,))
        except ValueError:
            raise NotCarried(f"the date format '{layout}' is not one that can be read here") from None
        builder.date_formats += [layout] * (layout not in builder.date_formats)


def drop_rival_formats(builder: ContractBuilder) -> None:
    """Every format is tried on every date column, so of two that fit the same text, one would misread."""
    orders = defaultdict(set)
    for layout in builder.date_formats:
        orders[_SHORT_PART.sub("9", layout)].add(
            tuple(part[-1].lower() for part in _SHORT_PART.findall(layout))
        )
    for layout in [one for one in builder.date_formats if len(orders[_SHORT_PART.sub("9", one)]) > 1]:
        builder.date_formats.remove(layout)
        builder.leave_out(
            f"the date format {layout}",
            "another column has its parts in another order, and formats are per file",
        )


def _collection(builder: ContractBuilder, field: dict[str, Any], options: Entries) -> None:
    subject, is_json = sql_name(field["name"]), field["type"] == "json"
    sizes = {"Items": f"json_array_length({subject})" if is_json else f"length({subject})"}
    if is_json:
        sizes["Properties"] = f"length(json_keys({subject}))"
    for what, size in sizes.items():
        low, high = options.take(f"min{what}") or None, options.take(f"max{what}")
        if low is not None or high is not None:
            _add(builder, field, f"numberOf{what}", Bounds(low, high).condition(size))
    if options.flag("uniqueItems"):
        items = f"{subject}::VARCHAR[]" if is_json else subject
        _add(builder, field, "uniqueItems", f"length(list_distinct({items})) = list_count({items})")
    if members := [str(member) for member in options.items("required")]:
        tests = [
            f"json_exists({subject}, {literal(f'$.{member}')})"
            if is_json
            else f"{subject}.{sql_name(member)} IS NOT NULL"
            for member in members
        ]
        _add(builder, field, "requiredMembers", " AND ".join(tests))
