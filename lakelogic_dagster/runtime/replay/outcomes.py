"""From the last trial to the changes in the quarantine, and to the report."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.source_shape import DELIVERY_COLUMN, RunStamp
from lakelogic_dagster.runtime.publish.keyed.folding import Origin
from lakelogic_dagster.runtime.publish.staged_write import StagedFiles
from lakelogic_dagster.runtime.replay.attempt import ReplayAttempt
from lakelogic_dagster.runtime.replay.corrections import Record
from lakelogic_dagster.runtime.replay.report import ReplayReport
from lakelogic_dagster.runtime.replay.triage import SUPERSEDED, ReplayTriage, leaves_of, resolution
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry, reason_name
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.schema_evolution import accommodate


class ReplayOutcomes:
    """What the last attempt means for each entry: released, or still failing."""

    def __init__(
        self,
        stored: Sequence[QuarantineEntry],
        selected: Sequence[QuarantineEntry],
        triage: ReplayTriage,
        attempt: ReplayAttempt | None,
        unstored: Collection[Record],
        stamp: RunStamp,
    ) -> None:
        """`stored` has every entry of the records as it was, and `selected` some with new corrections."""
        self._held = triage.held
        self.values: dict[str, dict[str, Any]] = {}
        self.dropped: set[str] = set()
        self.released: dict[str, str] = {}
        # The trial's bad rows that go into the quarantine, and what they take over from their entries.
        self._fresh: list[tuple[int, dict[str, Any]]] = []
        self._failing = 0
        self._correct(stored, selected, unstored)
        self._stamp = {columns.RESOLVED_AT_COLUMN: stamp.now, columns.RESOLVED_BY_COLUMN: stamp.run_id}
        self._attempt, self._entries = attempt, triage.entries
        if attempt:
            self._ids = attempt.bad[columns.ID_COLUMN].to_pylist()
            self._states = {entry.id: entry.state for entry in stored}
            for entry in triage.entries:
                self._judge(entry, attempt)

    def _correct(
        self,
        stored: Sequence[QuarantineEntry],
        selected: Sequence[QuarantineEntry],
        unstored: Collection[Record],
    ) -> None:
        """A correction is the record's, so all its entries hold it."""
        kept = {
            entry.record: entry.correction_text
            for entry in selected
            if entry.id not in self._held or (self._held[entry.id].waits and entry.record not in unstored)
        }
        changed = [one for one in stored if kept.get(one.record, one.correction_text) != one.correction_text]
        self.values |= {one.id: {columns.CORRECTION_COLUMN: kept[one.record]} for one in changed}
        self._corrected = len({one.record for one in changed})

    def _judge(self, entry: QuarantineEntry, attempt: ReplayAttempt) -> None:
        leaves = leaves_of(entry, attempt)
        bad = [leaf.at for leaf in leaves if leaf.kind == "bad"]
        # They stay rows of the run that read them, which is what makes them safe to replay.
        origin = {
            columns.RUN_COLUMN: entry.run_id,
            columns.TIME_COLUMN: entry.quarantined_at,
            DELIVERY_COLUMN: entry.delivery,
        }
        if why := resolution(leaves):
            self._release(entry, why)
            for at in bad:
                taken = self._ids[at]
                while taken in self._states:
                    taken += "r"
                self._fresh.append((at, {**origin, columns.ID_COLUMN: taken}))
        else:
            self._failing += 1
            self.dropped.add(entry.id)
            self._fresh.append(
                (bad[0], {**origin, columns.ID_COLUMN: entry.id, columns.PART_COLUMN: entry.part_text})
            )

    def _release(self, entry: QuarantineEntry, why: str) -> None:
        self.released[entry.id] = why
        state = {columns.STATE_COLUMN: columns.RELEASED, columns.REPROCESSED_COLUMN: True}
        self.values.setdefault(entry.id, {}).update({columns.RESOLUTION_COLUMN: why, **state, **self._stamp})

    def supersede(self, origins: Collection[Origin]) -> None:
        """Say so of the entries whose good rows all give way to newer ones."""
        assert self._attempt is not None
        beaten = {(self._attempt.record_of(origin), origin[2]) for origin in origins}
        for entry in self._entries:
            good = [leaf for leaf in leaves_of(entry, self._attempt) if leaf.kind == "good"]
            if good and all((entry.record, leaf.part) in beaten for leaf in good):
                self._release(entry, SUPERSEDED)

    def fresh_rows(self, queries: FileQueries, *, is_final: bool) -> StagedFiles:
        """The rows that still fail. They stay with their deliveries if no other is committed."""
        if not (self._attempt and self._fresh):
            return StagedFiles()
        rows = self._attempt.bad.take([at for at, _ in self._fresh])
        schema = self._attempt.staged.quarantined.schema
        for name in dict.fromkeys(name for _, values in self._fresh for name in values):
            if is_final or name != DELIVERY_COLUMN:
                own = zip(self._fresh, rows[name].to_pylist(), strict=True)
                values = pa.array([given.get(name, kept) for (_, given), kept in own], rows[name].type)
                rows = rows.set_column(rows.column_names.index(name), name, values)
        file = queries.folder() / "part-00000-fresh.parquet"
        with writing(queries.scratch):
            parquet.write(file, [rows], accommodate(None, schema))
        return StagedFiles([file], schema)

    def add_to(self, report: ReplayReport) -> None:
        report.resolutions.update(self.released.values())
        report.obstacles.update(obstacle.text for obstacle in self._held.values())
        report.still_failing += self._failing
        report.corrected += self._corrected
        errors = self._attempt.bad[columns.ERRORS_COLUMN].to_pylist() if self._attempt else []
        for at, _ in self._fresh:
            report.reasons.update(map(reason_name, errors[at]))
