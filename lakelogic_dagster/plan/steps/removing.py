"""Steps that take rows out. A row that is bound for quarantine as malformed or mistyped stays for it."""

from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.datatypes import INT64, TEXT
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.row_checks import as_test
from lakelogic_dagster.plan.flow.stages import Duplicates
from lakelogic_dagster.plan.source_shape import INPUT
from lakelogic_dagster.plan.writes.incremental import undeclared
from lakelogic_dagster.plan.writes.stored_rows import sortable
from lakelogic_dagster.sql.errors import SqlError, UnreadableConstant
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Aggregate, SortKey
from lakelogic_dagster.sql.types import sort_keys


def filter_rows(flow: Flow, step: steps.FilterStep, name: str) -> None:
    flow.claim(name)
    try:
        condition = flow.expression(step.sql)
    except UnreadableConstant as error:
        raise SqlError(
            f"{error} A filter sees each field in its type, and a row with '{error.text}' there is "
            "quarantined. To leave out lines at the end of a file, set source.options.skip_footer. For such "
            f"rows anywhere, list '{error.text}' in source.options.null_values, and filter by IS NOT NULL."
        ) from None
    # A delete lacks the values to filter by.
    kept = ops.coalesce(as_test(condition, flow), flow.is_delete)
    flow.remove(ops.not_(ops.any_of(kept, flow.is_unfit)))


def deduplicate(flow: Flow, step: steps.Deduplicate, name: str) -> None:
    """Without a key, whole rows are compared, and there a missing value equals another."""
    flow.claim(name)
    named = step.on or step.by
    names = named or [one for one in flow.columns if not one.startswith("_lakelogic_")]
    keys, sorts = ({flow.name_of(one): flow.column(one) for one in some} for some in (names, step.sort_by))
    untyped = [
        column
        for name in undeclared(step.sort_by, flow.contract)
        if (column := flow.column(name)).type == TEXT
    ]
    flow.require_order(untyped)
    competes = flow.rows.add(
        ops.all_of(ops.not_(flow.is_unfit), *(ops.not_null(key) for key in keys.values() if named))
    )
    flow.deduplications.append(Duplicates(len(flow.finished), keys, sorts, competes))
    if (load := flow.stamp.load) and load.keeps_duplicates:
        flow.remove(ops.FALSE, [competes])
        return
    delivery = [flow.carried[INPUT.name]] if flow.contract.applies_files_in_order and flow.carried else []
    partition = (*map(sortable, keys.values()), *delivery, competes)
    before = set(flow.rows.relation.columns)
    wanted = [
        SortKey(
            sort_keys.as_spelled(flow.rows, column, partition) if column in untyped else sortable(column),
            step.order == "desc",
        )
        for column in sorts.values()
    ]
    flow.own_windows.update(set(flow.rows.relation.columns) - before)
    # The later source row wins a tie. Rows that a query made have no order, so their values decide.
    last = [flow.carried[key] for key in flow.position] + (
        [] if flow.rows_are_records else list(flow.columns.values())
    )
    order = (*wanted, *(SortKey(sortable(column), descending=True) for column in last))
    rank = flow.window(Aggregate(INT64, "row_number"), partition, order)
    flow.remove(ops.all_of(competes, ops.test("gt", rank, 1)), [competes])


def keep_latest(flow: Flow, step: steps.DeduplicateByLatest, name: str) -> None:
    deduplicate(flow, steps.Deduplicate(on=step.key_columns, sort_by=(step.timestamp_column,)), name)
