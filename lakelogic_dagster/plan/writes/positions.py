"""The change position: the columns that say in which order a key's changes happened."""

from collections.abc import Collection, Sequence

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.plan.writes import keyed
from lakelogic_dagster.plan.writes.change_rows import STATUS, Status
from lakelogic_dagster.plan.writes.keyed import Rows
from lakelogic_dagster.sql import ops, sort_keys
from lakelogic_dagster.sql.builder import Builder, Names
from lakelogic_dagster.sql.expressions import Expr
from lakelogic_dagster.sql.relations import Relation


def kinds_of(table: Rows, name: str) -> Relation:
    """One row, on what a column of text spells in the rows that stay or come."""
    rows = Builder(table.scan, Names())
    rows.filter(ops.not_(keyed.holds("eq", table[STATUS], int(Status.DROPPED))))
    aggregates = sort_keys.position_kinds(rows, table[name])
    found = rows.group([], aggregates)
    return rows.select(found[one] for one in aggregates)


def order_of(rows: Builder, table: Rows, names: Sequence[str], times: Collection[str]) -> list[Expr]:
    """Sort keys. `times` names the columns that hold or spell times."""
    keys: list[Expr] = []
    for name in names:
        if table[name].type != TEXT:
            keys.append(rows.add(keyed.sortable(table[name])))
        elif name in times:
            keys += sort_keys.as_time(rows, table[name])
        else:
            keys.append(sort_keys.as_position(rows, table[name]))
    return keys
