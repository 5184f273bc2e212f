"""The members that JSON text has beyond those of the struct that it is declared as."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources.values.arrow_columns import conformed
from lakelogic_dagster.sources.values.python_values import JsonNumber, type_of


def member_names(datatype: DataType) -> Iterator[str]:
    for name, member in (("", datatype.value),) if datatype.kind is Kind.MAP else datatype.members:
        yield from [name] * (datatype.kind is Kind.STRUCT)
        yield from member_names(member)


def types_with_other_members(declared: DataType, columns: Iterable[pa.Array]) -> Iterator[DataType]:
    """The declared type, with the further members of a cell. Only the cells that have one are parsed."""
    known = "|".join(re.escape(json.dumps(name, ensure_ascii=False)) for name in member_names(declared))
    for cells in (conformed(column, dt.TEXT) for column in columns):
        others = pc.match_substring_regex(pc.replace_substring_regex(cells, known, ""), r'"\s*:')
        found: dict[DataType, None] = {}
        for text in cells.filter(others).to_pylist():
            with contextlib.suppress(ValueError, RecursionError):
                found[type_of(json.loads(text, parse_float=JsonNumber))] = None
        yield from (dt.with_members_of(declared, one) for one in found)
