"""One read of a source, as a watermark sees it: where each row stands, and its fingerprint."""

import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.sources.batch.spooled_input import SpooledInput
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema, numbered
from lakelogic_dagster.sources.value_range import ValueRange
from lakelogic_dagster.sources.values import row_hashes
from lakelogic_dagster.sources.values.row_hashes import EPOCH, MICROSECOND
from lakelogic_dagster.storage.watermarks.histogram import hashed


@dataclass(frozen=True)
class SourceRows:
    """One read of a source, with each row's watermark and hash."""

    source: Input
    input_schema: InputSchema
    # The watermark's.
    column: str
    is_time: bool
    key: bytes

    @property
    def columns(self) -> list[str]:
        """Without those of lineage, which change whenever a row is written again."""
        names = (name for name, _ in self.input_schema.columns)
        return [name for name in names if not name.startswith("_lakelogic_") or name == self.column]

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunk in numbered(self.source.chunks(self.input_schema)) if chunk.rows)

    def positions(self) -> Iterator[pa.Array]:
        return map(self._positions, self.chunks())

    def greatest(self) -> float | None:
        # One row dated 2099 must not hide all that follow it.
        now = (datetime.datetime.now(datetime.UTC).replace(tzinfo=None) - EPOCH) / MICROSECOND
        past = (one.filter(pc.less_equal(one, now)) if self.is_time else one for one in self.positions())
        found = (pc.max(values).as_py() for values in past)
        return max((value for value in found if value is not None), default=None)

    def between(self, low: float | None, high: float | None) -> Iterator[pa.Array]:
        """The positions that are from the first floor up, and below the second."""
        for values in self.positions() if high is not None else ():
            yield values.filter(pc.and_not(is_below(values, high), is_below(values, low)))

    def hashes(self, low: float | None, high: float | None) -> Iterator[pa.Array]:
        return (hashed(values, self.key) for values in self.between(low, high))

    def where(self, is_wanted: Callable[[pa.Array], pa.Array]) -> "SourceRows":
        """Those whose positions are wanted, put by so that they come in the same order each time."""
        chunks = (chunk.where(is_wanted(self._positions(chunk))) for chunk in self.chunks())
        return replace(self, source=SpooledInput(self.source, self.input_schema, chunks, self.source.content))

    def chosen(self, is_chosen: pa.Array) -> Iterator[Chunk]:
        before = 0
        for chunk in self.chunks():
            yield chunk.where(is_chosen.slice(before, chunk.rows))
            before += chunk.rows

    def are_below(self, floor: float | None) -> pa.Array:
        return pa.chunked_array(
            [is_below(one, floor) for one in self.positions()], pa.bool_()
        ).combine_chunks()

    def fingerprints(self, columns: Sequence[str]) -> pa.Array:
        return row_hashes.as_array(b"".join(self._fingerprints(one, columns) for one in self.chunks()))

    def fingerprints_and_seen(self, floor: float | None) -> tuple[bytes, bytes]:
        """Those of all rows and of the rows that are not below the floor, from one pass."""
        every, seen = [], []
        for chunk in self.chunks():
            every.append(self._fingerprints(chunk, self.columns))
            is_seen = pc.invert(is_below(self._positions(chunk), floor))
            seen.append(row_hashes.as_bytes(row_hashes.as_array(every[-1]).filter(is_seen)))
        return b"".join(every), b"".join(seen)

    def seen(self, floor: float | None) -> bytes:
        """The fingerprints of the rows that are not below the floor."""
        chunks = (one.where(pc.invert(is_below(self._positions(one), floor))) for one in self.chunks())
        return b"".join(self._fingerprints(chunk, self.columns) for chunk in chunks if chunk.rows)

    def _fingerprints(self, chunk: Chunk, columns: Sequence[str]) -> bytes:
        spelled = list(chunk.columns)
        for at, own in self.input_schema.stands_for.items():
            spelled[at] = row_hashes.as_if_typed(spelled[at], own)
        pairs = zip(self.input_schema.columns, spelled, strict=True)
        cells = {name: (values, datatype) for (name, datatype), values in pairs if name in columns}
        malformed = pa.nulls(chunk.rows) if chunk.texts is None else chunk.texts
        return row_hashes.fingerprints({**cells, "": (malformed, TEXT)}, self.key)

    def _positions(self, chunk: Chunk) -> pa.Array:
        if (at := ValueRange(self.column).position_in(name for name, _ in self.input_schema.columns)) is None:
            raise SourceError(f"{self.source.name}: it lost '{self.column}' during the run. Run again.")
        name, datatype = self.input_schema.columns[at]
        values = row_hashes.positions(chunk.columns[at], datatype, is_time=self.is_time)
        if chunk.texts is None or chunk.texts.null_count == chunk.rows:
            return values
        # A malformed row has no cells here, yet its database counts it and selects it by its value.
        cells = pa.array([text and _cell(text, name) for text in chunk.texts.to_pylist()], pa.string())
        return pc.coalesce(values, row_hashes.positions(cells, TEXT, is_time=self.is_time))


def is_below(positions: pa.Array, floor: float | None) -> pa.Array:
    """Never a row without a value, which may arrive at any time."""
    return pa.repeat(False, len(positions)) if floor is None else pc.less(positions, floor).fill_null(False)


def _cell(record: str, name: str) -> str | None:
    with suppress(ValueError, TypeError, KeyError):
        return str(json.loads(record)[name])
    return None
