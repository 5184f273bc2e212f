"""Questions about stored rows, each a relation of a few rows."""

from collections.abc import Sequence

from lakelogic_dagster.datatypes import DATE, INT64, TIMESTAMP
from lakelogic_dagster.plan.time_slice import instant_or_day
from lakelogic_dagster.plan.writes import keyed
from lakelogic_dagster.plan.writes.keyed import FILE, Rows
from lakelogic_dagster.sql import ops
from lakelogic_dagster.sql.builder import Builder, Names
from lakelogic_dagster.sql.expressions import Aggregate
from lakelogic_dagster.sql.fitting import fit
from lakelogic_dagster.sql.printing import to_text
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


def dates_of_changes(table: Rows, field: str, *, is_day: bool) -> Relation:
    """Of the rows that the files with an index and those without do not share: each day, and the first and
    last instant of each hour, in which a partition may begin."""
    rows = Builder(table.scan, Names())
    instant, day = instant_or_day(fit(table[field], DATE) if is_day else table[field])
    at, on = rows.add(instant or ops.null(TIMESTAMP)), rows.add(day or ops.null(DATE))
    old, new = ops.count_if(ops.not_null(FILE)), ops.count_if(ops.is_null(FILE))
    alike = rows.group([keyed.as_text(table.columns.values()), at, on], [old, new])
    rows.filter(ops.test("ne", alike[old], alike[new]))
    first, last = (Aggregate(TIMESTAMP, name, (alike[at],)) for name in ("min", "max"))
    hours = rows.group([alike[on], ops.extract(to_text(alike[at]), "^.{13}", 0)], [first, last])
    return rows.select([hours[alike[on]], hours[first], hours[last]])
