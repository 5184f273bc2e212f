"""Which selected entries can be replayed at all, and in which partition."""

import datetime
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import DATE, TIMESTAMP
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.load_modes import LoadMode, mode_of, reads_all_again
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.writes.incremental import deduplications
from lakelogic_dagster.runtime.replay import rereading
from lakelogic_dagster.runtime.replay.child_deliveries import Candidate, parent_of
from lakelogic_dagster.runtime.replay.corrections import Record
from lakelogic_dagster.runtime.replay.triage import Obstacle, ReplayTriage
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.stored.quarantined import corrected_cells
from lakelogic_dagster.sql.types import grammar
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry

_UNPUBLISHED = Obstacle("Their partition has not been published yet. Run it, which applies corrections.")


def rereads(contract: Contract) -> bool:
    """Whether an ordinary run reads the inputs that it has published before."""
    return reads_all_again(contract) or (
        mode_of(contract) is LoadMode.REBUILD and not contract.applies_files_in_order
    )


def awaiting_run(contract: Contract, why: str) -> Obstacle:
    again = f"Run {'their partition' if contract.is_partitioned else 'the contract'} again"
    advice = f"{again}, which applies corrections."
    if not rereads(contract):
        advice = "Run a full refresh, which applies corrections, or deliver them again and discard these."
    return Obstacle(f"{why} {advice}")


def doubt(contract: Contract, why: str) -> Obstacle:
    if rereads(contract):
        return awaiting_run(contract, why)
    return Obstacle(f"{why} Discard them, or force the replay to publish them all the same.")


def of_contract(contract: Contract) -> Obstacle | None:
    """What keeps all rows from being replayed apart from their batch."""
    if contract.external_logic:
        return awaiting_run(contract, "External logic needs their whole batch.")
    if mode_of(contract) is LoadMode.REBUILD:
        return awaiting_run(contract, "The contract compares or combines the rows of a batch.")
    rules = rule_set(contract).dataset if contract.quality.fail_pipeline_on_dataset_error else ()
    if rereads(contract) and not contract.is_keyed and any(rule.severity == "error" for rule in rules):
        return awaiting_run(contract, "A dataset rule gates the table as a whole.")
    return None


def _of_entry(
    contract: Contract, entry: QuarantineEntry, unstored: Mapping[str, Any], scope: TableScope
) -> Obstacle | None:
    if entry.row is None or entry.is_of_query:
        return awaiting_run(contract, "A query made them of other rows.")
    if entry.reading_text is None:
        return awaiting_run(contract, "Nothing records how they were read.")
    if parent_of(entry, scope.ledger, scope.partition) is None:
        if (
            scope.partition
            and scope.partition not in scope.ledger.partitions
            and entry.partition != scope.partition
        ):
            return _UNPUBLISHED
        return Obstacle("The run that read them did not publish. Run it again, which applies corrections.")
    if unstored and rereads(contract):
        return Obstacle(
            "A correction of a masked value is not stored, so the next run would undo it. Correct the "
            "source, or set quarantine.keep_unmasked and run again.",
            waits=False,
        )
    withheld = [name for name, value in entry.correction.items() if isinstance(value, dict)]
    if lost := [name for name in withheld if name not in unstored]:
        return Obstacle(
            f"Their earlier correction of the masked '{lost[0]}' is not stored. Give it again.", waits=False
        )
    return None


def admit(
    contract: Contract,
    triage: ReplayTriage,
    unstored: Mapping[Record, Mapping[str, Any]],
    scope: TableScope,
    find: rereading.Find,
    read_options: ReadOptions,
    *,
    force: bool,
) -> dict[Record, Candidate]:
    """Hold back the entries that cannot be replayed, and give the records of the others."""
    general = of_contract(contract)
    # Without a change log, nothing says whether a row that never competed, or has changed, is a duplicate.
    may_repeat = deduplications(contract) and not (scope.has_change_log or force)
    masked: defaultdict[str, list[QuarantineEntry]] = defaultdict(list)
    for entry in triage.entries:
        given = unstored.get(entry.record, {})
        obstacle = _of_entry(contract, entry, given, scope) or general
        if may_repeat and (entry.correction or "schema" in entry.categories):
            obstacle = obstacle or doubt(
                contract, "They may repeat a row of the table, which is deduplicated."
            )
        if obstacle:
            triage.hold(entry, obstacle)
        elif not entry.fault and any(
            name not in entry.correction for name in rereading.masked_columns(entry)
        ):
            masked[entry.input].append(entry)
    reread: dict[Record, Mapping[str, Any]] = {}
    for entries in masked.values():
        found = rereading.reread(entries, find, read_options)
        for entry in entries:
            if isinstance(cells := found[entry.id], str):
                triage.hold(entry, Obstacle(cells))
            else:
                reread[entry.record] = cells
    return {
        record: Candidate(entries[0], reread.get(record, {}), unstored.get(record, {}))
        for record, entries in triage.live.items()
    }


def by_partition(
    contract: Contract, entries: Sequence[QuarantineEntry], read_options: ReadOptions
) -> dict[str | None, list[QuarantineEntry]]:
    """Where a date picks a row's partition, a corrected date moves the row."""
    groups: defaultdict[str | None, list[QuarantineEntry]] = defaultdict(list)
    partitions = contract.partitioning
    for entry in entries:
        dated = _dated(contract, entry, read_options) if contract.source.holds_all_partitions else None
        key = (dated or entry.partition) if contract.is_partitioned else None
        if partitions and not key:
            # Any partition finds that a row has no date.
            key = partitions.key(partitions.around(partitions.start))
        groups[key].append(entry)
    return dict(sorted(groups.items(), key=lambda pair: pair[0] or ""))


def _dated(contract: Contract, entry: QuarantineEntry, read_options: ReadOptions) -> str | None:
    partitions, texts = contract.partitioning, entry.texts
    if not partitions or not (found := matches(partitions.field or "", texts)) or not texts[found[0]]:
        return None
    (cells,) = corrected_cells(entry.reading, [{found[0]: texts[found[0]]}], read_options)
    text = cells[found[0]].value or ""
    day, instant = (grammar.read_constant(text, datatype) for datatype in (DATE, TIMESTAMP))
    is_instant = any(one.datatype == TIMESTAMP and matches(one.name, found) for one in contract.fields)
    if isinstance(day, datetime.date) and ":" not in text and not is_instant:
        moment = datetime.datetime.combine(day, datetime.time(), ZoneInfo(partitions.timezone))
    elif isinstance(instant, datetime.datetime):
        moment = instant.replace(tzinfo=datetime.UTC)
    else:
        return None
    # A moment at the edge of the calendar has no period around it.
    is_known = 1 < moment.year < datetime.MAXYEAR and partitions.has(window := partitions.around(moment))
    return partitions.key(window) if is_known else None
