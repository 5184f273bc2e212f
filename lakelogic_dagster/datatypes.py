"""The types of values, and their names in a contract."""

import functools
import re
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeAlias

from lakelogic_dagster.names import matches, suggest

MAX_PRECISION = 38


class Kind(StrEnum):
    NULL = "null"  # no value says what the type is; engines hold it as text
    BOOLEAN = "boolean"
    INTEGER = "integer"
    FLOAT = "double"
    DECIMAL = "decimal"
    TEXT = "string"
    DATE = "date"
    TIMESTAMP = "timestamp"
    BINARY = "binary"
    LIST = "array"
    STRUCT = "struct"
    MAP = "map"  # engines hold it as a list of keys with their values
    INTERVAL = "interval"  # only inside an SQL expression, never in a column


@dataclass(frozen=True)
class DataType:
    kind: Kind
    bits: int = 0
    precision: int = 0
    scale: int = 0
    members: tuple[tuple[str, "DataType"], ...] = ()

    @property
    def element(self) -> "DataType":
        return self.members[0][1]

    @property
    def value(self) -> "DataType":
        """Of a map, whose element is a key with such a value."""
        return self.element.members[1][1]

    @property
    def is_number(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL)

    @property
    def is_temporal(self) -> bool:
        return self.kind in (Kind.DATE, Kind.TIMESTAMP)

    @property
    def is_nested(self) -> bool:
        return self.kind in (Kind.LIST, Kind.STRUCT, Kind.MAP)

    @property
    def has_map(self) -> bool:
        return self.kind is Kind.MAP or any(member.has_map for _, member in self.members)

    @property
    def whole_digits(self) -> int:
        """Digits before the point of the largest integer or decimal of this type."""
        return len(str(2 ** (self.bits - 1))) if self.kind is Kind.INTEGER else self.precision - self.scale

    def __str__(self) -> str:
        match self.kind:
            case Kind.INTEGER:
                return {16: "smallint", 32: "int32"}.get(self.bits, "integer")
            case Kind.DECIMAL:
                return f"decimal({self.precision},{self.scale})"
            case Kind.LIST:
                return f"array<{self.element}>"
            case Kind.MAP:
                return f"map<string, {self.value}>"
            case Kind.STRUCT:
                return f"struct<{', '.join(f'{name}: {member}' for name, member in self.members)}>"
            case _:
                return self.kind.value


Schema: TypeAlias = dict[str, DataType]

NULL = DataType(Kind.NULL)
BOOLEAN = DataType(Kind.BOOLEAN)
INT16 = DataType(Kind.INTEGER, bits=16)
INT32 = DataType(Kind.INTEGER, bits=32)
INT64 = DataType(Kind.INTEGER, bits=64)
FLOAT = DataType(Kind.FLOAT)
TEXT = DataType(Kind.TEXT)
DATE = DataType(Kind.DATE)
TIMESTAMP = DataType(Kind.TIMESTAMP)
BINARY = DataType(Kind.BINARY)
INTERVAL = DataType(Kind.INTERVAL)
# The integers that a float holds exactly. Readers use it to tell whether a mixed column can be floats.
INT54 = DataType(Kind.INTEGER, bits=54)


def decimal(precision: int, scale: int) -> DataType:
    return DataType(Kind.DECIMAL, precision=precision, scale=scale)


def list_of(element: DataType) -> DataType:
    return DataType(Kind.LIST, members=(("element", element),))


def struct_of(members: Schema) -> DataType:
    return DataType(Kind.STRUCT, members=tuple(members.items()))


def map_of(value: DataType) -> DataType:
    return DataType(Kind.MAP, members=(("element", struct_of({"key": TEXT, "value": value})),))


def is_entry(datatype: DataType) -> bool:
    """Whether a list of these can stand for a map."""
    return datatype.kind is Kind.STRUCT and [name for name, _ in datatype.members] == ["key", "value"]


def wider(left: DataType, right: DataType) -> DataType | None:
    """A type of the same family that holds every value of both unchanged, if there is one."""
    if left == right or right.kind is Kind.NULL:
        return left
    if left.kind is Kind.NULL:
        return right
    kinds = {left.kind, right.kind}
    if kinds == {Kind.INTEGER}:
        return left if left.bits > right.bits else right
    if kinds == {Kind.INTEGER, Kind.FLOAT}:
        return FLOAT if max(left.bits, right.bits) <= INT54.bits else None
    if kinds <= {Kind.INTEGER, Kind.DECIMAL}:
        scale = max(left.scale, right.scale)
        precision = max(left.whole_digits, right.whole_digits) + scale
        return decimal(precision, scale) if precision <= MAX_PRECISION else None
    if kinds == {Kind.DATE, Kind.TIMESTAMP}:
        return TIMESTAMP
    is_map_and_list = kinds == {Kind.MAP, Kind.LIST} and left.element == right.element
    if is_map_and_list or (len(kinds) == 1 and left.is_nested):
        members = dict(left.members)
        for name, member in right.members:
            if (both := wider(members.get(name, NULL), member)) is None:
                return None
            members[name] = both
        return DataType(left.kind, members=tuple(members.items()))
    return None


def holding_both(left: DataType, right: DataType, *, loosely: bool = False) -> DataType:
    """Like `wider`, with text wherever the two have nothing else in common.

    `loosely` takes members whose names differ only in their spelling for one.
    """
    if left.kind is right.kind and left.is_nested and left != right:
        members = dict(left.members)
        for written, member in right.members:
            name = next(iter(matches(written, members)), written) if loosely else written
            members[name] = holding_both(members.get(name, NULL), member, loosely=loosely)
        return DataType(left.kind, members=tuple(members.items()))
    return wider(left, right) or TEXT


def spelled_as(known: DataType, given: DataType) -> DataType:
    """The given type, with its members called as the known one calls them."""
    theirs, members = dict(known.members), {}
    for written, member in given.members:
        name = next((one for one in theirs if one.lower() == written.lower()), written)
        members[name] = spelled_as(theirs.get(name, NULL), member)
    return replace(given, members=tuple(members.items()))


def with_members_of(declared: DataType, given: DataType) -> DataType:
    """The declared type, and in each of its structs the further members that the other has there."""
    if declared.kind is Kind.MAP and given.kind is Kind.STRUCT:
        return map_of(functools.reduce(with_members_of, (one for _, one in given.members), declared.value))
    if declared.kind is not given.kind or not declared.is_nested:
        return declared
    others, members = dict(given.members), {}
    for name, member in declared.members:
        found = matches(name, others)
        members[name] = with_members_of(member, others.pop(found[0])) if found else member
    return DataType(declared.kind, members=tuple((members | others).items()))


_NAMED = {
    **dict.fromkeys(("string", "text", "varchar", "json"), TEXT),
    **dict.fromkeys(("integer", "int", "long", "bigint", "int64"), INT64),
    "int32": INT32,
    "smallint": INT16,
    **dict.fromkeys(("float", "double", "number", "float64"), FLOAT),
    "boolean": BOOLEAN,
    "date": DATE,
    "timestamp": TIMESTAMP,
    "binary": BINARY,
}
_DECIMAL = re.compile(r"decimal\s*\(\s*([0-9]+)\s*(?:,\s*([0-9]+)\s*)?\)", re.IGNORECASE)
_NESTED = re.compile(r"(array|struct)\s*<(.*)>", re.IGNORECASE | re.DOTALL)
_MAP = re.compile(r"map\s*<([^,]*),(.*)>", re.IGNORECASE | re.DOTALL)
_MEMBER = re.compile(r"""\s*(?:"([^"]+)"|`([^`]+)`|([^\s:]+))\s*[:\s]\s*(.+)""", re.DOTALL)


def parse_type(written: str) -> DataType:
    """The type that a contract names. Raises `ValueError` with a message for its author."""
    text = written.strip()
    if text.lower() in _NAMED:
        return _NAMED[text.lower()]
    if found := _DECIMAL.fullmatch(text):
        precision, scale = int(found[1]), int(found[2] or 0)
        if not (1 <= precision <= MAX_PRECISION and scale <= precision):
            raise ValueError(f"'{text}' needs a precision from 1 to {MAX_PRECISION}, and a scale no larger.")
        return decimal(precision, scale)
    if found := _NESTED.fullmatch(text):
        return list_of(parse_type(found[2])) if found[1].lower() == "array" else _parse_struct(found[2])
    if (found := _MAP.fullmatch(text)) and _NAMED.get(found[1].strip().lower()) == TEXT:
        return map_of(parse_type(found[2]))
    if re.match(r"map\b", text, re.IGNORECASE):
        raise ValueError(
            f"'{text}' is not a type. A map has text keys, as in map<string, integer>. "
            "Put that in quotes inside { }."
        )
    if text.lower().startswith(("decimal", "numeric")):
        raise ValueError(
            f"'{text}' is not a type. Write the digits and scale, as in decimal(12,2), "
            "and put that in quotes inside { }."
        )
    hint = suggest(text, [*_NAMED, "array<string>", "struct<name: string>", "map<string, string>"], listed=30)
    raise ValueError(f"unknown type '{text}'.{hint}")


def _parse_struct(body: str) -> DataType:
    parts, depth = [""], 0
    for character in body:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    members: Schema = {}
    for part in parts:
        if not (found := _MEMBER.fullmatch(part)):
            raise ValueError(f"'{part.strip()}' is not a struct member. Write it as in struct<city: string>.")
        name = found[1] or found[2] or found[3]
        if name.lower() in map(str.lower, members):
            raise ValueError(f"the struct names '{name}' twice. Remove one.")
        members[name] = parse_type(found[4])
    return struct_of(members)
