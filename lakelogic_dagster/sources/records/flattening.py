"""`source.flatten_nested`: the members of an object become columns named `parent_member`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.datatypes import NULL, DataType, Kind
from lakelogic_dagster.names import squeezed_key
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records.raw_files import RawFile

Columns = tuple[tuple[str, DataType], ...]


@dataclass(frozen=True)
class Flattening:
    """Which objects are opened into columns."""

    everything: bool = False
    chosen: frozenset[str] = frozenset()
    # A field that is declared under an object's own name wants it whole.
    fields: frozenset[str] = frozenset()

    @classmethod
    def of(cls, read_options: ReadOptions) -> "Flattening":
        asked = read_options.source.flatten_nested
        if not asked:
            return cls()
        chosen = frozenset() if asked is True else frozenset(map(squeezed_key, asked))
        return cls(asked is True, chosen, frozenset(map(squeezed_key, read_options.fields)))

    def __bool__(self) -> bool:
        return self.everything or bool(self.chosen)

    def opens(self, name: str, *, is_member: bool = False) -> bool:
        if not self:
            return False
        key = squeezed_key(name)
        return key in self.chosen or ((self.everything or is_member) and key not in self.fields)

    def columns(self, columns: Iterable[tuple[str, DataType]], parent: str = "") -> Columns:
        flat: list[tuple[str, DataType]] = []
        for member, datatype in columns:
            name = parent + member
            if datatype.kind is Kind.STRUCT and self.opens(name, is_member=bool(parent)):
                flat += self.columns(datatype.members, f"{name}_")
            else:
                flat.append((name, datatype))
        return tuple(flat)

    def check(self, columns: Columns, file: RawFile) -> None:
        parents = self._parents(columns)
        for name, datatype in columns if self.chosen else ():
            if squeezed_key(name) in self.chosen and name not in parents and datatype != NULL:
                raise file.error(
                    f"source.flatten_nested names '{name}', which holds no objects here. "
                    "For JSON that is stored as text, use a json_extract step."
                )

    def without_opened(self, columns: Columns) -> Columns:
        """A null where other records have an object is no column of its own."""
        parents = self._parents(columns)
        return tuple(
            (name, datatype) for name, datatype in columns if datatype != NULL or name not in parents
        )

    def _parents(self, columns: Columns) -> set[str]:
        names = [name for name, _ in columns] if self else []
        return {name[: gap.start()] for name in names for gap in re.finditer("_", name)}

    def arrays(
        self, arrays: Iterable[tuple[str, pa.Array]], parent: str = ""
    ) -> Iterator[tuple[str, pa.Array]]:
        for member, array in arrays:
            name = parent + member
            is_object = pa.types.is_struct(array.type) and from_arrow(array.type).kind is Kind.STRUCT
            if is_object and self.opens(name, is_member=bool(parent)):
                members = zip((field.name for field in array.type), array.flatten(), strict=True)
                yield from self.arrays(members, f"{name}_")
            else:
                yield name, array

    def pairs(self, record: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, Any]]:
        for member, value in record.items():
            name = parent + member
            if isinstance(value, dict) and self.opens(name, is_member=bool(parent)):
                yield from self.pairs(value, f"{name}_")
            else:
                yield name, value
