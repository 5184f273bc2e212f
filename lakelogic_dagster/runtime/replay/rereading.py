"""A masked record's values, from the input that it was read from."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.plan.source_shape import RECORD
from lakelogic_dagster.sources.batch.batch import Batch
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.inputs import Delivery, Input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.values import raw_records
from lakelogic_dagster.storage.quarantine.entries import QuarantineEntry
from lakelogic_dagster.storage.quarantine.stored_decisions import is_version, unchanged_records

# The inputs at a path, or without one, those of the contract's source.
Find = Callable[[str | None], Sequence[Input]]

_INSTEAD = "Give their masked values as corrections, or deliver them again and discard these"


def masked_columns(entry: QuarantineEntry) -> list[str]:
    return [name for name in entry.reading.columns if name in entry.reading.masked]


def reread(
    entries: Sequence[QuarantineEntry], find: Find, read_options: ReadOptions
) -> dict[str, dict[str, Any] | str]:
    """For entries of one input, by id: the values of the masked cells, or why they cannot be had."""
    name = entries[0].source
    if entries[0].reading.content is None:
        return _all(entries, f"They are masked, and {name} cannot be read again. {_INSTEAD}.")
    if (located := _located(entries, find, read_options)) is None:
        return _all(entries, f"They are masked, and {name} is gone or has changed. {_INSTEAD}.")
    source, records = located
    is_there = unchanged_records(source, read_options)
    found = _all(entries, f"They are masked, and {name} no longer reads as it did. {_INSTEAD}.")
    for entry in entries:
        cells, masked = records.get(entry.row or 0, {}), masked_columns(entry)
        # Folder columns depend on the path by which the file is found.
        others = entry.reading.columns.keys() - {*masked, *entry.reading.folders}
        own = {name: cells.get(name) for name in others}
        values = {name: cells.get(name, entry.reading.folders.get(name)) for name in masked}
        if cells and is_there(entry) and raw_records.identity(own.items()) == entry.content_in(others):
            found[entry.id] = values
    return found


def _all(entries: Sequence[QuarantineEntry], reason: str) -> dict[str, dict[str, Any] | str]:
    return dict.fromkeys((entry.id for entry in entries), reason)


def _located(
    entries: Sequence[QuarantineEntry], find: Find, read_options: ReadOptions
) -> tuple[Input, dict[int, dict[str, Any]]] | None:
    """The input as it is, else as it was, and the entries' records in it by number."""
    first, numbers = entries[0], {entry.row or 0 for entry in entries}
    assert first.reading.content is not None
    file_name = (first.source or "").rpartition("/")[2]
    for path in (first.source, None):
        with contextlib.suppress(LakeLogicError):
            # Where a folder has a masked value, no other folder's file will do.
            ending = first.source if "=~" in (first.source or "") else f"/{file_name}"
            for source in (one for one in find(path) if f"/{one.name}".endswith(ending or "")):
                with reading(source, read_options):
                    is_there = unchanged_records(source, read_options)
                    if not all(map(is_there, entries)):
                        earlier = source.as_it_was(Content(*first.reading.content))
                        if earlier and is_version(first, earlier):
                            return earlier, _records(earlier, numbers, read_options)
                    if any(map(is_there, entries)):
                        return source, _records(source, numbers, read_options)
    return None


def _records(source: Input, numbers: set[int], read_options: ReadOptions) -> dict[int, dict[str, Any]]:
    batch, found = Batch([Delivery(source)], read_options), {}
    for table in batch.tables():
        for row in table.filter(pc.is_in(table[RECORD.name], pa.array(numbers, pa.int64()))).to_pylist():
            cells = ((one.spellings[0], row[one.as_written.name]) for one in batch.shape.columns)
            found[row[RECORD.name]] = {name: value for name, value in cells if name is not None}
    return found
