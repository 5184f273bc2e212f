"""The quarantine table: no source row is active in it twice, and what was decided about one is kept."""

import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster.arrow_types import schema_of, stored_schema
from lakelogic_dagster.contract.partitions import PARTITION_COLUMN
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.plan import quarantine as columns
from lakelogic_dagster.plan.quarantine import DISCARDED, ID_COLUMN, INPUT_COLUMN, STATE_COLUMN
from lakelogic_dagster.plan.shape import DELIVERY_COLUMN
from lakelogic_dagster.sources.locations import Location
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.quarantine import entry_edits as edits
from lakelogic_dagster.storage.quarantine.superseded import Superseded
from lakelogic_dagster.storage.quarantine.view import AWAITS, DECIDED, KEYS, OWN, SETTLED, QuarantineView
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.evolution import accommodate

Edit = Callable[[pa.Table], pa.Table]


class QuarantineTable(QuarantineView):
    def replace(
        self,
        superseded: Superseded,
        staged: Sequence[Path],
        schema: Schema,
        *,
        publishes: bool,
        awaits: int | None,
        run_id: str,
        scratch: Path,
    ) -> list[Location]:
        """A run's commit, which can be repeated. Returns where the staged files went.

        With `awaits`, there is a commit even if no row changes, so that any that competes with it fails.
        """
        files = () if self.is_unsettled else self.table.files
        spared = {name for name in files if superseded.spares(self.values_in(name, INPUT_COLUMN))}
        if self.decided is None:
            keys = [*KEYS, PARTITION_COLUMN, *superseded.more_columns]
            edit: Edit = lambda rows: rows.filter(pc.invert(superseded(rows)))  # noqa: E731
        else:
            keys = [*KEYS, PARTITION_COLUMN, *edits.REREADING, *superseded.more_columns]
            with writing(self.table.path):
                staged, new = self._without_discarded(staged, schema, scratch)
            # A released row that fails again makes way.
            spared.difference_update(self._files_of_inputs(new))
            edit = edits.Rereading(superseded, new, run_id if publishes else None)
        return self._commit(edit, keys, staged, schema, {}, awaits, run_id, scratch, spared)

    def not_yet_active(
        self, superseded: Superseded, staged: Sequence[Path], schema: Schema, scratch: Path
    ) -> list[Path]:
        """Copies of the staged files, without the records whose active rows stay."""
        own = {name: OWN[name] for name in (*KEYS, ID_COLUMN, columns.RAW_COLUMN, columns.PART_COLUMN)}
        none = stored_schema(own).empty_table()
        found = [none]
        for rows in self.read([*own, PARTITION_COLUMN, *superseded.more_columns]) if staged else ():
            stays = pc.and_not(pc.equal(rows[STATE_COLUMN], columns.ACTIVE), superseded(rows))
            found.append(superseded.after_moves(rows.filter(stays).select(list(own))))
        with writing(scratch):
            new = pa.concat_tables([none, *(_own_columns(file, own) for file in staged)])
        ids = edits.without_equals(new, pa.concat_tables(found))[ID_COLUMN].combine_chunks()

        def is_new(rows: pa.RecordBatch) -> pa.Array:
            return pc.is_in(rows[ID_COLUMN].cast(ids.type), ids)

        with writing(scratch):
            copies = [parquet.rewritten(file, accommodate(None, schema), scratch, is_new) for file in staged]
            return [file for file in copies if parquet.count_rows([file])]

    def _files_of_inputs(self, rows: pa.Table) -> list[str]:
        """Only these can have the rows' ids, which start with their input's."""
        inputs = set(rows[INPUT_COLUMN].unique().to_pylist())
        return [name for name in self.table.files if inputs & self.values_in(name, INPUT_COLUMN)]

    def _without_discarded(
        self, staged: Sequence[Path], schema: Schema, scratch: Path
    ) -> tuple[list[Path], pa.Table]:
        """Discarded records never reach a plan, but the rows that a query made of others do."""
        own = {name: OWN[name] for name in (*edits.REREADING, INPUT_COLUMN)}
        none = stored_schema(own).empty_table()
        tables = [_own_columns(file, own) for file in staged]
        new = pa.concat_tables([none, *tables])
        # A row that a query made is known by its content, whatever its input.
        names = self.table.files if pc.any(edits.is_made(new)).as_py() else self._files_of_inputs(new)
        names = [name for name in names if DISCARDED in self.values_in(name, STATE_COLUMN)]
        held = (rows.filter(pc.equal(rows[STATE_COLUMN], DISCARDED)) for rows in self.read(list(own), names))
        discarded = pa.concat_tables([none, *(rows.select(list(own)) for rows in held)])

        def is_new(rows: pa.RecordBatch) -> pa.Array:
            return pc.invert(edits.repeats(parquet.with_schema(rows, own), discarded))

        files = [
            parquet.rewritten(file, accommodate(None, schema), scratch, is_new)
            if pc.any(edits.repeats(rows, discarded)).as_py()
            else file
            for file, rows in zip(staged, tables, strict=True)
        ]
        return files, new

    def decide(
        self,
        changes: edits.Changes,
        added: pa.Table | None,
        *,
        marker: int,
        is_final: bool,
        awaits: int | None,
        run_id: str,
        scratch: Path,
    ) -> None:
        """A replay's or a discard's commit. Unless it is final, it holds once the good table has `marker`."""

        def edit(rows: pa.Table) -> pa.Table:
            return edits.settled(changes(rows), has_landed=True) if is_final else changes(rows)

        staged, schema = [], {**columns.FOR_REPLAY, **columns.RESOLVED}
        if added is not None:
            schema = {**schema_of(added.schema), **schema}
            rows = parquet.with_schema(added, schema)
            staged.append(
                _written([edits.settled(rows, has_landed=True) if is_final else rows], schema, scratch)
            )
        transactions = {DECIDED: marker, **({SETTLED: marker} if is_final else {})}
        keys = [ID_COLUMN, columns.CORRECTION_COLUMN, *edits.SETTLING]
        schema = {**(self.table.schema or {}), **schema}
        self._commit(edit, keys, staged, schema, transactions, awaits, run_id, scratch)

    def settle(self, run_id: str, scratch: Path) -> None:
        """Store the outcome of a replay, which every other commit does too."""
        if self.is_unsettled:
            self._commit(
                lambda rows: rows, [STATE_COLUMN], (), self.table.schema or {}, {}, None, run_id, scratch
            )

    def _commit(
        self,
        edit: Edit,
        keys: Sequence[str],
        staged: Sequence[Path],
        schema: Schema,
        transactions: dict[str, int],
        awaits: int | None,
        run_id: str,
        scratch: Path,
        spared: Collection[str] = (),
    ) -> list[Location]:
        """`keys` are the columns that tell whether the edit changes a file. It changes none of `spared`."""
        table, removed, remainders, is_deciding = self.table, [], [], DECIDED in transactions
        later = {**columns.FOR_REPLAY, **columns.RESOLVED} if is_deciding or self.decided else {}
        held, schema = {**(table.schema or {}), **later}, {**schema, **later}
        transactions = {**({SETTLED: self.decided or 0} if self.is_unsettled else {}), **transactions}
        transactions |= {} if awaits is None else {AWAITS: awaits}
        with writing(table.path):
            for name in (one for one in table.files if one not in spared):
                before = self._stored(name, keys)
                if (after := edit(self._settled(before))).equals(before):
                    continue
                removed.append(name)
                if after.num_rows:
                    with table.file(name).on_disk() as file:
                        remainders.append(
                            _edited(file, held, lambda rows: edit(self._settled(rows)), scratch)
                        )
        is_unchanged = table.schema is not None and not staged and not removed
        if is_unchanged and not transactions:
            return []
        stays = is_unchanged or len(removed) < len(table.files) or remainders
        added = table.commit(
            [*remainders, *staged],
            removed=removed,
            schema=accommodate(
                table.schema if stays else None, {} if is_unchanged and not is_deciding else schema
            ),
            marker=table.next_marker(),
            run_id=run_id,
            scratch=scratch,
            transactions=transactions or None,
            statistics_of=(DELIVERY_COLUMN, "_lakelogic_processed_at", STATE_COLUMN),
        )
        return added[len(remainders) :]


def _own_columns(file: Path, own: Schema) -> pa.Table:
    present = [name for name in pq.read_schema(str(file)).names if name in own]
    return parquet.with_schema(pq.read_table(str(file), columns=present), own)


def _edited(file: Path, schema: Schema, edit: Edit, folder: Path) -> Path:
    return _written(map(edit, parquet.read(file, schema)), schema, folder)


def _written(tables: Iterable[pa.Table], schema: Schema, folder: Path) -> Path:
    file = folder / f"part-00000-{uuid.uuid4().hex}.parquet"
    with writing(folder):
        parquet.write(file, tables, schema)
    return file
