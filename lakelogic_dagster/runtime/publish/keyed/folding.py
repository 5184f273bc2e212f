"""Folding a load's changes into a merged table or a history."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lakelogic_dagster.contract.sections.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import TEXT, Schema
from lakelogic_dagster.engines.protocol import Engine, Piece, Store
from lakelogic_dagster.names import some_of
from lakelogic_dagster.plan.writes import change_log_columns as log
from lakelogic_dagster.plan.writes import change_position, merge, scd2, stored_rows, table_queries
from lakelogic_dagster.plan.writes.fold import Fold, FoldSettings, KeyedWrite
from lakelogic_dagster.runtime.publish.keyed.change_log_view import ChangeLogView, placed
from lakelogic_dagster.sources.tables.data_files import DataFile
from lakelogic_dagster.sql.types import sort_keys
from lakelogic_dagster.storage.commit.scope import TableScope
from lakelogic_dagster.storage.errors import writing
from lakelogic_dagster.storage.ledger.ledger import Ledger
from lakelogic_dagster.storage.ledger.timeline import Timeline
from lakelogic_dagster.storage.planner.load_plan import LoadPlan
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.delivery_numbers import DeliveryNumbers
from lakelogic_dagster.storage.tables.file_queries import FileQueries
from lakelogic_dagster.storage.tables.file_rows import FileRows, rows_of_files, rows_of_paths

_OBSTACLES = {
    "ambiguous": "The table has several rows for {:,} of the batch's keys, and a merge would drop some. "
    "Remove the duplicates, or rebuild the table.",
    "undated": "{:,} of the rows have no change position, or were loaded by another kind of one, so their "
    "order is not known. Give its columns their types, put the earlier setting back, or rebuild the table.",
    "foreign": "{:,} of the table's rows were not written as versions. Rebuild the table.",
    "supplied": "{:,} of the rows have a value in a column that SCD2 generates. "
    "Rename that column, or the generated one under materialization.scd2.",
}
_UNORDERED = (
    "The change position '{}' is text whose order is not known: it is not all numbers, ISO 8601 times, "
    "PostgreSQL log positions, or hex of one width. For a time in another spelling, declare it as a "
    "timestamp with source.options.date_formats. Otherwise derive a number or hex from it, and name that."
)
# With fewer rows, finding the files that matter costs more than reading them all.
_FEW_ROWS = 20_000
# A row's delivery, record and part.
Origin = tuple[int, int, str]


@dataclass
class Folded:
    """The files that take the place of others, and what became of the rows."""

    added: Sequence[Path] = ()
    removed: Sequence[DataFile] = ()
    counts: Counter[str] = field(default_factory=Counter)
    obstacles: list[str] = field(default_factory=list)
    # Whether every key was looked at, so that `missing` is of the whole table.
    saw_all: bool = False
    # In a replay: the rows that a newer one beats, and those of which that is not known.
    superseded: set[Origin] = field(default_factory=set)
    doubtful: set[Origin] = field(default_factory=set)


def unless_written(rows: int, files: Sequence[Path]) -> list[str]:
    if (written := parquet.count_rows(files)) == rows:
        return []
    return [f"The write does not add up: {written:,} rows of {rows:,} were written. Please report this."]


class _FoldInputs(NamedTuple):
    files: Sequence[DataFile]
    stored: Sequence[FileRows]
    # The change log's rows so far. Without them, the stored rows stand for those.
    old: Sequence[FileRows] | None
    new: Sequence[FileRows]
    timeline: Timeline


class Folding:
    """Works out the files of a merged or SCD2 table after one load."""

    def __init__(
        self,
        scope: TableScope,
        plan: LoadPlan,
        after: Ledger,
        changes: ChangeLogView,
        schema: Schema,
        queries: FileQueries,
        secret: str,
    ) -> None:
        self._secret = secret
        self._scope, self._plan, self._after, self._changes = scope, plan, after, changes
        self._contract, self._schema, self._queries = plan.request.contract, schema, queries
        names = (stored_rows.spelled(one, schema) for one in self._contract.business_key)
        self._key = {name: schema[name] for name in names}

    @property
    def _follows_table(self) -> bool:
        """Whether the table's own rows are all that the new ones must be compared with, so that the log,
        which grows with every load, can stay unread."""
        scope, plan, contract, timeline = self._scope, self._plan, self._contract, self._changes.timeline
        if (
            plan.drop
            or plan.replaces_all
            or scope.has_claims
            or scope.restored_to is not None
            or not plan.read
        ):
            return False
        new = [one.entry for one in plan.read]
        first = min(timeline.ranks[one.number] for one in new)
        if any(one.parent or one.head for one in new) or max(timeline.ranks.values()) - first >= len(new):
            return False
        has_position, sweeps = bool(contract.change_position), timeline.has_sweeps
        if any(one.snapshot in {new[0].snapshot} - {None} for one in plan.ledger.in_force):
            return False
        if contract.strategy == "scd2":
            return not has_position and (scd2.DELETED_AT in self._schema or not sweeps)
        return not (has_position and (contract.source.cdc_op_field or sweeps))

    def run(self, accepted_rows: int) -> Folded:
        scope, plan, changes, queries = self._scope, self._plan, self._changes, self._queries
        follows_table = self._follows_table
        timeline = changes.timeline_of(is_whole=False) if follows_table else changes.timeline
        entries = [*(one.entry for one in plan.read), *plan.drop]
        is_restored = scope.restored_to is not None or plan.refolds
        settings = FoldSettings(
            has_claims=scope.has_claims,
            touches_all=is_restored
            or plan.replaces_all
            or any(
                self._after.root_of(one).snapshot
                for one in entries
                if one.parent is None or self._after.has(one.parent)
            ),
            is_exact=is_restored,
            last_snapshot=timeline.last_snapshot,
            has_sweeps=timeline.has_sweeps,
            has_overruling=any(one.overrules for one in self._after.in_force),
            has_untied=any(self._after.root_of(one.entry).is_untied for one in plan.read if one.entry.parent),
            tracked=timeline.tracked,
        )
        files = [] if plan.replaces_all else list(scope.files)
        stored = rows_of_files(scope.table, files)
        old = [] if follows_table else changes.old()
        new = changes.new("rows", timeline)
        result = Folded(saw_all=settings.touches_all, obstacles=self._in_other_slices(new))
        if not (new or plan.drop or settings.touches_all or changes.reranked):
            return result
        times, unordered = self._times([*(stored if follows_table else old), *new])
        settings, changes.times = replace(settings, times=times, secret=self._secret), times
        fold = Fold(self._contract, self._schema, settings)
        if unordered := unordered or self._unplaced_deletes(fold):
            return replace(result, obstacles=[*result.obstacles, *unordered])
        run = self._fold_everywhere if queries.engine.is_distributed else self._fold_here
        run(result, fold, _FoldInputs(files, stored, None if follows_table else old, new, timeline))
        counts = result.counts
        result.obstacles += [text.format(counts[name]) for name, text in _OBSTACLES.items() if counts[name]]
        if counts["new"] != accepted_rows:
            result.obstacles.append(
                f"The write does not add up: {counts['new']:,} rows of {accepted_rows:,} were matched. "
                "Please report this."
            )
        if not counts["changes"]:
            result.added, result.removed = (), ()
        gone = {one.name for one in result.removed}
        staying = [rows for file, rows in zip(files, stored, strict=True) if file.name not in gone]
        after = [*staying, *rows_of_paths(result.added)]
        result.obstacles += self._colliding(after) if counts["changes"] else ()
        result.added = [*result.added, *self._unknown_member(after)]
        return result

    def _write_of(self, fold: Fold) -> KeyedWrite:
        return (scd2.scd2 if self._contract.strategy == "scd2" else merge.merge)(fold)

    def _note(self, result: Folded, write: KeyedWrite, engine: Engine, piece: Piece) -> None:
        (row,) = engine.fetch(engine.run(write.counts, piece))
        result.counts.update(dict(zip(write.counted, row, strict=True)))
        if self._plan.is_replay:
            for *origin, is_doubtful in engine.fetch(engine.run(write.not_applied, piece)):
                (result.doubtful if is_doubtful else result.superseded).add(tuple(origin))

    def _losers(self, settings: FoldSettings) -> Mapping[str, Store]:
        return self._changes.losers.of_all if settings.has_claims else {}

    def _as_logged(self, stored: Sequence[FileRows], timeline: Timeline) -> list[FileRows]:
        return placed(rows_of_paths(self._changes.adopted_rows(stored, self._schema)), timeline)

    def _fold_everywhere(self, result: Folded, fold: Fold, given: _FoldInputs) -> None:
        """One query over the files that hold a touched key."""
        files, stored, old, new, timeline = given
        queries, write = self._queries, self._write_of(fold)
        touched = self._touched([*stored, *(old or ())], new, fold.settings, len(stored))
        own = [one for at, one in enumerate(stored) if at in touched]
        logged = [one for at, one in enumerate(old or (), len(stored)) if at in touched]
        read = [*own, *(self._as_logged(own, timeline) if old is None else logged), *new]
        folder = queries.folder()
        for piece in queries.across(
            write.query, read, log.as_read(self._schema), self._losers(fold.settings)
        ):
            self._note(result, write, queries.engine, piece)
            queries.engine.write(queries.engine.run(write.kept, piece), self._schema, folder)
        result.added = parquet.files_in(folder)
        result.removed = [one for at, one in enumerate(files) if at in touched]
        result.obstacles += unless_written(result.counts["kept"], result.added)

    def _fold_here(self, result: Folded, fold: Fold, given: _FoldInputs) -> None:
        """The same on one machine, which hands the query only the rows that it must compare."""
        from lakelogic_dagster.runtime.publish.keyed.local_fold import ERRORS, LocalFold

        files, stored, old, new, timeline = given
        plan, settings, changes = self._plan, fold.settings, self._changes
        fold = Fold(
            self._contract,
            self._schema,
            replace(settings, touches_all=True, knows_losses=settings.has_claims),
        )
        losers = changes.losers if settings.has_claims else None
        changed = [*(one.number for one in plan.drop), *[log.ADOPTED] * plan.drops_untied]
        write = self._write_of(fold)
        local = LocalFold(write, self._schema, self._queries, functools.partial(self._note, result, write))
        with writing(self._scope.table.path, ERRORS):
            dropped = None if settings.touches_all else DeliveryNumbers(changed)
            reranked = losers.changed_records() if losers and changes.reranked else None
            local.search(self._key, stored, old or (), new, dropped, reranked)
            local.compare(
                functools.partial(self._as_logged, timeline=timeline) if old is None else None, losers
            )
            if result.counts["changes"] or local.has_lone_rows:
                result.added, result.removed = local.write(), [files[at] for at in local.staying]
                result.obstacles += unless_written(result.counts["kept"] + local.uncounted_rows, result.added)

    def _times(self, files: Sequence[FileRows]) -> tuple[tuple[str, ...], list[str]]:
        """The change position's columns that are times, and why any has no order."""
        times, obstacles, queries = [], [], self._queries
        for name in self._contract.change_position:
            column = stored_rows.spelled(name, self._schema)
            is_time = self._schema[column].is_temporal
            if self._schema[column] == TEXT:
                schema = log.as_read({column: TEXT})
                (found,) = queries.fetched(
                    queries.across(
                        change_position.kinds_of(stored_rows.StoredRows(schema), column), files, schema
                    )
                )
                is_time = sort_keys.spells_times(found)
                if not sort_keys.has_known_order(found):
                    obstacles.append(_UNORDERED.format(name))
            times += [name] * is_time
        return tuple(times), obstacles

    def _unplaced_deletes(self, fold: Fold) -> list[str]:
        if not (self._contract.strategy == "scd2" and fold.settings.has_sweeps and scd2.is_by_position(fold)):
            return []
        return [
            "A key that leaves a snapshot ends at a time, and the change position is not one. Name a single "
            "time as the position, or none, so that the snapshots are applied in turn."
        ]

    def _colliding(self, files: Sequence[FileRows]) -> list[str]:
        """An integer holds only a part of a hash."""
        name = stored_rows.spelled(self._contract.materialization.scd2.surrogate_key, self._schema)
        if self._contract.strategy != "scd2" or self._schema[name] == TEXT:
            return []
        column = {name: self._schema[name]}
        relation = table_queries.surplus_rows(stored_rows.StoredRows(column), [name], None)
        ((surplus,),) = self._queries.fetched(self._queries.across(relation, files, column))
        return [f"Two versions would have the same '{name}'. Give it the type string, and rebuild."] * bool(
            surplus
        )

    def _touched(
        self, files: Sequence[FileRows], new: Sequence[FileRows], settings: FoldSettings, stored: int
    ) -> set[int]:
        """The positions of those that hold a key whose rows come or go."""
        if settings.touches_all or (not stored and sum(one.records for one in files) < _FEW_ROWS):
            return set(range(len(files)))
        numbered = [*(replace(one, index=at) for at, one in enumerate(files)), *new]
        relation = Fold(self._contract, self._key, settings).touched_files
        pieces = self._queries.across(relation, numbered, log.as_read(self._key), self._losers(settings))
        return {at for (at,) in self._queries.fetched(pieces)}

    def _in_other_slices(self, new: Sequence[FileRows]) -> list[str]:
        files = self._scope.other_partitions_files
        if not (files and new):
            return []
        shared = self._touched(rows_of_files(self._scope.table, files), new, FoldSettings(), 2)
        if not (
            others := sorted(
                {str(one.partition[PARTITION_COLUMN]) for at, one in enumerate(files) if at in shared}
            )
        ):
            return []
        return [
            f"A key of this partition is also in {some_of(others)}, and nothing says which row is the "
            "latest. If the row has moved, run that partition again first. If keys recur, name a change "
            "time in source.cdc_timestamp_field, and rebuild the table."
        ]

    def _unknown_member(self, files: Sequence[FileRows]) -> list[Path]:
        contract, queries = self._contract, self._queries
        if not (member := contract.unknown_member):
            return []
        name = stored_rows.spelled(contract.materialization.scd2.surrogate_key, self._schema)
        column = {name: self._schema[name]}
        counting = scd2.count_of(member.surrogate_key_value, stored_rows.StoredRows(column))
        if files and any(count for (count,) in queries.fetched(queries.across(counting, files, column))):
            return []
        return queries.written(
            queries.across(scd2.unknown_row(contract, member, self._schema), (), {}), self._schema
        )
