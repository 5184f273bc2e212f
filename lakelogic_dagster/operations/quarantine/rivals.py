"""The published rows that a replayed row would collide with: newer ones of its key, and its duplicates."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.arrow_types import from_arrow
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import BOOLEAN, TEXT, TIMESTAMP, DataType
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.operations.quarantine.trial import Trial
from lakelogic_dagster.plan import keyed, positions, scd2
from lakelogic_dagster.plan.shape import INPUT, RECORD
from lakelogic_dagster.runtime.publish.key_log import numbered, sightings_of
from lakelogic_dagster.sources.conforming import conformed
from lakelogic_dagster.sources.values import as_json, as_text
from lakelogic_dagster.sql import grammar
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.quarantine.entries import position
from lakelogic_dagster.storage.tables.rows import FileRows

Key = tuple[str | None, ...]
Rows: TypeAlias = pa.Table | pa.RecordBatch


class Rivals:
    """Rows are named by their position among a trial's good ones."""

    def __init__(self, contract: Contract, publisher: Committer, trial: Trial) -> None:
        self._contract, self._publisher, self._trial = contract, publisher, trial
        self._ranking = positions.ranking(contract, trial.plan.good_schema)
        self._key, self._time, self._rank = (
            numbered(trial.plan, group) for group in (positions.KEY, positions.TIME, positions.RANK)
        )
        self.superseded: set[int] = set()
        # Those that may or may not be published safely, each with what is not known.
        self.doubtful: dict[int, str] = {}
        if trial.good.num_rows:
            if contract.is_keyed:
                self._find_newer()
            self._find_duplicates()

    def _find_newer(self) -> None:
        contract, trial = self._contract, self._trial
        names = [one.name for one in trial.publication.work.batch.shape.inputs]
        inputs = list(zip(names, trial.times, strict=True))
        ours = [self._sighting(row, inputs) for row in trial.good.to_pylist()]
        by_key, gone = _by_key(trial.good, self._key), self._maybe_deleted()
        known: set[datetime.datetime] = set()
        for about, batches in sightings_of(contract, trial.plan, self._publisher).read():
            inputs = [(name, datetime.datetime.fromisoformat(began)) for name, began in about.inputs]
            known.update(began for _, began in inputs if not about.is_replay)
            for key, row in _having(batches, self._key, by_key):
                theirs = self._sighting(row, inputs)
                self.superseded.update(at for at in by_key[key] if self._beats(theirs, ours[at], at in gone))
        if unknown := {at for at, one in enumerate(ours) if one["position"][0] not in known}:
            # With a change time, the write itself puts a row in its place, but for a tie.
            tied = [*contract.business_key, *filter(None, [contract.change_time_field])]
            stored = {at for at, _ in self._in_table(tied, nulls_are_equal=True)}
            doubt = "The table has a row with their key, and nothing records which is newer."
            self.doubtful |= dict.fromkeys(unknown & stored, doubt)
            doubt = "Their key may have been deleted since, and nothing records whether it was."
            self.doubtful |= dict.fromkeys(unknown & gone, doubt)

    def _maybe_deleted(self) -> set[int]:
        """The rows that would bring their key back, as the table has no trace of a later delete."""
        contract, good = self._contract, self._trial.good
        if not contract.source.cdc_op_field:
            return set()
        everyone, key = set(range(good.num_rows)), contract.business_key
        if contract.strategy != "scd2" or not contract.change_time_field:
            return everyone - {at for at, _ in self._in_table(key)}
        times = good[self._value(contract.change_time_field)].to_pylist()
        marks = (contract.materialization.scd2.current_flag_field, scd2.DELETED_AT)
        return everyone - {
            at
            for at, (is_current, deleted) in self._in_table(key, marks)
            if _read(is_current, BOOLEAN)
            or (deleted and _read(deleted, TIMESTAMP) >= _read(times[at], TIMESTAMP))
        }

    def _sighting(
        self, row: Mapping[str, Any], inputs: Sequence[tuple[str, datetime.datetime]]
    ) -> dict[str, Any]:
        name, began = inputs[row[INPUT.name] or 0]
        return {**row, "position": position(began, name, row[RECORD.name] or 0)}

    def _beats(self, theirs: Mapping[str, Any], ours: Mapping[str, Any], is_gone: bool) -> bool:
        is_later = bool(theirs["position"] > ours["position"])
        if self._ranking and theirs["position"][0] == ours["position"][0]:
            if rank := _compared(theirs, ours, self._rank, is_descending=self._ranking.is_descending):
                return rank > 0
            return is_later
        time = _compared(theirs, ours, self._time)
        # A history has a place for an earlier change, unless it has lost the delete that followed.
        if self._contract.strategy == "scd2" and not is_gone:
            return is_later and not time
        return time > 0 if time else is_later

    def _find_duplicates(self) -> None:
        contract, schema = self._contract, self._trial.plan.good_schema
        key = set(map(squeezed_key, contract.business_key))
        for step in positions.deduplications(contract):
            # Duplicates that share the table's key are the merge's to settle.
            shares_key = not step.on or (key <= set(map(squeezed_key, step.on)) and not step.sort_by)
            if contract.is_keyed and (shares_key or step == self._ranking):
                continue
            if missing := [name for name in step.on if not matches(name, schema)]:
                doubt = f"They may repeat published rows, which lack '{missing[0]}' to tell by."
                self.doubtful |= dict.fromkeys(range(self._trial.good.num_rows), doubt)
                continue
            doubt = (
                f"The table has a row with the same {', '.join(step.on) or 'values'}, which is deduplicated."
            )
            columns = step.on or keyed.content_columns(contract, schema)
            self.doubtful |= {at: doubt for at, _ in self._in_table(columns, nulls_are_equal=not step.on)}

    def _value(self, name: str) -> str:
        good = self._trial.plan.good_schema
        return f"{positions.VALUE}{list(good).index(keyed.spelled(name, good))}"

    def _in_table(
        self, columns: Sequence[str], wanted: Sequence[str] = (), *, nulls_are_equal: bool = False
    ) -> list[tuple[int, list[Any]]]:
        """A row for each stored one that equals it in these columns, with that one's `wanted` values."""
        table, schema = self._publisher.table, self._publisher.table.schema or {}
        columns = list(dict.fromkeys(keyed.spelled(name, self._trial.plan.good_schema) for name in columns))
        by_key = _by_key(self._trial.good, list(map(self._value, columns)))
        by_key = {key: rows for key, rows in by_key.items() if nulls_are_equal or None not in key}
        stored = {name: schema.get(keyed.spelled(name, schema), TEXT) for name in (*columns, *wanted)}
        own = [column.name for column in keyed.Rows(stored).columns.values()]
        files = (
            FileRows(table.file(one.name), one.size, 0, 0, one.partition, stored) for one in table.data_files
        )
        with writing(table.path):
            found = _having((rows for file in files for rows in file.tables()), own[: len(columns)], by_key)
            return [
                (at, [row[one] for one in own[len(columns) :]]) for key, row in found for at in by_key[key]
            ]


def _read(value: Any, datatype: DataType) -> Any:
    return grammar.read_constant(as_text(value) or "", datatype)


def _texts(rows: Rows, name: str) -> pa.Array:
    """A key is the same key after its type has changed."""
    return conformed(conformed(rows[name], from_arrow(rows[name].type)), TEXT)


def _keys(rows: Rows, names: Sequence[str]) -> Iterator[Key]:
    return zip(*(_texts(rows, name).to_pylist() for name in names), strict=True)


def _by_key(rows: Rows, names: Sequence[str]) -> dict[Key, list[int]]:
    found = defaultdict(list)
    for at, key in enumerate(_keys(rows, names)):
        found[key].append(at)
    return found


def _having(
    batches: Iterable[Rows], names: Sequence[str], keys: Mapping[Key, object]
) -> Iterator[tuple[Key, dict[str, Any]]]:
    values = [pa.array({key[at] for key in keys}, pa.large_string()) for at in range(len(names))]
    for rows in batches:
        for name, wanted in zip(names, values, strict=True):
            rows = rows.filter(pc.is_in(_texts(rows, name), wanted))
        yield from (
            (key, row) for key, row in zip(_keys(rows, names), rows.to_pylist(), strict=True) if key in keys
        )


def _compared(
    one: Mapping[str, Any], other: Mapping[str, Any], names: Sequence[str], *, is_descending: bool = True
) -> int:
    """Above 0 if the first comes out ahead. A missing value never does."""
    for left, right in ((one[name], other[name]) for name in names):
        if left != right:
            if left is None or right is None:
                return -1 if left is None else 1
            is_greater = as_json(left) > as_json(right) if isinstance(left, list | dict) else left > right
            return 1 if is_greater == is_descending else -1
    return 0
