"""Which selected entries can be replayed at all, and in which partition."""

import datetime
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import DATE, TIMESTAMP
from lakelogic_dagster.names import matches
from lakelogic_dagster.operations.quarantine import rereading, views
from lakelogic_dagster.operations.quarantine.corrections import Record
from lakelogic_dagster.operations.quarantine.sorting import Obstacle, Sorting
from lakelogic_dagster.operations.quarantine.trial import Candidate
from lakelogic_dagster.plan.rulebook import rulebook
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.quarantined import corrected_cells
from lakelogic_dagster.sql import grammar
from lakelogic_dagster.storage.ledger.loads import LoadLog
from lakelogic_dagster.storage.quarantine.entries import Entry

_UNPUBLISHED = Obstacle("Their partition has not been published yet. Run it, which applies corrections.")


def rereads(contract: Contract) -> bool:
    """Whether an ordinary run reads the inputs that it has published before."""
    return contract.source.load_mode == "full" and (contract.strategy != "append" or contract.is_partitioned)


def awaiting_run(contract: Contract, why: str) -> Obstacle:
    again = f"Run {'their partition' if contract.is_partitioned else 'the contract'} again"
    advice = f"{again}, which applies corrections."
    if not rereads(contract):
        advice = "Run a full refresh, which applies corrections, or deliver them again and discard these."
    return Obstacle(f"{why} {advice}")


def of_contract(contract: Contract) -> Obstacle | None:
    """What keeps all rows from being replayed apart from their batch."""
    if contract.external_logic:
        return awaiting_run(contract, "External logic needs their whole batch.")
    rules = rulebook(contract).dataset if contract.quality.fail_pipeline_on_dataset_error else ()
    if rereads(contract) and not contract.is_keyed and any(rule.severity == "error" for rule in rules):
        return awaiting_run(contract, "A dataset rule gates the table as a whole.")
    return None


def _of_entry(
    contract: Contract, entry: Entry, unstored: Mapping[str, Any], runs: set[str], ids: set[str]
) -> Obstacle | None:
    if entry.row is None or entry.is_of_query:
        return awaiting_run(contract, "A query made them of other rows.")
    if entry.reading_text is None:
        return awaiting_run(contract, "Nothing records how they were read.")
    if entry.run_id not in runs or (
        entry.input not in ids and not contract.source.is_snapshot and not contract.is_partitioned
    ):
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
    sorting: Sorting,
    unstored: Mapping[Record, Mapping[str, Any]],
    log: LoadLog,
    find: rereading.Find,
    guide: Guide,
) -> dict[Record, Candidate]:
    """Hold back the entries that cannot be replayed, and give the records of the others."""
    general, runs, ids = of_contract(contract), log.published_runs, log.consumed_ids
    masked: defaultdict[str, list[Entry]] = defaultdict(list)
    for entry in sorting.entries:
        given = unstored.get(entry.record, {})
        obstacle = _of_entry(contract, entry, given, runs, ids) or general
        if log.partition and not log.partition_marker and _dated(contract, entry, guide):
            obstacle = obstacle or _UNPUBLISHED
        if obstacle:
            sorting.hold(entry, obstacle)
        elif not entry.fault and any(
            name not in entry.correction for name in rereading.masked_columns(entry)
        ):
            masked[entry.input].append(entry)
    reread: dict[Record, Mapping[str, Any]] = {}
    for entries in masked.values():
        found = rereading.reread(entries, find, guide)
        for entry in entries:
            if isinstance(cells := found[entry.id], str):
                sorting.hold(entry, Obstacle(cells))
            else:
                reread[entry.record] = cells
    return {
        record: Candidate(entries[0], reread.get(record, {}), unstored.get(record, {}))
        for record, entries in sorting.live.items()
    }


def by_partition(contract: Contract, entries: Sequence[Entry], guide: Guide) -> dict[str | None, set[str]]:
    """The entries' ids. Where a date picks a row's partition, a corrected date moves the row."""
    groups: defaultdict[str | None, set[str]] = defaultdict(set)
    partitions = contract.partitioning
    for entry in entries:
        dated = _dated(contract, entry, guide) if contract.source.holds_all_partitions else None
        key = (dated or entry.partition) if contract.is_partitioned else None
        if partitions and not key:
            # Any partition finds that a row has no date.
            key = partitions.key(partitions.around(partitions.start))
        groups[key].add(entry.id)
    return dict(sorted(groups.items(), key=lambda pair: pair[0] or ""))


def _dated(contract: Contract, entry: Entry, guide: Guide) -> str | None:
    partitions, texts = contract.partitioning, views.texts_of(entry)
    if not partitions or not (found := matches(partitions.field or "", texts)) or not texts[found[0]]:
        return None
    (cells,) = corrected_cells(entry.reading, [{found[0]: texts[found[0]]}], guide)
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
