"""Splitting rows by the values of the partition columns."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.plan.writes.stored_rows import StoredRows, same
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.expressions import Literal
from lakelogic_dagster.sql.ir.relations import Relation, Scan
from lakelogic_dagster.sql.types.to_text import to_text


class Partitioning:
    """The queries that split rows by their partition columns."""

    def __init__(self, schema: Schema, by: Sequence[str]) -> None:
        table, self._names = StoredRows(schema), ColumnFactory()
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
