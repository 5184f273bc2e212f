"""Whether the objects in a column are structs or maps."""

import functools
import json
import re
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.cells.pii_detection import is_personal_text
from lakelogic_dagster.sources.values.python_values import storable, type_of

Path = tuple[str, ...]

# With so many keys that are seldom there, an object is a map even if its values differ in type.
_MANY_KEYS = 8


class ObjectKeys:
    """A column's type, and how often the objects in it have each of their members."""

    def __init__(self, datatype: DataType, *, may_be_json: bool) -> None:
        """With `may_be_json`, the reader gives objects as text where they have too many keys for a struct."""
        self._type, self._may_be_json = datatype, may_be_json
        self._present = Counter[Path]()
        # Of JSON text: how many objects there were, and the types of their values.
        self._objects, self._values = 0, dt.NULL
        self._keys: set[str] = set()

    def add(self, cells: pa.Array) -> None:
        if self._type.is_nested:
            self._count(cells, self._type, ())
        elif self._type == dt.TEXT and self._may_be_json:
            for text in cells.filter(pc.starts_with(cells, "{")).to_pylist():
                try:
                    self._add_object(json.loads(text))
                except (ValueError, RecursionError):
                    self._may_be_json = False
                    return

    def _count(self, cells: pa.Array, datatype: DataType, path: Path) -> None:
        self._present[path] += len(cells) - cells.null_count
        parts = (
            cells.flatten() if datatype.kind is Kind.STRUCT else [cells.flatten()] if datatype.members else []
        )
        for part, (name, member) in zip(parts, datatype.members, strict=True):
            self._count(part, member, (*path, name))

    def _add_object(self, found: dict[str, Any]) -> None:
        self._objects += 1
        self._keys.update(found if len(self._keys) <= limits.TYPE_MEMBERS else ())
        self._values = functools.reduce(dt.holding_both, map(type_of, found.values()), self._values)
        if len(self._values.members) > limits.TYPE_MEMBERS:
            self._values = dt.TEXT

    def are_all(self, texts: int) -> bool:
        """Whether that many texts were all objects, with keys that no struct could have."""
        is_no_struct = len(self._keys) > limits.TYPE_MEMBERS or any(map(_is_data, self._keys))
        return self._may_be_json and self._objects == texts and is_no_struct

    def drafted(self) -> DataType:
        if self._type == dt.TEXT:
            return dt.map_of(self._drafted(storable(self._values), None))
        return self._drafted(self._type, ())

    def _drafted(self, datatype: DataType, path: Path | None) -> DataType:
        """Without a path, nothing was counted."""
        if not datatype.is_nested:
            return dt.TEXT if datatype == dt.NULL else datatype
        if datatype.kind is Kind.STRUCT and (value := self._as_map(datatype, path)):
            return dt.map_of(self._drafted(storable(value), None))
        members = (
            (
                name,
                self._drafted(member, None if path is None or datatype.kind is Kind.MAP else (*path, name)),
            )
            for name, member in datatype.members
        )
        return DataType(datatype.kind, members=tuple(members))

    def _as_map(self, struct: DataType, path: Path | None) -> DataType | None:
        """The type of its values, if its keys are data, or if an object has at most half of them."""
        names = [name for name, _ in struct.members]
        types = {dt.INT54 if one == dt.INT64 else one for _, one in struct.members} - {dt.NULL}
        value = functools.reduce(dt.holding_both, sorted(types, key=str), dt.NULL)
        if any(map(_is_data, names)):
            return value
        if path is None:
            return None
        # A member that is always null was written all the same.
        counts = [count for name in names if (count := self._present[(*path, name)])]
        is_sparse = len(counts) > 1 and 2 * sum(counts) <= len(counts) * self._present[path]
        is_alike = value != dt.TEXT or types == {dt.TEXT}
        return value if is_sparse and (is_alike or len(counts) >= _MANY_KEYS) else None


def _is_data(key: str) -> bool:
    return not re.fullmatch(r"[^\W\d]\w*", key) or bool(re.search("[0-9]{3}", key)) or is_personal_text(key)
