"""From the last trial to the changes in the quarantine, and to the report."""

import datetime
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from lakelogic_dagster.operations.quarantine.corrections import Record
from lakelogic_dagster.operations.quarantine.report import ReplayReport
from lakelogic_dagster.operations.quarantine.selection import reason_name
from lakelogic_dagster.operations.quarantine.sorting import Sorting, leaves_of, resolution
from lakelogic_dagster.operations.quarantine.trial import Trial
from lakelogic_dagster.plan import quarantine as columns
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.quarantine.entry_edits import Changes


class Verdicts:
    def __init__(
        self,
        stored: Sequence[Entry],
        selected: Sequence[Entry],
        sorting: Sorting,
        trial: Trial | None,
        unstored: Collection[Record],
        run_id: str,
        now: datetime.datetime,
    ) -> None:
        """`stored` has every entry of the records as it was, and `selected` some with new corrections."""
        self._held = sorting.held
        self._values: dict[str, dict[str, Any]] = {}
        self._dropped: set[str] = set()
        self._resolutions: Counter[str] = Counter()
        # The trial's bad rows that go into the quarantine, and what they take over from their entries.
        self._fresh: list[tuple[int, dict[str, Any]]] = []
        self._failing = 0
        self._correct(stored, selected, unstored)
        self._stamp = {columns.RESOLVED_AT_COLUMN: now, columns.RESOLVED_BY_COLUMN: run_id}
        self.added: pa.Table | None = None
        if trial:
            self._ids = trial.bad[columns.ID_COLUMN].to_pylist()
            self._states = {entry.id: entry.state for entry in stored}
            for entry in sorting.entries:
                self._judge(entry, trial, sorting)
            self.added = self._rows(trial.bad) if self._fresh else None
        self.changes = Changes(self._values, self._dropped)

    def _correct(
        self, stored: Sequence[Entry], selected: Sequence[Entry], unstored: Collection[Record]
    ) -> None:
        """A correction is the record's, so all its entries hold it."""
        kept = {
            entry.record: entry.correction_text
            for entry in selected
            if entry.id not in self._held or (self._held[entry.id].waits and entry.record not in unstored)
        }
        changed = [one for one in stored if kept.get(one.record, one.correction_text) != one.correction_text]
        self._values |= {one.id: {columns.CORRECTION_COLUMN: kept[one.record]} for one in changed}
        self._corrected = len({one.record for one in changed})

    def _judge(self, entry: Entry, trial: Trial, sorting: Sorting) -> None:
        leaves = leaves_of(entry, trial)
        bad = [leaf.at for leaf in leaves if leaf.kind == "bad"]
        # They stay rows of the run that read them, which is what makes them safe to replay.
        origin = {columns.RUN_COLUMN: entry.run_id, columns.TIME_COLUMN: entry.quarantined_at}
        if why := resolution(leaves, sorting.superseded[entry.record]):
            self._resolutions[why] += 1
            self._values.setdefault(entry.id, {}).update({columns.RESOLUTION_COLUMN: why, **self._stamp})
            for at in bad:
                taken = self._ids[at]
                while taken in self._states:
                    taken += "r"
                self._fresh.append((at, {**origin, **self._stamp, columns.ID_COLUMN: taken}))
        else:
            self._failing += 1
            self._dropped.add(entry.id)
            self._fresh.append(
                (bad[0], {**origin, columns.ID_COLUMN: entry.id, columns.PART_COLUMN: entry.part_text})
            )

    def _rows(self, bad: pa.Table) -> pa.Table:
        rows = bad.take([at for at, _ in self._fresh])
        types = {columns.RESOLVED_AT_COLUMN: rows[columns.TIME_COLUMN].type}
        for name in dict.fromkeys(name for _, values in self._fresh for name in values):
            own = rows[name].to_pylist() if name in rows.column_names else [None] * len(rows)
            values = [given.get(name, kept) for (_, given), kept in zip(self._fresh, own, strict=True)]
            if name in rows.column_names:
                rows = rows.set_column(rows.column_names.index(name), name, pa.array(values, rows[name].type))
            else:
                rows = rows.append_column(name, pa.array(values, types.get(name, pa.large_string())))
        return rows

    def add_to(self, report: ReplayReport) -> None:
        report.resolutions.update(self._resolutions)
        report.obstacles.update(obstacle.text for obstacle in self._held.values())
        report.still_failing += self._failing
        report.corrected += self._corrected
        for errors in self.added[columns.ERRORS_COLUMN].to_pylist() if self.added else ():
            report.reasons.update(map(reason_name, errors))
