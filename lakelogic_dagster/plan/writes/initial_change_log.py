"""A table's rows as the start of its change log, where it has none, or one that was kept for another key."""

from collections.abc import Sequence

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import INT64, Schema
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, RECORD
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import scd2, stored_rows
from lakelogic_dagster.plan.writes.incremental import Deduplication
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.ir.relations import Relation

# Their record numbers are not known, and must not be taken for those of a quarantined row.
_FIRST_ROW = 1 << 40


def rows(contract: Contract, schema: Schema, *, keeps_numbers: bool) -> tuple[Schema, Relation]:
    """The columns to read, and the rows with those of the log."""
    if contract.strategy == "scd2":
        return schema, scd2.adopted(contract, schema)
    table = StoredRows(read := {**schema, DELIVERY_COLUMN: INT64})
    own = {
        DELIVERY_COLUMN: ops.coalesce(table[DELIVERY_COLUMN], log.ADOPTED)
        if keeps_numbers
        else ops.lit(log.ADOPTED),
        log.ROW: ops.integer("add", RECORD, _FIRST_ROW),
        log.PART: ops.lit(""),
    }
    logged = (own.get(name) or ops.null(datatype) for name, datatype in log.LOGGED.items())
    return read, Builder(table.scan, ColumnFactory()).select([*(table[name] for name in schema), *logged])


def claims(schema: Schema, step: int, how: Deduplication, content: Sequence[str]) -> tuple[Schema, Relation]:
    """Of those rows, for one deduplication. `content` has the columns that stand for a whole row."""
    table = StoredRows(schema)
    keys = {stored_rows.spelled(name, schema): table[name] for name in how.on or content}
    values: dict[str, Expr] = {
        **{name: table[name] for name in log.ORIGIN},
        log.STEP: ops.lit(step),
        log.KEY: log.claimed_key(keys, ""),
        **{log.sort_column(step, at): table[name] for at, name in enumerate(dict.fromkeys(how.sort_by))},
    }
    found = Builder(table.scan, ColumnFactory())
    found.filter(ops.all_of(*(ops.not_null(key) for key in keys.values() if how.on)))
    return {name: value.type for name, value in values.items()}, found.select(values.values())
