"""Questions about stored rows, each a relation of one count."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import INT64
from lakelogic_dagster.plan.writes import keyed
from lakelogic_dagster.plan.writes.keyed import FILE, Rows
from lakelogic_dagster.sql import ops
from lakelogic_dagster.sql.builder import Builder, Names
from lakelogic_dagster.sql.expressions import Aggregate
from lakelogic_dagster.sql.relations import Relation


def surplus_rows(table: Rows, key: Sequence[str], only_where: str | None) -> Relation:
    """How many rows repeat the key of another. Those with a missing key do not."""
    rows, columns = Builder(table.scan, Names()), [table[name] for name in key]
    rows.filter(
        ops.all_of(*map(ops.not_null, columns), ops.is_true(table[only_where]) if only_where else ops.TRUE)
    )
    alike = rows.group(map(keyed.sortable, columns), [ops.COUNT_ROWS])[ops.COUNT_ROWS]
    surplus = Aggregate(INT64, "sum", (ops.integer("subtract", alike, 1),))
    return rows.select([ops.coalesce(rows.group([], [surplus])[surplus], 0)])


def rows_lost(table: Rows, compared: Sequence[str]) -> Relation:
    """How many kinds of row the files with an index have more of than those without."""
    rows = Builder(table.scan, Names())
    old, new = ops.count_if(ops.not_null(FILE)), ops.count_if(ops.is_null(FILE))
    counts = rows.group([keyed.as_text(table[name] for name in compared)], [old, new])
    lost = ops.count_if(ops.test("gt", counts[old], counts[new]))
    return rows.select([rows.group([], [lost])[lost]])
