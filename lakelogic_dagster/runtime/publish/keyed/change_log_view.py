"""One load's view of the change log: the rows that it has, those that come, and what it has afterwards."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.partitions import PARTITION_COLUMN
from lakelogic_dagster.contract.values.durations import duration
from lakelogic_dagster.datatypes import NULL, TEXT, Schema
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.columns.delivery_tracking import CLAIMS, QUARANTINED_KEYS
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import deduplication, fold, initial_change_log, retention, stored_rows
from lakelogic_dagster.plan.writes.change_log_columns import DeliveryStatus
from lakelogic_dagster.plan.writes.incremental import deduplications
from lakelogic_dagster.plan.writes.stored_rows import StoredRows
from lakelogic_dagster.runtime.publish.staged_write import StagedWrite
from lakelogic_dagster.sources.tables.data_files import DataFile
from lakelogic_dagster.sources.values.row_hashes import EPOCH, MICROSECOND
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.commit.written_rows import linked
from lakelogic_dagster.storage.ledger import change_log
from lakelogic_dagster.storage.ledger.ledger import Ledger, LogFile
from lakelogic_dagster.storage.ledger.timeline import Timeline
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileRows, rows_of_files, rows_of_paths

if TYPE_CHECKING:
    from lakelogic_dagster.runtime.publish.keyed.losers import Losers

# Files of fewer rows are joined once there are so many of them.
_SMALL_ROWS, _MOST_SMALL = 100_000, 16


class ChangeLogView:
    """The change log before and after one load."""

    def __init__(
        self,
        scope: TableScope,
        plan: LoadPlan,
        after: Ledger,
        staged: StagedWrite,
        schema: Schema,
        queries: FileQueries,
    ) -> None:
        """`schema` has the table's columns, as users will see them."""
        self._scope, self._plan, self._after, self._queries = scope, plan, after, queries
        self._contract: Contract = plan.request.contract
        self.schema = {**schema, **log.LOGGED}
        self.problems: list[str] = []
        # The deliveries that cannot be taken out any more, once the log is tidied.
        self.pruned: set[int] = set()
        # The columns of the change position that hold or spell times, once the fold has seen them.
        self.times: tuple[str, ...] | None = None
        # By the file on this machine, until it is committed.
        self._added: dict[Path, LogFile] = {}
        self._removed: set[str] = set()
        change_log.check_whole(scope.table.target, plan.ledger) if not plan.replaces_all else None
        own = [
            one for one in plan.ledger.log_files.values() if scope.is_whole or one.partition == scope.slice
        ]
        self._old: dict[LogFile, FileRows] = {}
        if plan.replaces_all:
            self._removed = {one.name for one in own}
        else:
            self._old = {one: change_log.rows_of(scope.table.target, one) for one in own}
        if scope.is_adopted:
            self._adopt(schema)
        numbers = [one.entry.number for one in plan.read] or [0]
        keys = staged.side(QUARANTINED_KEYS).paths
        self._new = {
            "rows": self._add(
                [*linked(staged.accepted.paths, queries.folder()), *keys], "rows", numbers, scope.slice
            ),
            "claims": self._add(staged.side(CLAIMS).paths, "claims", numbers, scope.slice),
        }
        self.timeline = self.timeline_of(is_whole=True)

    def _add(
        self, paths: Sequence[Path], kind: str, numbers: Sequence[int], partition: str | None
    ) -> list[FileRows]:
        files = rows_of_paths(paths)
        for path, file in zip(paths, files, strict=True):
            self._added[path] = LogFile(
                str(path), kind, file.records, file.size, min(numbers), max(numbers), partition
            )
        return files

    def _adopt(self, schema: Schema) -> None:
        """The log starts from the rows that the table has."""
        scope, slices = self._scope, defaultdict[str | None, list[DataFile]](list)
        for file in scope.table.data_files:
            slices[None if scope.is_whole else str(file.partition[PARTITION_COLUMN])].append(file)
        numbers = [log.ADOPTED, *(one.number for one in self._plan.ledger.in_force if not one.is_untied)]
        for key, files in slices.items():
            if key == scope.slice and self._plan.replaces_all:
                continue
            paths = self.adopted_rows(
                rows_of_files(scope.table, files), schema, keeps_numbers=len(numbers) > 1
            )
            made = [("rows", paths), *(("claims", one) for one in self._adopted_claims(paths, schema))]
            for kind, some in made:
                rows = self._add(some, kind, numbers, key)
                if key == scope.slice:
                    self._old |= {self._added[path]: file for path, file in zip(some, rows, strict=True)}

    def adopted_rows(
        self, stored: Sequence[FileRows], schema: Schema, *, keeps_numbers: bool = False
    ) -> list[Path]:
        read, relation = initial_change_log.rows(self._contract, schema, keeps_numbers=keeps_numbers)
        return (
            self._queries.written(self._queries.across(relation, stored, read), self.schema) if stored else []
        )

    def _adopted_claims(self, paths: Sequence[Path], schema: Schema) -> Iterator[list[Path]]:
        masked = [name for name, labels in self._scope.table.labels.items() if "masking" in labels]
        content = stored_rows.content_columns(self._contract, schema)
        for number, step in enumerate(deduplications(self._contract) if self._scope.has_claims else ()):
            needed = [*(step.on or content), *step.sort_by]
            if any(not matches(name, schema) or matches(name, masked) for name in needed):
                self.problems.append(
                    "The table's earlier rows lack what tells their duplicates, so new rows may repeat them."
                )
                continue
            columns, relation = initial_change_log.claims(self.schema, number, step, content)
            yield self._queries.written(
                self._queries.across(relation, rows_of_paths(paths), self.schema), columns
            )

    def timeline_of(self, *, is_whole: bool) -> Timeline:
        """Of all deliveries, or only of the new ones, after the rows that the table has."""
        plan, how = self._plan, self._contract.materialization.scd2
        new = {one.entry.number for one in plan.read}
        live = (one for one in self._after.of_partition(self._scope.slice) if is_whole or one.number in new)
        entries = [(one, DeliveryStatus.NEW if one.number in new else DeliveryStatus.KEPT) for one in live]
        entries += [(one, DeliveryStatus.DROPPED) for one in plan.drop if not plan.replaces_all]
        both = replace(self._after, entries={**plan.ledger.entries, **self._after.entries})
        own = fold.Tracked(how.track_columns, self._contract.change_position)
        return Timeline(
            both, entries, DeliveryStatus.DROPPED if plan.drops_untied else DeliveryStatus.KEPT, own
        )

    def old(self, kind: str = "rows") -> list[FileRows]:
        return placed([rows for file, rows in self._old.items() if file.kind == kind], self.timeline)

    def new(self, kind: str = "rows", timeline: Timeline | None = None) -> list[FileRows]:
        return placed(self._new[kind], timeline or self.timeline)

    def having(self, numbers: DeliveryNumbers) -> list[FileRows]:
        """The accepted rows of these deliveries."""
        old = [
            rows
            for file, rows in self._old.items()
            if file.kind == "rows" and numbers.any_within(file.first, file.last)
        ]
        return [
            replace(one, edits=(numbers.only,), timeline=self.timeline) for one in (*old, *self._new["rows"])
        ]

    @functools.cached_property
    def _claim_schema(self) -> Schema:
        schema = dict(log.CLAIM)
        for file in (*self.old("claims"), *self._new["claims"]):
            for name, datatype in parquet.schema_at(file.place).items():
                schema[name] = dt.holding_both(schema.get(name, NULL), datatype)
        for number, step in enumerate(deduplications(self._contract)):
            for at in range(len(step.sort_by)):
                schema.setdefault(log.sort_column(number, at), TEXT)
        return schema

    @functools.cached_property
    def losers(self) -> "Losers":
        """Only where the table has claims."""
        from lakelogic_dagster.runtime.publish.keyed.losers import Claims, Losers

        plan, ranks = self._plan, self.timeline.ranks
        changed = [*(one.entry for one in plan.read), *(() if plan.replaces_all else plan.drop)]
        changes_old = bool(plan.drop or plan.drops_untied or any(one.parent for one in changed))
        old, new, entries = self.old("claims"), self.new("claims"), (*self._after.in_force, *plan.drop)
        claims = Claims(
            [*old, *new],
            {**self._claim_schema, **log.PLACED},
            [*(old if changes_old else ()), *new],
            [*(ranks[one.number] for one in changed), *[-1] * plan.drops_untied],
            {one.number: ranks[one.number] for one in entries if one.parent and one.number in ranks},
        )
        return Losers(claims, deduplications(self._contract), self._queries)

    @functools.cached_property
    def reranked(self) -> list[int]:
        """The deliveries in force in which a row has begun or ceased to be a duplicate."""
        ranks = self.losers.changed_ranks() if self._scope.has_claims else set()
        found = [
            number
            for number, rank in self.timeline.ranks.items()
            if rank in ranks and self._after.has(number)
        ]
        return [*[log.ADOPTED] * (-1 in ranks), *found]

    def tidied(self) -> tuple[Mapping[str, LogFile], Mapping[Path, LogFile]]:
        """The files that stay, and those to add. No row of a delivery that is not in force is left."""
        plan = self._plan
        dead = DeliveryNumbers([*(one.number for one in plan.drop), *[log.ADOPTED] * plan.drops_untied])
        live = DeliveryNumbers(
            [
                *self.timeline.ranks.keys() - {one.number for one in plan.drop},
                *[log.ADOPTED] * (not plan.drops_untied),
            ]
        )
        for kind, schema in (
            ("rows", self.schema),
            ("claims", self._scope.has_claims and self._claim_schema),
        ):
            files = [one for one in self._old if one.kind == kind]
            small = [one for one in files if one.rows < _SMALL_ROWS]
            prunes = kind == "rows" and self._has_repeats
            expired = self._expired if kind == "rows" and not prunes else set()
            self.pruned |= self.timeline.sealed if prunes else expired
            ageing = DeliveryNumbers(expired)
            due = [
                one
                for one in files
                if prunes
                or dead.any_within(one.first, one.last)
                or ageing.any_within(one.first, one.last)
                or (len(small) >= _MOST_SMALL and one in small)
            ]
            needed = [one for one in due if live.any_within(one.first, one.last)]
            if needed and schema:
                rows = [replace(self._old[one], edits=(dead.without,)) for one in needed]
                if prunes:
                    paths = self._without_repeats(rows)
                elif expired:
                    paths = self._without_expired(rows, expired)
                else:
                    paths = self._queries.rewritten(rows, schema)
                self._add(
                    paths, kind, [end for one in needed for end in (one.first, one.last)], self._scope.slice
                )
            for one in due:
                self._removed.add(one.name)
                self._added.pop(Path(one.name), None)
        staying = {name: one for name, one in plan.ledger.log_files.items() if name not in self._removed}
        return staying, self._added

    @property
    def _has_repeats(self) -> bool:
        """Whether this load seals a version of its input, whose rows the one before may have too."""
        contract = self._contract
        names = {one.entry.name for one in self._plan.read if one.entry.parent is None}
        sealed = [self._after.entries[number] for number in self.timeline.sealed]
        sealed = [one for one in sealed if one.name in names]
        # There a replayed row may yet come between two versions.
        is_dated_by_file = contract.strategy == "scd2" and not contract.change_position
        may_prune = contract.is_keyed and not self._scope.has_claims and not self._plan.drop
        return (
            may_prune
            and len(sealed) > 1
            and not (is_dated_by_file and any(one.kind == "file" for one in sealed))
        )

    @property
    def _expired(self) -> set[int]:
        """The deliveries that are past the log's retention, if any is newly so."""
        length, plan = self._contract.materialization.retention, self._plan
        if length is None or (
            self.times is None and self._contract.change_position and self._contract.is_keyed
        ):
            return set()
        horizon = (plan.request.now - duration(length) - EPOCH) // MICROSECOND
        earlier = (
            one for one in self._after.of_partition(self._scope.slice) if one.number < plan.first_number
        )
        old = [one for one in earlier if one.loading_commit < horizon]
        return set() if all(one.is_pruned for one in old) else {one.number for one in old}

    def _without_expired(self, rows: Sequence[FileRows], expired: Collection[int]) -> list[Path]:
        queries, losers = self._queries, {}
        if self._scope.has_claims:
            schema, only = {**self._claim_schema, **log.PLACED}, DeliveryNumbers(expired).only
            claims = [replace(one, edits=(only,)) for one in self.old("claims")]
            losing = deduplication.losers(
                StoredRows(schema), deduplications(self._contract), deduplication.LOSERS
            )
            losers[deduplication.LOSERS] = queries.held(queries.across(losing, claims, schema))
        own = {name: datatype for name, datatype in self.schema.items() if name not in log.LOGGED}
        settings = fold.FoldSettings(
            has_claims=bool(losers), has_sweeps=self.timeline.has_sweeps, times=self.times or ()
        )
        relation = retention.rows_to_keep(self._contract, own, settings, expired)
        pieces = queries.across(relation, placed(rows, self.timeline), {**self.schema, **log.PLACED}, losers)
        return queries.written(pieces, self.schema)

    def _without_repeats(self, rows: Sequence[FileRows]) -> list[Path]:
        schema = {name: datatype for name, datatype in self.schema.items() if name not in log.LOGGED}
        relation = fold.without_repeats(self._contract, schema)
        pieces = self._queries.across(relation, placed(rows, self.timeline), {**self.schema, **log.PLACED})
        return self._queries.written(pieces, self.schema)


def placed(files: Sequence[FileRows], timeline: Timeline) -> list[FileRows]:
    return [replace(one, timeline=timeline) for one in files]
