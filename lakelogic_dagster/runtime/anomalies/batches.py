"""What a load, or a run that only validates, hands to the anomaly rules."""

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.load_modes import LoadMode, mode_of, reads_all_again
from lakelogic_dagster.runtime.anomalies.checking import (
    AnomalyCheck,
    has_anomaly_rules,
    without_anomaly_rules,
)
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.ledger.ledger import Ledger, LedgerEntry
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.tables.table import Target


def checked_load(plan: LoadPlan, after: Ledger, report: Report) -> tuple[Report, Ledger]:
    """`after` is the ledger that the load would leave. It comes back with what later checks need."""
    request = plan.request
    reads_all = reads_all_again(request.contract) or request.mode is LoadMode.REBUILD
    # Nothing tells the new rows of a table or a database from those that it reads once more.
    repeats = request.operation is not None or (
        not (reads_all or request.partition) and bool(plan.superseded or (request.full_refresh and plan.drop))
    )
    earlier = {(one.partition, one.id): one for one in plan.ledger.in_force}

    def marked(entry: LedgerEntry) -> LedgerEntry:
        if known := earlier.get((entry.partition, entry.id)):
            return entry._replace(figures=known.figures, repeats_rows=known.repeats_rows)
        return entry._replace(
            repeats_rows=repeats and (entry.kind == "rows" or request.operation is not None)
        )

    numbers = (one.entry.number for one in plan.read if one.entry.parent is None)
    read = [marked(after.entries[number]) for number in numbers]
    after = after.with_entries(read) if read else after
    if request.operation or not has_anomaly_rules(request.contract):
        return without_anomaly_rules(report), after
    if not read:
        if (
            plan.read
            or not (request.partition and report.dataset_rules)
            or after.of_partition(request.partition)
        ):
            return without_anomaly_rules(report), after
        # A partition for which nothing arrived has no delivery, and is compared as one of no rows.
        nothing = LedgerEntry(
            plan.first_number,
            "",
            "",
            "",
            request.run_id,
            0,
            partition=request.partition,
            good=0,
            quarantined=0,
        )
        check = AnomalyCheck(
            request.contract, after, [nothing], after.with_entries([nothing]), reads_all=True
        )
        return check.judged(report)[0], after
    return AnomalyCheck(request.contract, plan.ledger, read, after, reads_all=reads_all).judged(report)


def checked_batch(contract: Contract, batch: Batch, report: Report, table: Target | None) -> Report:
    """For a run that reads all that it is given, and loads nothing."""
    if not (table and batch.deliveries and has_anomaly_rules(contract)):
        return without_anomaly_rules(report)
    before, counts = manifests.read(table.open()), report.counts
    known = {one.id: one for one in before.of_partition(report.partition)}
    reads_all = reads_all_again(contract) or mode_of(contract) is LoadMode.REBUILD
    read = []
    for number, (delivery, records) in enumerate(zip(batch.deliveries, batch.records, strict=True), 1):
        source = delivery.input
        # A table or a database that is loaded in parts is read here in full.
        is_part = not (reads_all or report.partition) and any(
            one.kind == "rows" for one in before.versions_of(source.name)
        )
        entry = LedgerEntry(
            before.facts.last_number + number,
            delivery.id,
            source.name,
            source.content.digest,
            report.run_id,
            date=0,
            kind="file" if source.is_stored and not source.is_snapshot else "rows",
            relative_name=before.relative(source.name),
            records=records,
            partition=report.partition,
            repeats_rows=is_part and source.is_snapshot,
        )
        if len(batch.deliveries) == 1:
            entry = entry._replace(good=counts.good, quarantined=counts.quarantined)
        read.append(known.get(delivery.id, entry))
    check = AnomalyCheck(contract, before, read, before.with_entries(read), reads_all=reads_all)
    return check.judged(report)[0]
