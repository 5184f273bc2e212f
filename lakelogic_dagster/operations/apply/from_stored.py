"""Loading a delivery again whose input is gone, from its good rows and its quarantined records."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.locations import Location
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.contract_summary import ContractSummary
from lakelogic_dagster.plan.load_modes import LoadMode
from lakelogic_dagster.plan.quarantine_columns import (
    ACTIVE,
    INPUT_COLUMN,
    ROW_COLUMN,
    STATE_COLUMN,
)
from lakelogic_dagster.sources.decisions import Decisions
from lakelogic_dagster.sources.stored.quarantined import (
    QuarantinedDelivery,
    QuarantinedInput,
    QuarantinedRecord,
)
from lakelogic_dagster.sources.stored.stored_rows import StoredDelivery, StoredRowsInput
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.ledger import change_log
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.planner.files import Version
from lakelogic_dagster.storage.planner.load_plan import LoadPlan, LoadRequest
from lakelogic_dagster.storage.planner.read_again import facts_of
from lakelogic_dagster.storage.quarantine import edits
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.stored_decisions import corrections_of
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers


def summary_of(ledger: Ledger, fingerprint: str | None) -> ContractSummary | None:
    stored = (ledger.facts.contracts or {}).get(fingerprint or "")
    return ContractSummary(**stored) if stored else None


def obstacle(committer: Committer, request: LoadRequest, version: Version, others: int) -> str | None:
    """Why its stored rows cannot stand in for it. `others` counts the other deliveries."""
    ledger, contract = committer.scope.ledger, request.contract
    if not any(one.records for one in version):
        return None
    if request.mode is LoadMode.REBUILD:
        return "the contract compares or combines the records"
    if any(one.is_untied for one in version) or (contract.strategy == "overwrite" and others):
        return "nothing says which of the stored rows are its own"
    if any(one.is_pruned for one in version):
        return "the change log no longer has all of its rows"
    for fingerprint in {one.fingerprint for one in ledger.with_replays(version)}:
        if (summary := summary_of(ledger, fingerprint)) is None:
            return "nothing records what the contract that loaded it did"
        if why := next(summary.obstacles(contract), None):
            return why
    return None


class StoredDeliveries:
    """Adds deliveries to a plan from their stored rows."""

    def __init__(self, committer: Committer, plan: LoadPlan, versions: Sequence[Version]) -> None:
        self._committer, self._plan, self._ledger = committer, plan, committer.scope.stored
        self._roots = {
            one.number: self._ledger.root_of(one).version
            for one in self._ledger.with_replays(itertools.chain(*versions))
        }

    @functools.cached_property
    def _entries(self) -> Mapping[int, list[QuarantineEntry]]:
        """By version: those that nobody has settled."""
        found: dict[int, list[QuarantineEntry]] = {}
        if quarantine := self._committer.quarantine:
            numbers = DeliveryNumbers(self._roots)

            def is_wanted(rows: pa.Table) -> pa.Array:
                return pc.and_(numbers.marks(rows), edits.is_open(rows))

            files = list(filter(numbers.may_be_in, quarantine.table.data_files))
            for entry in quarantine.as_landed(self._ledger).entries(is_wanted, files):
                found.setdefault(self._roots[entry.delivery or 0], []).append(entry)
        return found

    @functools.cached_property
    def _taken(self) -> Mapping[str, set[int]]:
        """By input, the numbers of its settled entries, whose ids must not be given again."""
        found, quarantine = defaultdict[str, set[int]](set), self._committer.quarantine
        for rows in quarantine.read((INPUT_COLUMN, ROW_COLUMN, STATE_COLUMN)) if quarantine else ():
            for row in rows.filter(pc.invert(edits.has_state(rows, ACTIVE))).to_pylist():
                found[row[INPUT_COLUMN]].add(row[ROW_COLUMN] or 0)
        return found

    def add(self, version: Version) -> None:
        plan, last = self._plan, version[-1]
        entries = sorted(self._entries.get(last.version, ()), key=lambda one: (one.input, one.row or 0))
        summary = summary_of(self._ledger, last.fingerprint) or ContractSummary({}, {}, {}, (), "", (), 0)
        rows = self._good_rows(
            version, summary, {one.row for one in entries if one.row} | self._taken[last.id]
        )
        facts = facts_of(version, plan.request) | {
            "records": last.records,
            "relative_name": last.relative_name,
        }
        root = plan.add_again(version, StoredDelivery(rows, copy_of=last.copy_of, known_id=last.id), **facts)
        for delivery in self._records(entries, last.copy_of):
            plan.add(delivery, is_new=True, parent=root.number)

    def _good_rows(self, version: Version, summary: ContractSummary, reserved: set[int]) -> StoredRowsInput:
        table, last = self._committer.scope.table, version[-1]
        numbers = [number for number, root in self._roots.items() if root == last.version]
        wanted, is_numbered = DeliveryNumbers(numbers), self._plan.request.contract.strategy != "overwrite"
        files: list[tuple[Location, Mapping[str, object]]]
        if self._ledger.log_files:
            logged = (one for one in self._ledger.log_files.values() if one.kind == "rows")
            files = [
                (change_log.rows_of(table.target, one).place, {})
                for one in logged
                if wanted.any_within(one.first, one.last)
            ]
        else:
            own = (one for one in self._committer.scope.files if wanted.may_be_in(one) or not is_numbered)
            files = [(table.file(one.name), one.partition) for one in own]
        stored = table.schema or {}
        names = {
            found: source for name, source in summary.columns.items() for found in matches(name, stored)[:1]
        }
        labels = {
            names[name]: {"pii": "true"}
            for name, found in table.labels.items()
            if name in names and "pii" in found
        }
        labels |= {
            summary.columns[name]: {"pii": "true", "masking": how}
            for name, how in summary.masking.items()
            if name in summary.columns
        }
        schema = {name: stored[name] for name in names}
        return StoredRowsInput(
            last.name, last.content, files, numbers if is_numbered else None, schema, names, reserved, labels
        )

    def _records(
        self, entries: Sequence[QuarantineEntry], copy_of: str | None
    ) -> Iterator[QuarantinedDelivery]:
        made = corrections_of(entries, {}, self._plan.request.read_options)

        def of_input(one: QuarantineEntry) -> object:
            return one.input, replace(one.reading, respelled=(), is_malformed=False)

        for _, members in itertools.groupby(entries, of_input):
            group = list(members)
            records = [
                QuarantinedRecord(
                    one.row or 0, one.cells, one.reading.respelled, one.fault, one.raw if one.fault else None
                )
                for one in group
            ]
            first = group[0]
            source = QuarantinedInput(first.source or "", first.input, first.reading, records)
            decided = {one.row or 0: made[one.id] for one in group}
            yield QuarantinedDelivery(source, decisions=Decisions(by_number=decided), copy_of=copy_of)
