"""One load, from its plan to its commit. A run, a replay and a discard all go this way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

from lakelogic_dagster.plan.source_shape import LoadStamp, RunStamp
from lakelogic_dagster.runtime.anomalies.batches import checked_load
from lakelogic_dagster.runtime.evaluate.compiled_batch import CompiledBatch
from lakelogic_dagster.runtime.publish.checks import table_rules
from lakelogic_dagster.runtime.publish.quarantine_write import QuarantineChanges
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite
from lakelogic_dagster.runtime.publish.table_schema import TableSchema, earlier_columns
from lakelogic_dagster.runtime.publish.table_write import TableWrite
from lakelogic_dagster.runtime.report.gates import closed_gates
from lakelogic_dagster.runtime.report.report import Report, WriteCounts
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.commit.written_rows import OnDisk, UnpublishedFiles, WrittenRows
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.quarantine.edits import LoadEdit
from lakelogic_dagster.storage.quarantine.table import QuarantineWrite
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries


def for_load(stamp: RunStamp, scope: TableScope, plan: LoadPlan) -> RunStamp:
    has_snapshots = plan.request.contract.is_keyed and any(one.entry.snapshot for one in plan.read)
    load = LoadStamp(
        plan.first_number,
        scope.has_change_log,
        scope.has_claims,
        plan.is_replay and scope.has_claims,
        has_snapshots,
    )
    return replace(stamp, load=load, earlier_columns=earlier_columns(plan.request.contract, scope))


def for_table(compiled: CompiledBatch, columns: TableSchema) -> CompiledBatch:
    if columns.binding is None or not any(
        one.inferred or one.column.type.is_nested for one in compiled.batch.shape.columns
    ):
        return compiled
    return compiled.for_table(
        columns.evolve(compiled.plan.good_schema, compiled.plan.labels).schema, columns.binding
    )


class Load:
    """One load, ready to commit.

    Making one works out the write and decides the gates. Nothing is written until `commit`.
    """

    def __init__(
        self,
        committer: Committer,
        plan: LoadPlan,
        staged: StagedWrite,
        report: Report,
        queries: FileQueries,
        links: Mapping[str, Sequence[Input]],
        stamp: RunStamp,
    ) -> None:
        self._committer, self._plan, self._staged, self._queries = committer, plan, staged, queries
        scope, contract = committer.scope, plan.request.contract
        is_asked = plan.request.operation is not None
        gates = list(self._emptiness_gates(report))
        if not (
            report.counts.source or plan.follows_table or scope.partition or scope.is_refresh or is_asked
        ):
            plan.keep_all()
            if not plan.is_replay:
                self._staged = staged = replace(staged, accepted=replace(staged.accepted, paths=()))
        self.write = write = TableWrite(scope, plan, staged, queries, has_rows=bool(report.counts.source))
        report, write.ledger = checked_load(plan, write.ledger, report)
        if not write.forbidden:
            report = self._with_outcomes(report)
            is_history = not contract.is_keyed and any(one.entry.snapshot for one in plan.read)
            with writing(scope.table.path, queries.engine.errors):
                if not is_history:
                    report = table_rules.with_unique_rules(contract, report, write, staged.labels, queries)
                if report.counts.good:
                    report = table_rules.with_rules_on_generated(
                        contract, report, write, staged.labels, links, stamp, queries
                    )
        gates += [
            *closed_gates(contract, report, write.forbidden, follows_table=plan.follows_table),
            *write.result.obstacles,
        ]
        self.report = replace(report, gates=tuple(gates), notes=(*report.notes, *plan.notes))
        # What the table's ledger is afterwards, once that is known.
        self.ledger: Ledger = plan.ledger

    def _emptiness_gates(self, report: Report) -> Iterator[str]:
        """What keeps a batch from taking the place of stored rows, beyond the gate of a plain overwrite."""
        counts, scope, plan = report.counts, self._committer.scope, self._plan
        contract = plan.request.contract
        if not scope.files or plan.follows_table:
            return
        if scope.rebuilds and not (counts.source or plan.request.operation):
            yield "The source has no rows, so a full refresh would empty the table."
        is_said = contract.strategy == "overwrite" and not contract.is_partitioned
        is_replaced = plan.replaces_all or (
            scope.slice
            and plan.request.rereads
            and len(plan.drop) == len(plan.ledger.of_partition(scope.slice))
        )
        if counts.quarantined and not counts.good and is_replaced and not is_said:
            emptied = "table" if scope.is_whole else "partition"
            yield f"Every row was quarantined, so publishing would empty the {emptied}."
        records: dict[str | None, int] = {}
        for read, count in zip(plan.read, self._staged.records, strict=False):
            records[read.entry.snapshot] = records.get(read.entry.snapshot, 0) + (count or read.entry.records)
        for read in plan.read if contract.is_keyed and contract.materialization.on_missing != "keep" else ():
            if read.entry.snapshot and not records.pop(read.entry.snapshot, 1):
                yield (
                    f"{read.entry.name} has no rows, so every key would be missing from it. Check the "
                    "source, or set materialization.on_missing to keep."
                )

    def _with_outcomes(self, report: Report) -> Report:
        counts, contract, good = self.write.result.counts, self._plan.request.contract, report.counts.good
        report = replace(report, rows_taken_out=counts["taken_out"], rows_brought_back=counts["brought_back"])
        if not (contract.is_keyed or (self.write.changes and counts["inserted"] < good)):
            return report
        outcomes = WriteCounts(**{one.name: counts[one.name] for one in fields(WriteCounts)})
        # Under SCD2 versions are counted, and under a deduplication more than the good rows were matched.
        rest = "unchanged" if contract.strategy == "scd2" else "superseded"
        left = max(good - outcomes.total + getattr(outcomes, rest), 0)
        return replace(report, write_counts=replace(outcomes, **{rest: left}))

    def commit(
        self, present: Sequence[str] = (), decisions: "QuarantineUpdates | None" = None
    ) -> WrittenRows:
        """With a closed gate only the quarantine is written, and nothing is loaded."""
        committer, staged, queries, request = self._committer, self._staged, self._queries, self._plan.request
        is_gated, quarantine = bool(self.report.gates), committer.quarantine
        bad, revives = QuarantineWrite(LoadEdit(request.run_id, request.now), (), {}), False
        if quarantine:
            changes = QuarantineChanges(quarantine, committer.scope, self._plan, queries)
            with writing(quarantine.table.path, queries.engine.errors):
                bad = changes.gated(staged) if is_gated else changes.published(staged, self.write.changes)
            bad, revives = decisions.added_to(bad) if decisions else bad, changes.revives
        good = None if is_gated else self.write.good_write(present, revives=revives)
        # A result's frames read their files later, from the table if they go there as they are.
        aside = [
            None if list(added) == list(own) else UnpublishedFiles(own, copies=bool(set(own) & set(added)))
            for added, own in (
                (good.added if good else (), () if is_gated else staged.good),
                (bad.added, staged.bad),
            )
        ]
        places = committer.commit(good, bad, queries, request.run_id, self.write.schema)
        if good:
            self.ledger, self.report = good.ledger, replace(self.report, published=True)
        return WrittenRows(
            *(OnDisk(place) if own is None else own for own, place in zip(aside, places, strict=True))
        )


@dataclass(frozen=True)
class QuarantineUpdates:
    """What a replay or a discard does to rows of the quarantine, by their ids."""

    values: Mapping[str, Mapping[str, object]]
    dropped_ids: Collection[str]
    # Their deliveries.
    about: DeliveryNumbers

    def added_to(self, write: QuarantineWrite) -> QuarantineWrite:
        assert isinstance(write.edit, LoadEdit)
        edit = replace(write.edit, values=self.values, dropped_ids=self.dropped_ids, about=self.about)
        return replace(write, edit=edit, decides=True)
