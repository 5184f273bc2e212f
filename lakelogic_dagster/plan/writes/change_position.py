"""The change position: the columns that say in which order a key's changes happened."""

from collections.abc import Collection, Sequence

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.plan.writes import stored_rows
from lakelogic_dagster.plan.writes.change_log_columns import STATUS, DeliveryStatus
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.types import sort_keys


def kinds_of(table: StoredRows, name: str) -> Relation:
    """One row, on what a column of text spells in the rows that stay or come."""
    rows = Builder(table.scan, ColumnFactory())
    rows.filter(ops.not_(stored_rows.holds("eq", table[STATUS], int(DeliveryStatus.DROPPED))))
    aggregates = sort_keys.position_kinds(rows, table[name])
    found = rows.group([], aggregates)
    return rows.select(found[one] for one in aggregates)


def order_of(rows: Builder, table: StoredRows, names: Sequence[str], times: Collection[str]) -> list[Expr]:
    """Sort keys. `times` names the columns that hold or spell times."""
    keys: list[Expr] = []
    for name in names:
        if table[name].type != TEXT:
            keys.append(rows.add(stored_rows.sortable(table[name])))
        elif name in times:
            keys += sort_keys.as_time(rows, table[name])
        else:
            keys.append(sort_keys.as_position(rows, table[name]))
    return keys
