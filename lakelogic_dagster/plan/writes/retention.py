"""The rows that a change log still needs of deliveries that can no longer be taken out."""

from collections.abc import Collection

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, RECORD
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import change_position, deduplication, stored_rows
from lakelogic_dagster.plan.writes.fold import Fold, FoldSettings
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import Builder, ColumnFactory
from lakelogic_dagster.sql.ir.relations import Relation


def rows_to_keep(
    contract: Contract, schema: Schema, settings: FoldSettings, expired: Collection[int]
) -> Relation:
    """A row goes if it is expired, and so is one that beats it. No later change can then bring it back."""
    table = stored_rows.StoredRows({**schema, **log.LOGGED, **log.PLACED})
    if settings.has_claims:
        # The losers are those among the expired claims alone.
        joined, is_lost = deduplication.with_losses(table, deduplication.LOSERS)
        rows = Builder(joined, ColumnFactory())
        rows.filter(ops.not_(is_lost))
    else:
        fold = Fold(contract, schema, settings)
        table, rows = fold.table, Builder(fold.table.scan, fold.names)
        competes = ops.all_of(
            ops.is_in(table[DELIVERY_COLUMN], sorted(expired)), ops.is_null(table[log.KIND])
        )
        # A soft delete takes its values from the row before it, so the last of each sort stays.
        group = [*fold.key, rows.add(ops.is_true(competes)), rows.add(fold.is_delete)]
        position = change_position.order_of(rows, table, contract.change_position, settings.times)
        is_latest = rows.add(stored_rows.is_last(group, (*stored_rows.ascending(*position), *fold.arrival)))
        # Where a key leaves and returns, which snapshots had it decides which position counts.
        is_needed = ops.lit(settings.has_sweeps and bool(position))
        rows.filter(ops.any_of(ops.not_(group[-2]), is_latest, is_needed))
    rows.reset(stored_rows.in_order(rows.relation, RECORD))
    return rows.select(table[name] for name in {**schema, **log.LOGGED})
