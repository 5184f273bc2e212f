"""Questions about stored rows, each a relation of a few rows."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import DATE, INT64, TIMESTAMP
from lakelogic_dagster.plan.flow.time_partition import instant_or_day
from lakelogic_dagster.plan.writes import stored_rows
from lakelogic_dagster.plan.writes.stored_rows import FILE, StoredRows
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.expressions import Aggregate
from lakelogic_dagster.sql.ir.relations import Relation
from lakelogic_dagster.sql.types.field_casts import fit
from lakelogic_dagster.sql.types.to_text import to_text


def surplus_rows(table: StoredRows, key: Sequence[str], only_where: str | None) -> Relation:
    """How many rows repeat the key of another. Those with a missing key do not."""
    rows, columns = Builder(table.scan, ColumnFactory()), [table[name] for name in key]
    rows.filter(
        ops.all_of(*map(ops.not_null, columns), ops.is_true(table[only_where]) if only_where else ops.TRUE)
    )
    alike = rows.group(map(stored_rows.sortable, columns), [ops.COUNT_ROWS])[ops.COUNT_ROWS]
    surplus = Aggregate(INT64, "sum", (ops.integer("subtract", alike, 1),))
    return rows.select([ops.coalesce(rows.group([], [surplus])[surplus], 0)])


def rows_lost(table: StoredRows, compared: Sequence[str]) -> Relation:
    """How many kinds of row the files with an index have more of than those without."""
    rows = Builder(table.scan, ColumnFactory())
    old, new = ops.count_if(ops.not_null(FILE)), ops.count_if(ops.is_null(FILE))
    counts = rows.group([stored_rows.as_text(table[name] for name in compared)], [old, new])
    lost = ops.count_if(ops.test("gt", counts[old], counts[new]))
    return rows.select([rows.group([], [lost])[lost]])


def dates_of_changes(table: StoredRows, field: str, *, is_day: bool) -> Relation:
    """Of the rows that the files with an index and those without do not share: each day, and the first and
    last instant of each hour, in which a partition may begin."""
    rows = Builder(table.scan, ColumnFactory())
    instant, day = instant_or_day(fit(table[field], DATE) if is_day else table[field])
    at, on = rows.add(instant or ops.null(TIMESTAMP)), rows.add(day or ops.null(DATE))
    old, new = ops.count_if(ops.not_null(FILE)), ops.count_if(ops.is_null(FILE))
    alike = rows.group([stored_rows.as_text(table.columns.values()), at, on], [old, new])
    rows.filter(ops.test("ne", alike[old], alike[new]))
    first, last = (Aggregate(TIMESTAMP, name, (alike[at],)) for name in ("min", "max"))
    hours = rows.group([alike[on], ops.extract(to_text(alike[at]), "^.{13}", 0)], [first, last])
    return rows.select([hours[alike[on]], hours[first], hours[last]])
