"""Types, names and constants in Spark's SQL.

A query goes through `str.format`, which puts in its tables, so braces in it are doubled.
"""

import datetime
import re
from typing import Any

from lakelogic_dagster.datatypes import DataType, Kind, Schema
from lakelogic_dagster.engines.sql_writer import is_long_list_of_integers

_TYPES = {
    Kind.NULL: "STRING",
    Kind.TEXT: "STRING",
    Kind.BOOLEAN: "BOOLEAN",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "DATE",
    # The session that runs our queries is in UTC, whatever the user's is in.
    Kind.TIMESTAMP: "TIMESTAMP",
    Kind.BINARY: "BINARY",
}


def _braced(sql: str) -> str:
    return sql.replace("{", "{{").replace("}", "}}")


def name(written: str) -> str:
    return _braced(f"`{written.replace('`', '``')}`")


def text(value: str) -> str:
    escaped = re.sub(r"['\\\x00-\x1f]", lambda found: f"\\u{ord(found[0]):04x}", value)
    return _braced(f"'{escaped}'")


def balanced(operator: str, args: list[str]) -> str:
    """Spark walks expressions by recursion, so a long chain would overflow its stack."""
    half = len(args) // 2
    if not half:
        return args[0]
    return f"({balanced(operator, args[:half])} {operator} {balanced(operator, args[half:])})"


def type_name(datatype: DataType) -> str:
    match datatype.kind:
        case Kind.INTEGER:
            return {16: "SMALLINT", 32: "INT"}.get(datatype.bits, "BIGINT")
        case Kind.DECIMAL:
            return f"DECIMAL({datatype.precision}, {datatype.scale})"
        case Kind.LIST | Kind.MAP:
            return f"ARRAY<{type_name(datatype.element)}>"
        case Kind.STRUCT:
            return f"STRUCT<{', '.join(f'{name(key)}: {type_name(one)}' for key, one in datatype.members)}>"
        case _:
            return _TYPES[datatype.kind]


def columns_ddl(schema: Schema) -> str:
    """Spark parses this in the user's session, where a plain TIMESTAMP may mean another type."""
    ddl = ", ".join(f"{name(key)} {type_name(datatype)}" for key, datatype in schema.items()).format()
    return re.sub(r"(`[^`]*`)|TIMESTAMP", lambda found: found[1] or "TIMESTAMP_LTZ", ddl)


def with_maps(value: str, datatype: DataType, depth: int = 0) -> str:
    """The value as it leaves the engine, where a map is no longer a list."""
    if not datatype.has_map:
        return value
    if datatype.kind is Kind.STRUCT:
        members = (
            f"{text(key)}, {with_maps(f'{value}.{name(key)}', one, depth)}" for key, one in datatype.members
        )
        return f"IF({value} IS NULL, NULL, named_struct({', '.join(members)}))"
    items = f"transform({value}, item{depth} -> {with_maps(f'item{depth}', datatype.element, depth + 1)})"
    return f"map_from_entries({items})" if datatype.kind is Kind.MAP else items


def constant(value: Any, datatype: DataType) -> str:
    if isinstance(value, str):
        return text(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, int) and datatype.kind is Kind.INTEGER:
        return f"({value}{ {16: 'S', 32: ''}.get(datatype.bits, 'L') })"
    if value is None:
        written = "NULL"
    elif is_long_list_of_integers(value):
        written = f"split('{','.join(map(str, value))}', ',')"
    elif isinstance(value, tuple):
        written = f"array({', '.join(constant(item, datatype.element) for item in value)})"
    elif isinstance(value, datetime.date):
        written = f"'{value.isoformat()}'"
    else:
        written = f"'{value:f}'" if datatype.kind is Kind.DECIMAL else f"'{value}'"
    return f"CAST({written} AS {type_name(datatype)})"
