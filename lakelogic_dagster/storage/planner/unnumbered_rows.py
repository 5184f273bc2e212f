"""Replacing deliveries whose rows were stored without a delivery number."""

from dataclasses import replace

from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.load_modes import LoadMode
from lakelogic_dagster.storage.planner.load_plan import REFRESH, LoadPlan
from lakelogic_dagster.storage.tables.table import Table


def check_ties(plan: LoadPlan, table: Table) -> None:
    """Such rows can go all together, or by the files that the table's log shows to be theirs."""
    request, untied = plan.request, [one for one in plan.drop if one.is_untied]
    if plan.replaces_all or not untied:
        return
    others = plan.ledger.of_partition(request.partition if request.contract.has_slices else None)
    if all(one in untied for one in others if one.is_untied):
        plan.drops_untied = True
    elif request.contract.is_keyed and {one.digest for one in untied} <= {
        one.entry.digest for one in plan.read
    }:
        # The same rows come again, on top of those that the table had.
        plan.read = [replace(one, entry=one.entry._replace(is_untied=True)) for one in plan.read]
    elif request.mode is LoadMode.PER_DELIVERY and (files := _files_of_dropped(plan, table)) is not None:
        plan.drop_files = files
    elif request.mode is not LoadMode.REBUILD or not plan.gates:
        plan.gates.append(
            f"{some_of(sorted({one.name for one in untied}))} cannot be replaced: it was loaded before the "
            f"table kept delivery numbers, so nothing says which rows are its own. {REFRESH} with every file "
            "in place, or put the file back as it was."
        )


def _files_of_dropped(plan: LoadPlan, table: Table) -> set[str] | None:
    """None unless every row without a number is still in a file that the commit of its load added."""
    untied = [one for one in plan.ledger.in_force if one.is_untied]
    leaving = [one for one in untied if one in plan.drop]
    commits, names = {one.commit for one in leaving}, {one.name for one in leaving}
    if any(one.commit in commits or one.name in names for one in untied if one not in leaving):
        return None
    added_by, loads = table.commits_of_files(), {one.commit for one in untied}
    unnumbered = [one.name for one in table.data_files if one.has_unnumbered]
    if not unnumbered or any(added_by.get(name) not in loads for name in unnumbered):
        return None
    return {name for name in unnumbered if added_by[name] in commits}
