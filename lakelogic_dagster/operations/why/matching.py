"""Telling the rows in which a field has one value."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.datatypes import TEXT, DataType
from lakelogic_dagster.locations import Location
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.field_lineage import hashed, spellings
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.erasures import any_of, comparable, joined
from lakelogic_dagster.sql.types import grammar
from lakelogic_dagster.storage.tables.scanning import row_groups


@dataclass(frozen=True)
class Match:
    """A value, and the columns of one table or source in which to look for it."""

    value: str
    columns: Sequence[str]
    datatype: DataType
    # A person's name or address may be stored in any letter case, so no file can be ruled out.
    is_personal: bool

    @property
    def _forms(self) -> set[str]:
        own, secret = spellings([self.value]), os.environ.get(SECRET_VARIABLE)
        return own | (hashed(own, secret) if secret and self.is_personal else set())

    def in_rows(self, rows: pa.Table) -> pa.Array:
        is_number = self.datatype.is_number
        wanted = comparable(
            pa.array([self.value, *(self._forms - spellings([self.value]))], pa.large_string()),
            is_number=is_number,
        ).to_pylist()
        columns = (rows[found] for name in self.columns for found in matches(name, rows.column_names)[:1])
        return any_of(
            (is_one_of(comparable(joined([one]), is_number=is_number), wanted) for one in columns), len(rows)
        )

    def _may_be_between(self, ranges: Mapping[str, tuple[Any, Any]]) -> bool:
        values = self._forms if self.datatype == TEXT else {grammar.read_constant(self.value, self.datatype)}
        try:
            return not ranges or any(
                least <= one <= greatest for least, greatest in ranges.values() for one in values
            )
        except TypeError:
            # It has nulls, or stores the column in another type.
            return True

    def in_file(self, place: Location, constants: Mapping[str, object] = {}) -> Iterator[dict[str, Any]]:
        """Row groups are skipped by their statistics."""
        by = () if self.is_personal and self.datatype == TEXT else self.columns
        for rows in row_groups(place, constants, ranges_of=by, may_hold=self._may_be_between):
            yield from rows.filter(self.in_rows(rows)).to_pylist()
