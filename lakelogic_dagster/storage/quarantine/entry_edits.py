"""The ways in which a commit changes the quarantine's rows. Each takes a table with the columns it names."""

import datetime
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.plan.parts import OF_QUERY
from lakelogic_dagster.plan.quarantine import (
    ACTIVE,
    CORRECTION_COLUMN,
    ID_COLUMN,
    PART_COLUMN,
    RAW_COLUMN,
    RELEASED,
    REPROCESSED_COLUMN,
    RESOLUTION_COLUMN,
    RESOLVED,
    RESOLVED_AT_COLUMN,
    RESOLVED_BY_COLUMN,
    ROW_COLUMN,
    SOURCE_COLUMN,
    STATE_COLUMN,
)

SETTLING = (STATE_COLUMN, REPROCESSED_COLUMN, *RESOLVED)
REREADING = (*SETTLING, ID_COLUMN, SOURCE_COLUMN, ROW_COLUMN, PART_COLUMN, RAW_COLUMN, CORRECTION_COLUMN)
_READ_AGAIN = "its source was read again, and it did not fail"


def with_values(rows: pa.Table, chosen: pa.Array, values: Mapping[str, object]) -> pa.Table:
    """A value is one for all chosen rows, or an array with one for each row."""
    for name, value in values.items():
        own = rows[name]
        given = value if isinstance(value, pa.Array | pa.ChunkedArray) else pa.scalar(value, own.type)
        rows = rows.set_column(rows.column_names.index(name), name, pc.if_else(chosen, given, own))
    return rows


def settled(rows: pa.Table, *, has_landed: bool) -> pa.Table:
    """An active row with a time of resolution waits for a replay's good commit: with a resolution, to be
    released, and without, to count as an entry at all."""
    waits = pc.and_(pc.equal(rows[STATE_COLUMN], ACTIVE), rows[RESOLVED_AT_COLUMN].is_valid())
    leaves = pc.and_(waits, rows[RESOLUTION_COLUMN].is_valid())
    arrives = pc.and_not(waits, leaves)
    if not has_landed:
        return with_values(rows, leaves, dict.fromkeys(RESOLVED)).filter(pc.invert(arrives))
    rows = with_values(rows, arrives, dict.fromkeys(RESOLVED))
    return with_values(rows, leaves, {STATE_COLUMN: RELEASED, REPROCESSED_COLUMN: True})


@dataclass(frozen=True)
class Changes:
    """By `_lakelogic_row_id`: new values for some columns of a row, and the rows that go."""

    values: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    dropped: Collection[str] = ()

    def __call__(self, rows: pa.Table) -> pa.Table:
        rows = rows.filter(pc.invert(pc.is_in(rows[ID_COLUMN], pa.array(self.dropped, pa.large_string()))))
        for name in dict.fromkeys(name for values in self.values.values() for name in values):
            given = {key: values[name] for key, values in self.values.items() if name in values}
            places = pc.index_in(rows[ID_COLUMN], pa.array(list(given), pa.large_string()))
            new = pa.array(list(given.values()), rows[name].type).take(places)
            rows = with_values(rows, places.is_valid(), {name: new})
        return rows


@dataclass(frozen=True)
class Rereading:
    """What a run does to the rows that were there. A correction outlives the entry that it was made in."""

    superseded: Callable[[pa.Table], pa.Array]
    # The run's own rows.
    new: pa.Table
    # None unless the run goes on to publish.
    run_id: str | None
    now: datetime.datetime = field(default_factory=lambda: datetime.datetime.now(datetime.UTC))

    def __call__(self, rows: pa.Table) -> pa.Table:
        marked, is_back = self.superseded(rows), _is_among(rows[ID_COLUMN], self.new[ID_COLUMN])
        heirs = self.new.filter(self.new[CORRECTION_COLUMN].is_valid())
        has_heir = pc.or_(is_back, _is_among(_record(rows), _record(heirs)))
        lasts = pc.and_not(pc.and_(marked, rows[CORRECTION_COLUMN].is_valid()), has_heir)
        fails_again = pc.and_(pc.equal(rows[STATE_COLUMN], RELEASED), is_back)
        if self.run_id:
            released = {STATE_COLUMN: RELEASED, REPROCESSED_COLUMN: True, RESOLUTION_COLUMN: _READ_AGAIN}
            stamp = {RESOLVED_AT_COLUMN: self.now, RESOLVED_BY_COLUMN: self.run_id}
            rows = with_values(rows, lasts, released | stamp)
        return rows.filter(pc.invert(pc.or_(pc.and_not(marked, lasts), fails_again)))


def is_made(rows: pa.Table) -> pa.Array:
    """Which rows a query made of others."""
    of_query = pc.match_substring(rows[PART_COLUMN], OF_QUERY).fill_null(False)
    return pc.or_(rows[ROW_COLUMN].is_null(), of_query)


def repeats(rows: pa.Table, discarded: pa.Table) -> pa.Array:
    """Which of a run's rows have been discarded before."""
    is_alike = _is_among(_record(rows, PART_COLUMN), _record(discarded, PART_COLUMN))
    return pc.or_(_is_among(rows[ID_COLUMN], discarded[ID_COLUMN]), pc.and_(is_made(rows), is_alike))


def without_equals(rows: pa.Table, others: pa.Table) -> pa.Table:
    """Each of the others takes one row away: that with its id, else its record in place, else anywhere.

    Records can look alike, as they do when masked, and still be rows of their own.
    """
    for key in (_id, _record_in_place, lambda one: _record(one, PART_COLUMN)):
        ours, theirs = _numbered(key(rows)), _numbered(key(others))
        rows = rows.filter(pc.invert(_is_among(ours, theirs)))
        others = others.filter(pc.invert(_is_among(theirs, ours)))
    return rows


def _id(rows: pa.Table) -> pa.ChunkedArray:
    return rows[ID_COLUMN]


def _record_in_place(rows: pa.Table) -> pa.ChunkedArray:
    return _record(rows, PART_COLUMN, ROW_COLUMN)


def _numbered(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each with the number of equal ones before it."""
    if not len(keys):
        return keys
    before = pc.subtract(pc.rank(keys, tiebreaker="first"), pc.rank(keys, tiebreaker="min"))
    return _joined(keys, before)


def _record(rows: pa.Table, *more: str) -> pa.ChunkedArray:
    return _joined(*(rows[name] for name in (SOURCE_COLUMN, RAW_COLUMN, *more)))


def _joined(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = (column.cast(pa.large_string()).fill_null("") for column in columns)
    return pc.binary_join_element_wise(*texts, pa.scalar("\0", pa.large_string()))


def _is_among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.Array:
    return pc.is_in(values, others.combine_chunks())
