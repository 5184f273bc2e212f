"""One pass of quarantined records through today's contract, and what came of each."""

import datetime
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.operations.quarantine.corrections import Record
from lakelogic_dagster.plan import positions
from lakelogic_dagster.plan.parts import OF_QUERY
from lakelogic_dagster.plan.quarantine import INPUT_COLUMN, PART_COLUMN, ROW_COLUMN
from lakelogic_dagster.plan.shape import INPUT, RECORD
from lakelogic_dagster.runtime.evaluate.evaluation import Sinks
from lakelogic_dagster.runtime.publish.key_log import KeyLog
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite
from lakelogic_dagster.runtime.report.report import Report
from lakelogic_dagster.sources.decisions import Decisions
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.quarantined import QuarantinedDelivery, QuarantinedInput, QuarantinedRecord
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.quarantine.entries import Entry
from lakelogic_dagster.storage.quarantine.recall import corrections_of
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.evolution import accommodate


@dataclass(frozen=True)
class Candidate:
    """A record to replay, by one of its entries, with the values of masked cells that the entry lacks."""

    entry: Entry
    reread: Mapping[str, Any] = field(default_factory=dict)
    corrected: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Leaf:
    """A row that a record ended as."""

    kind: Literal["good", "bad", "removed"]
    part: str
    # Its position among the rows of its kind.
    at: int
    removed_by: str | None = None


def deliveries_of(
    candidates: Sequence[Candidate], left_out: Mapping[Record, Collection[str]], guide: Guide
) -> tuple[list[QuarantinedDelivery], list[datetime.datetime]]:
    """One for each input, in the order of their reading, and when that was."""
    ordered = sorted(candidates, key=lambda one: one.entry.position)
    made = corrections_of(
        (one.entry for one in ordered), {one.entry.id: one.corrected for one in ordered}, guide
    )
    deliveries, times = [], []

    def of_input(one: Candidate) -> object:
        entry = one.entry
        return entry.input, entry.quarantined_at, replace(entry.reading, respelled=(), is_malformed=False)

    for _, members in itertools.groupby(ordered, of_input):
        group = list(members)
        first, records, decided = group[0].entry, [], {}
        for entry, reread in ((one.entry, one.reread) for one in group):
            text = entry.raw if entry.fault else None
            records.append(
                QuarantinedRecord(
                    entry.row or 0, {**entry.cells, **reread}, entry.reading.respelled, entry.fault, text
                )
            )
            decided[entry.row or 0] = replace(
                made[entry.id], left_out=frozenset(left_out.get(entry.record, ()))
            )
        source = QuarantinedInput(first.source or "", first.input, first.reading, records)
        decisions = Decisions(by_number=decided, is_replay=True, others=first.reading.others)
        deliveries.append(QuarantinedDelivery(source, decisions=decisions))
        times.append(first.quarantined_at)
    return deliveries, times


class Trial:
    def __init__(self, publication: StagedWrite, times: Sequence[datetime.datetime], blank: Report) -> None:
        self.publication, self.times = publication, times
        engine, work, staging = publication.engine, publication.work, publication.staging
        self.plan, self.keys = work.plan, KeyLog(publication.contract, engine, work, staging)
        assert self.plan.positions is not None

        def removed(piece: Any) -> None:
            with writing(staging.scratch, engine.errors):
                engine.write(piece, self.plan.removed_schema, folder)

        folder = staging.scratch / "removed"
        folder.mkdir()
        folder.chmod(staging.scratch.stat().st_mode)
        self.report = publication.stage(blank, others=Sinks(removed=removed))
        self.good = _joined(self.keys.files, self.plan.positions.schema)
        self.bad = _joined(parquet.files_in(staging.quarantine), self.plan.quarantine_schema)
        self.leaves: defaultdict[Record, list[Leaf]] = defaultdict(list)
        ids = [one.id for one in work.batch.shape.inputs]
        for at, (index, row, part) in enumerate(_rows(self.good, INPUT.name, RECORD.name, positions.PART)):
            self.leaves[ids[index], row].append(Leaf("good", part, at))
        for at, (input_id, row, part) in enumerate(_rows(self.bad, INPUT_COLUMN, ROW_COLUMN, PART_COLUMN)):
            self.leaves[input_id, row].append(Leaf("bad", (part or "").partition(OF_QUERY)[0].strip(), at))
        gone = _joined(parquet.files_in(folder), self.plan.removed_schema)
        for input_id, row, part, step in _rows(
            gone, INPUT_COLUMN, ROW_COLUMN, PART_COLUMN, "_lakelogic_removed_by"
        ):
            self.leaves[input_id, row].append(Leaf("removed", part, 0, step))

    def key_file(self) -> list[Path]:
        """The positions of the good rows, as a run would have noted them."""
        names = [
            one for one in self.good.column_names if not one.startswith((positions.VALUE, positions.PART))
        ]
        file = self.publication.staging.scratch / "keys.parquet"
        with writing(file.parent):
            pq.write_table(self.good.select(names), str(file))
        return [file]


def _joined(files: Sequence[Path], schema: Schema) -> pa.Table:
    stored = accommodate(None, schema)
    empty = parquet.with_schema(pa.table({}), stored)
    return pa.concat_tables([empty, *(table for file in files for table in parquet.read(file, stored))])


def _rows(table: pa.Table, *names: str) -> list[tuple[Any, ...]]:
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))
