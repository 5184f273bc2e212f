"""Which snapshots cannot say what keys they lack."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.relations import Relation


def unsure_deliveries(contract: Contract, keys: Schema) -> Relation:
    """Over the keys of quarantined rows: the deliveries that have one which could not be read."""
    table = StoredRows(keys)
    rows = Builder(table.scan, ColumnFactory())
    rows.filter(
        ops.any_of(*(ops.is_null(table[name]) for name in contract.business_key if matches(name, keys)))
    )
    return rows.select(rows.group([table[DELIVERY_COLUMN]], []).values())
