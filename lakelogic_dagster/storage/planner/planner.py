"""The one function that decides a load."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import some_of
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.planner import effective_dates, files, snapshots
from lakelogic_dagster.storage.planner.found_inputs import FoundInputs
from lakelogic_dagster.storage.planner.load_plan import REFRESH, LoadPlan, LoadRequest
from lakelogic_dagster.storage.planner.unnumbered_rows import check_ties
from lakelogic_dagster.storage.tables.table import Table


def plan_load(ledger: Ledger, found: FoundInputs, request: LoadRequest, table: Table) -> LoadPlan:
    """`table` is only asked for the records that its ledger points at."""
    found = files.without_undone(ledger, found, request)
    if request.full_refresh:
        plan = _afresh(ledger, found, request, table)
    elif request.contract.strategy == "overwrite":
        plan = _overwrite(ledger, found, request)
    else:
        plan = _addition(ledger, found, request, table)
    _check_partition(plan, found)
    plan.problems += files.passed_over(ledger, found, request)
    return completed(plan, table)


def completed(plan: LoadPlan, table: Table) -> LoadPlan:
    """With all that follows from the deliveries that it reads and drops."""
    ledger = plan.ledger
    plan.drop = ledger.with_replays(plan.drop)
    plan.superseded, plan.repeated = map(ledger.with_replays, (plan.superseded, plan.repeated))
    check_ties(plan, table)
    if plan.request.contract.is_keyed:
        effective_dates.date_deliveries(plan)
    return plan


def _addition(ledger: Ledger, found: FoundInputs, request: LoadRequest, table: Table) -> LoadPlan:
    contract = request.contract
    if not (found and any(snapshots.is_whole_source(one, request) for one in found)):
        return files.plan_files(ledger, found, request)
    if len(found) > 1 and snapshots.has_watermark(contract, found[0]):
        raise SourceError(
            f"{contract.source.path}: it gave several frames, and a watermark follows one. Join them."
        )
    with reading(found[0], request.read_options):
        return snapshots.plan_source(LoadPlan(ledger, request), found, table)


def _afresh(ledger: Ledger, found: FoundInputs, request: LoadRequest, table: Table) -> LoadPlan:
    """As a first load would go, in place of all that there is."""
    old = ledger.of_partition(request.partition)
    nothing = replace(ledger, entries={})
    first = replace(request, has_rows=False)
    overwrites = request.contract.strategy == "overwrite"
    plan = _overwrite(nothing, found, first) if overwrites else _addition(nothing, found, first, table)
    read = [
        replace(one, is_new=False, names=tuple(old.name for old in ledger.versions_of(one.entry.name)))
        for one in plan.read
    ]
    plan = replace(plan, ledger=ledger, request=request, read=read, drop=old)
    # The partitions of a table that is merged across them share its files.
    plan.replaces_all = not request.partition or request.contract.has_slices
    plan.notes += _of_gone(ledger, found, request)
    return plan


def _overwrite(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> LoadPlan:
    """The table is whatever the last run read: all that there is, or under `incremental`, all that is new."""
    plan, contract = LoadPlan(ledger, request), request.contract
    inputs: Sequence[Input] = found
    upstream = found.upstream
    if contract.takes_inputs_once and not request.operation:
        inputs = list(filter(_is_news(ledger, found, request), found))
    files.download(inputs, request.read_options)
    for source in inputs:
        with reading(source, request.read_options):
            rows = upstream.all_rows() if upstream and not request.partition else source
            plan.add(Delivery(rows), basis=request.basis, upstream_state=upstream and upstream.state)
    plan.follows_table = bool(upstream and upstream.is_complete)
    if inputs or (request.partition and not contract.takes_inputs_once):
        plan.replace(ledger.of_partition(request.partition))
        plan.replaces_all = True
        plan.notes += _of_gone(ledger, found, request) if request.partition and request.has_rows else ()
    return plan


def _is_news(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> Callable[[Input], bool]:
    def is_news(source: Input) -> bool:
        seen = [one for one in ledger.history_of(source.name, request.partition) if not one.is_lost]
        if found.upstream:
            return not (seen and not seen[-1].is_untied and snapshots.is_unchanged(seen[-1], source, found))
        seen = (
            seen[-1:]
            if source.is_snapshot
            else files.standing(ledger, request.contract, source, request.partition)
        )
        return not files.is_among(source, seen, request.read_options)

    return is_news


def _of_gone(ledger: Ledger, found: FoundInputs, request: LoadRequest) -> list[str]:
    present = {one.number for source in found for one in ledger.versions_of(source.name)}
    roots = (one for one in ledger.of_partition(request.partition) if one.parent is None)
    gone = sorted({one.name for one in roots if one.number not in present})
    return [f"The rows of {some_of(gone)} are dropped: the source no longer has that."] if gone else []


def _check_partition(plan: LoadPlan, found: FoundInputs) -> None:
    """One input must not take the place of another, unless the table mirrors a folder of files."""
    request, contract = plan.request, plan.request.contract
    mirrors_files = not (contract.source.is_snapshot or not all(one.is_stored for one in found))
    if (
        not (request.partition and plan.replaces_all and request.has_rows)
        or request.full_refresh
        or mirrors_files
    ):
        return
    if others := sorted({one.name for one in plan.drop if one.records} - {one.name for one in found}):
        raise SourceError(
            f"{some_of(others)}: the partition {request.partition} was loaded from this, which is not "
            f"among the inputs now, so replacing it could lose rows. {REFRESH} to do so all the same."
        )
