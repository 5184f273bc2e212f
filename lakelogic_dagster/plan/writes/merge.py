"""A merge: each key has the latest of its rows in the change log."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import TEXT, TIMESTAMP, Schema
from lakelogic_dagster.plan.source_shape import RECORD
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import change_position, stored_rows
from lakelogic_dagster.plan.writes.fold import Fold, KeyedWrite
from lakelogic_dagster.plan.writes.stored_rows import StoredRows, holds
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr
from lakelogic_dagster.sql.types.coercion import cast

DELETE_REASON, MISSING_REASON = "cdc_delete_signal", "missing_from_snapshot"


def generated(contract: Contract) -> Schema:
    how = contract.materialization
    columns = {
        how.soft_delete_column: ops.lit(how.soft_delete_value).type,
        how.soft_delete_time_column: TIMESTAMP,
        how.soft_delete_reason_column: TEXT,
    }
    return {name: datatype for name, datatype in columns.items() if name}


def merge(fold: Fold) -> KeyedWrite:
    contract, table, key, rows = fold.contract, fold.table, fold.key, fold.touched
    how, is_stored = contract.materialization, fold.is_stored
    is_live: Expr = fold.is_live
    if fold.settings.has_overruling:
        # A changed contract has quarantined the key's row, which its earlier rows must not outlast.
        overruled = ops.when(ops.all_of(is_live, fold.is_quarantined, table[log.OVERRULES]), table[log.RANK])
        is_live = rows.add(
            ops.all_of(
                is_live, ops.not_(holds("lt", table[log.RANK], stored_rows.greatest_over(overruled, key)))
            )
        )
    presence = fold.presence(rows, is_live)
    is_accepted = rows.add(ops.all_of(ops.not_(is_stored), ops.not_(fold.is_quarantined)))
    competes = rows.add(ops.all_of(is_live, is_accepted))
    group = [*key, competes]
    when = change_position.order_of(rows, table, contract.change_position, fold.settings.times)
    order = (
        *stored_rows.ascending(*[presence.life] * fold.settings.has_sweeps, *when),
        *fold.arrival,
    )
    wins = rows.add(ops.all_of(competes, stored_rows.is_last(group, order)))
    deletes = rows.add(fold.is_delete) if contract.source.cdc_op_field else ops.FALSE
    left_at = ops.null(TIMESTAMP)
    has_left: Expr = ops.FALSE
    if fold.settings.has_sweeps:
        left = ops.when(presence.leaves, table[log.SWEEP_DATE])
        left_at = rows.add(stored_rows.greatest_over(left, [*key, is_live, presence.life]))
        has_left = ops.not_null(left_at)

    values: dict[str, Expr] = {name: table[name] for name in fold.schema}
    compared = stored_rows.content_columns(contract, fold.schema)
    erases = ops.any_of(
        ops.FALSE if how.soft_delete_column else deletes,
        ops.FALSE if how.on_missing == "soft_delete" else has_left,
    )
    is_marked: Expr = ops.FALSE
    if how.soft_delete_column:
        # A delete often carries only its key, so it takes what it lacks from the row that it ends.
        life = rows.add(stored_rows.count_so_far(ops.not_(deletes), group, order))
        for name in compared if contract.source.cdc_op_field else ():
            known = stored_rows.pick("last", values[name], [*group, life], order, present=True)
            values[name] = rows.add(ops.when(deletes, known, values[name]))
        moment = ops.when(deletes, _deleted_at(fold), left_at)
        reason = ops.when(deletes, DELETE_REASON, MISSING_REASON)
        flag = stored_rows.spelled(how.soft_delete_column, fold.schema)
        for name, (deleted, alive) in marks(contract, table, moment, reason).items():
            values[name] = rows.add(
                ops.when(ops.any_of(deletes, has_left), deleted, ops.coalesce(table[name], alive))
            )
            is_marked = holds("eq", values[name], deleted) if name == flag else is_marked
        compared.append(flag)

    exists = rows.add(stored_rows.any_over(is_stored, key))
    first = stored_rows.ascending(RECORD)
    is_same = stored_rows.same(
        (values[name], stored_rows.pick("first", table[name], key, first)) for name in compared
    )
    is_idle = rows.add(ops.when(erases, ops.not_(exists), ops.all_of(exists, is_same)))
    applies = rows.add(ops.all_of(wins, ops.not_(is_idle)))
    is_orphan = rows.add(
        ops.all_of(is_stored, ops.not_(stored_rows.any_over(competes, key)), fold.is_unexplained(is_accepted))
    )
    stays = ops.all_of(is_stored, ops.not_(is_orphan), ops.not_(stored_rows.any_over(applies, key)))
    is_new, ends = ops.all_of(fold.is_new, is_accepted), ops.any_of(deletes, has_left)
    writes = ops.all_of(is_new, applies, ops.not_(ends))
    # Rows that the table had before its log began do not say when they came.
    is_adopted = ops.all_of(competes, holds("lt", table[log.RANK], 0))
    is_tied = stored_rows.any_over(is_adopted, [*key, *when])
    may_be_deleted = (
        ops.not_(stored_rows.any_over(is_adopted, key)) if contract.source.cdc_op_field else ops.FALSE
    )
    flags = {
        "new": is_new,
        "inserted": ops.all_of(writes, ops.not_(exists)),
        "updated": ops.all_of(writes, exists),
        "unchanged": ops.all_of(is_new, wins, is_idle),
        "superseded": ops.all_of(is_new, ops.not_(wins)),
        "deleted": ops.all_of(is_new, applies, ends),
        "taken_out": ops.any_of(is_orphan, ops.all_of(ops.not_(is_new), applies, ends)),
        "brought_back": ops.all_of(ops.not_(is_new), applies, ops.not_(ends)),
        "missing": ops.all_of(wins, presence.is_missing, ops.not_(ops.any_of(ends, is_marked))),
        "changes": ops.any_of(applies, is_orphan),
        "ambiguous": ops.all_of(wins, ops.test("gt", stored_rows.count_over(is_stored, key), 1)),
        "doubtful": (
            ops.all_of(is_new, applies, table[log.IS_UNTIED], ops.any_of(is_tied, may_be_deleted))
            if fold.settings.has_untied
            else ops.FALSE
        ),
    }
    keep = ops.any_of(stays, ops.all_of(applies, ops.not_(erases)))
    kept = (
        ops.when(is_stored, table[name], value) if value != table[name] else value
        for name, value in values.items()
    )
    return fold.write(rows, kept, keep, flags)


def _deleted_at(fold: Fold) -> Expr:
    times = (cast(fold.table[name], TIMESTAMP) for name in fold.settings.times[:1])
    return ops.coalesce(*times, fold.table[log.DATE])


def marks(contract: Contract, table: StoredRows, moment: Expr, reason: Expr) -> dict[str, tuple[Expr, Expr]]:
    """For each column of a soft delete, its value on a deleted row and on others."""
    how = contract.materialization
    flag = how.soft_delete_value
    values = {
        how.soft_delete_column: (ops.lit(flag), ops.lit(not flag) if isinstance(flag, bool) else None),
        how.soft_delete_time_column: (moment, None),
        how.soft_delete_reason_column: (reason, None),
    }
    return {
        stored_rows.spelled(name, table.columns): (
            cast(deleted, table[name].type),
            cast(alive, table[name].type) if alive else ops.null(table[name].type),
        )
        for name, (deleted, alive) in values.items()
        if name
    }
