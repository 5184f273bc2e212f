"""Telling which quarantined rows stand for the same record. Each takes a table with the columns it names."""

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.plan.flow.exploded_rows import OF_QUERY
from lakelogic_dagster.plan.quarantine_columns import (
    ID_COLUMN,
    PART_COLUMN,
    RAW_COLUMN,
    ROW_COLUMN,
    SOURCE_COLUMN,
)

COMPARED = (ID_COLUMN, SOURCE_COLUMN, ROW_COLUMN, PART_COLUMN, RAW_COLUMN)


def record_of(rows: pa.Table, *more: str) -> pa.ChunkedArray:
    return joined(*(rows[name] for name in (SOURCE_COLUMN, RAW_COLUMN, *more)))


def joined(*columns: pa.ChunkedArray) -> pa.ChunkedArray:
    texts = (column.cast(pa.large_string()).fill_null("") for column in columns)
    return pc.binary_join_element_wise(*texts, pa.scalar("\0", pa.large_string()))


def is_among(values: pa.ChunkedArray, others: pa.ChunkedArray) -> pa.Array:
    return pc.is_in(values, others.combine_chunks())


def is_made(rows: pa.Table) -> pa.Array:
    """Which rows a query made of others."""
    of_query = pc.match_substring(rows[PART_COLUMN], OF_QUERY).fill_null(False)
    return pc.or_(rows[ROW_COLUMN].is_null(), of_query)


def were_discarded(rows: pa.Table, discarded: pa.Table) -> pa.Array:
    """A row that a query made is known by its content, whatever its input."""
    is_alike = is_among(record_of(rows, PART_COLUMN), record_of(discarded, PART_COLUMN))
    return pc.or_(is_among(rows[ID_COLUMN], discarded[ID_COLUMN]), pc.and_(is_made(rows), is_alike))


def without_equals(rows: pa.Table, others: pa.Table) -> pa.Table:
    """Each of the others takes one row away: that with its id, else its record in place, else anywhere.

    Records can look alike, as they do when masked, and still be rows of their own.
    """
    keys = (
        lambda one: one[ID_COLUMN],
        lambda one: record_of(one, PART_COLUMN, ROW_COLUMN),
        lambda one: record_of(one, PART_COLUMN),
    )
    for key in keys:
        ours, theirs = _numbered(key(rows)), _numbered(key(others))  # type: ignore[no-untyped-call]
        rows = rows.filter(pc.invert(is_among(ours, theirs)))
        others = others.filter(pc.invert(is_among(theirs, ours)))
    return rows


def _numbered(keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each with the number of equal ones before it."""
    if not len(keys):
        return keys
    before = pc.subtract(pc.rank(keys, tiebreaker="first"), pc.rank(keys, tiebreaker="min"))
    return joined(keys, before)
