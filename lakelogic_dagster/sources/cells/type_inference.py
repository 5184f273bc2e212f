"""Types for columns of text that no model declares. A column gets a type only if every value has it."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.inputs import Chunk
from lakelogic_dagster.sources.values.arrow_columns import conformed
from lakelogic_dagster.sources.values.text_columns import present
from lakelogic_dagster.sql.types import grammar

# Narrower than the grammar: a leading zero or plus, or more digits than a number holds, marks a code.
_SHORT = "-?(?:0|[1-9][0-9]{0,14})"
_EXPONENT = "[eE][+-]?[0-9]{1,2}"
_DAY = "[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_PATTERNS = (
    (dt.INT54, f"^{_SHORT}$"),
    (dt.INT64, "^-?(?:0|[1-9][0-9]{0,17})$"),
    (dt.FLOAT, rf"^(?:{_SHORT}|(?:{_SHORT}|-?)\.[0-9]+(?:{_EXPONENT})?|-?[1-9][eE][+-][0-9]{{2}})$"),
    (dt.BOOLEAN, "^(?i:true|false)$"),
    (dt.DATE, f"^{_DAY}$"),
    (dt.TIMESTAMP, grammar.TIMESTAMP),
)


def infer_types(chunks: Iterable[Chunk], positions: Iterable[int]) -> dict[int, DataType]:
    found = dict.fromkeys(positions, dt.NULL)
    for chunk in chunks:
        for position, so_far in found.items():
            if so_far != dt.TEXT:
                found[position] = dt.holding_both(so_far, _type_of(chunk.columns[position]))
    return found


def _type_of(column: pa.Array) -> DataType:
    values = present(conformed(column, dt.TEXT))
    if not len(values):
        return dt.NULL
    for datatype, pattern in _PATTERNS:
        if all(pc.all(pc.match_substring_regex(part, pattern)).as_py() for part in (values[:1], values)):
            return datatype if not datatype.is_temporal or _days_exist(values) else dt.TEXT
    return dt.TEXT


def _days_exist(values: pa.Array) -> bool:
    days = pc.unique(pc.utf8_slice_codeunits(values, 0, 10)).to_pylist()
    return all(grammar.read_constant(day, dt.DATE) for day in days)
