"""Splitting rows by the values of the partition columns."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.plan.writes.keyed import Rows, same
from lakelogic_dagster.sql.builder import Builder, Names
from lakelogic_dagster.sql.expressions import Literal
from lakelogic_dagster.sql.printing import to_text
from lakelogic_dagster.sql.relations import Relation, Scan


class Partitioning:
    def __init__(self, schema: Schema, by: Sequence[str]) -> None:
        table, self._names = Rows(schema), Names()
        rows = Builder(table.scan, self._names)
        # The rows with their partition values as text. The other relations read its result.
        self.query = rows.select([*(to_text(table[name]) for name in by), *table.columns.values()])
        self._scan = Scan(table.scan.table, self.query.columns)
        self._by, self._columns = self.query.columns[: len(by)], self.query.columns[len(by) :]
        distinct = Builder(self._scan, self._names)
        self.values = distinct.select(distinct.group(self._by, []).values())

    def rows_of(self, values: Sequence[str | None]) -> Relation:
        rows = Builder(self._scan, self._names)
        rows.filter(same(zip(self._by, (Literal(TEXT, value) for value in values), strict=True)))
        return rows.select(self._columns)
