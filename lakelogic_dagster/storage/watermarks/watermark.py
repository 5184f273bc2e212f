"""Taking the new rows of a table or a database by a column that rises.

A load reads from a floor: the greatest value so far, less the lookback. Its mark has a fingerprint of each
row from that floor up, so the next one can read those again and take only what it has not seen. Below the
floor it has counts of the column's values, which show a row that was inserted there later.

A mark counts only rows that were loaded, so one that is committed between two queries shows next time.
"""

import datetime
import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import NULL, TEXT
from lakelogic_dagster.errors import LakeLogicError, SourceError
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.sources.batch.spooled_input import SpooledInput
from lakelogic_dagster.sources.inputs import Delivery, Input, InputSchema, short_digest
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.tables.table_changes import RewrittenError
from lakelogic_dagster.sources.value_range import ValueRange
from lakelogic_dagster.sources.values import row_hashes
from lakelogic_dagster.sources.values.row_hashes import MICROSECOND
from lakelogic_dagster.storage.watermarks.histogram import Histogram, HistogramChange, hashed
from lakelogic_dagster.storage.watermarks.source_rows import SourceRows, is_below
from lakelogic_dagster.storage.watermarks.state import LoadedRows, WatermarkState, loaded_rows


class Watermark:
    """Chooses the rows of a source that earlier loads have not taken."""

    def __init__(self, contract: Contract, read_options: ReadOptions) -> None:
        self._field, self._source = contract.source.watermark_field or "", contract.source
        self._read_options, self._appends = read_options, not contract.is_keyed
        # Without a key, a masked value could be guessed from its row's fingerprint.
        masks = any(one.masking for one in contract.fields)
        secret = os.environ.get(SECRET_VARIABLE, "") if masks else ""
        if masks and not secret:
            raise LakeLogicError(
                f"{contract.name}: a watermark keeps a hash of each row, from which a masked value could be "
                f"guessed. Set ${SECRET_VARIABLE} to a long random text, the same for every run."
            )
        self._key = hashlib.sha256(secret.encode()).digest() if secret else b""
        self._key_id = short_digest("watermark", secret)[:4] if secret else ""

    def first(self, source: Input) -> Delivery:
        """All the rows, and the mark that they leave."""
        mark = WatermarkState(self._field, self._key_id, recorded=0 if self._appends else None)
        if not (rows := self._rows(source, mark)):
            return Delivery(source, mark=mark.as_bytes(), is_whole=True)
        # A database would be asked again, and might have changed.
        values = self._values(source, rows) if source.has_versions else rows
        mark = replace(mark, is_time=rows.is_time, floor=self._floor(values, None), columns=rows.columns)
        mark = replace(mark, counts=self._counts(values, mark))
        if not self._appends:
            recent = replace(rows, source=source.within(mark.span)) if source.has_versions else rows
            return Delivery(
                source, mark=replace(mark, seen=recent.seen(mark.floor)).as_bytes(), is_whole=True
            )
        every, seen = rows.fingerprints_and_seen(mark.floor)
        loaded = LoadedRows(rows.columns, every)
        mark = replace(mark, seen=seen, recorded=loaded.rows)
        return Delivery(source, mark=mark.as_bytes(), loaded_rows=loaded.as_bytes() or None, is_whole=True)

    def after(
        self,
        source: Input,
        stored: bytes,
        earlier_records: Callable[[], Iterable[bytes]],
        last: Content | None = None,
    ) -> Delivery | None:
        """The rows that no load has seen, or no rows if only the mark must change. Raises `RewrittenError`.

        `earlier_records` gives `loaded_rows` of each delivery since the first, and is called for late rows.
        `last` is the content of the delivery that left the mark.
        """
        earlier = WatermarkState.of(stored)
        if not matches(earlier.column, [self._field]):
            raise RewrittenError(f"was loaded by the watermark '{earlier.column}'")
        if earlier.key_id != self._key_id:
            raise RewrittenError(f"was loaded with other masking, or another ${SECRET_VARIABLE}")
        if not (rows := self._rows(source.within(earlier.span), earlier)):
            return None
        values = self._values(source, rows) if earlier.floor is not None else rows
        is_counted = earlier.counts is not None or earlier.floor is None
        if not is_counted and last and (then := source.as_it_was(last)):
            # A table is not read until it changes, and that change may be a late row.
            with suppress(FileNotFoundError, SourceError):
                earlier = replace(earlier, counts=self._counts(self._values(then, rows), earlier))
        counts, change = self._compared(values, earlier)
        if change.may_have_grown:
            # Without bounds, so that a database is asked anew. All that follows is of that one moment.
            whole = source.within(ValueRange(self._field))
            if not self._appends:
                return replace(self.first(whole), notice=self._why_whole(source, change))
            if not (rows := self._rows(whole, earlier)):
                return None
            if not source.has_versions:
                counts, change = self._compared(values := rows, earlier)
        mark, handed_on = self._with_records(replace(earlier, counts=counts), values, change)
        rows = rows.where(lambda positions: self._may_be_new(positions, mark, change))
        is_old = rows.are_below(mark.floor)
        late = _loaded(mark, [*earlier_records(), handed_on]) if is_old.true_count else []
        mark, new, loaded = self._take(rows, mark, is_old, late)
        if not (new.true_count or handed_on) and change.is_empty and is_counted:
            return None
        # A database can give the same result twice, with other rows in between.
        content = rows.source.content
        if not source.has_versions:
            content = Content(short_digest(content.digest, hashlib.sha256(stored).hexdigest()))
        return Delivery(
            SpooledInput(source, rows.input_schema, rows.chosen(new), content),
            notice=self._notice(source, pc.and_(new, is_old).true_count, change, mark),
            mark=mark.as_bytes(),
            loaded_rows=handed_on + loaded or None,
        )

    def _rows(self, source: Input, earlier: WatermarkState) -> SourceRows | None:
        if (input_schema := source.inspect(self._read_options)).is_placeholder or not input_schema.columns:
            return None
        if earlier.seen or earlier.floor is not None:
            _require_columns(earlier.columns, input_schema)
        return SourceRows(
            source, input_schema, self._field, self._is_time(source, input_schema, earlier), self._key
        )

    def _values(self, source: Input, rows: SourceRows) -> SourceRows:
        """The watermark's column alone, where the source can leave out the others."""
        names = [name for name, _ in rows.input_schema.columns]
        narrow = source.only_column(matches(self._field, names)[0])
        return replace(rows, source=narrow, input_schema=narrow.inspect(self._read_options))

    def _floor(self, rows: SourceRows, earlier: float | None) -> float | None:
        """It never falls, as the rows below it have no fingerprints in the mark."""
        if (greatest := rows.greatest()) is None:
            return earlier
        back = self._source.lookback_for(is_time=rows.is_time)
        floor = greatest - (back / MICROSECOND if isinstance(back, datetime.timedelta) else back)
        return floor if earlier is None else max(floor, earlier)

    def _counts(self, values: SourceRows, mark: WatermarkState) -> Histogram:
        expected = mark.counts.rows if mark.counts else sum(map(len, values.between(None, mark.floor)))
        return Histogram.of(values.hashes(None, mark.floor), expected)

    def _compared(self, values: SourceRows, earlier: WatermarkState) -> tuple[Histogram, HistogramChange]:
        """A mark without counts takes them as they are."""
        counts = self._counts(values, earlier)
        return counts, counts.since(earlier.counts or counts)

    def _with_records(
        self, mark: WatermarkState, values: SourceRows, change: HistogramChange
    ) -> tuple[WatermarkState, bytes]:
        """The mark with what is known of rows that no record has, and a record of those that it has seen."""
        if not self._appends:
            return replace(mark, recorded=None, recorded_from=None), b""
        handed_on = LoadedRows(mark.columns, mark.seen if mark.recorded is None else b"")
        if mark.recorded is None:
            mark = replace(mark, recorded=handed_on.rows, recorded_from=mark.floor)
        elif change.is_empty:
            return mark, b""
        rows, has_grown = 0, False
        for positions in values.between(None, mark.recorded_from):
            rows += len(positions)
            has_grown |= change.grown is not None and self._has_grown(positions, change).true_count > 0
        if has_grown or (change.grown is None and rows > mark.unrecorded_rows):
            problem = (
                f"This table is not up to date, because {values.source.name} has new rows whose "
                f"'{self._field}' is among those loaded before fingerprints were kept, and they cannot be "
                "told from the loaded ones. Run a full refresh to rebuild the table from the source."
            )
            mark = replace(mark, problem=problem)
        return replace(mark, unrecorded_rows=rows), handed_on.as_bytes()

    def _has_grown(self, positions: pa.Array, change: HistogramChange) -> pa.Array:
        if change.grown is None:
            return pa.repeat(True, len(positions))
        return pc.is_in(hashed(positions.fill_null(0.0), self._key), change.grown)

    def _may_be_new(self, positions: pa.Array, mark: WatermarkState, change: HistogramChange) -> pa.Array:
        is_recent = pc.invert(is_below(positions, mark.floor))
        if not change.may_have_grown:
            return is_recent
        is_late = pc.and_not(self._has_grown(positions, change), is_below(positions, mark.recorded_from))
        return pc.or_(is_recent, is_late)

    def _take(
        self, rows: SourceRows, mark: WatermarkState, is_old: pa.Array, loaded: Sequence[LoadedRows]
    ) -> tuple[WatermarkState, pa.Array, bytes]:
        """The next mark, which of the rows are new, and the load's record of those."""
        current, is_new = rows.fingerprints(rows.columns), pa.repeat(True, len(is_old))
        recent = (pc.invert(is_old), LoadedRows(mark.columns, mark.seen))
        for applies, known in (recent, *((is_old, one) for one in loaded)):
            if known.rows:
                _require_columns(known.columns, rows.input_schema)
                is_same = set(known.columns) == set(rows.columns)
                found = current if is_same else rows.fingerprints(known.columns)
                found = pc.if_else(pc.and_(applies, is_new), found, None)
                is_new = pc.and_(is_new, row_hashes.unmatched(found, row_hashes.as_array(known.digests)))
        if not is_new.true_count:
            return mark, is_new, b""
        assert mark.counts is not None
        floor = self._floor(rows, mark.floor)
        taken = LoadedRows(rows.columns, row_hashes.as_bytes(current.filter(is_new)))
        mark = replace(
            mark,
            is_time=rows.is_time,
            floor=floor,
            columns=rows.columns,
            recorded=None if mark.recorded is None else mark.recorded + taken.rows,
            seen=row_hashes.as_bytes(current.filter(pc.invert(rows.are_below(floor)))),
            counts=mark.counts.plus(rows.hashes(mark.floor, floor)),
        )
        return mark, is_new, taken.as_bytes() if self._appends else b""

    def _why_whole(self, source: Input, change: HistogramChange) -> str:
        what = "too many changes to rule out new rows" if change.grown is None else "new rows"
        return f"{source.name} has {what} behind the watermark '{self._field}', so it was read in full."

    def _notice(
        self, source: Input, late_rows: int, change: HistogramChange, mark: WatermarkState
    ) -> str | None:
        if not change.may_have_grown:
            return None
        notice = f"{self._why_whole(source, change)} Late rows loaded: {late_rows:,}."
        if mark.problem:
            notice += f" {mark.problem}"
        elif change.grown is None and mark.unrecorded_rows:
            notice += (
                " Those from before fingerprints were kept were only counted; their number did not grow."
            )
        return notice

    def _is_time(self, source: Input, input_schema: InputSchema, earlier: WatermarkState) -> bool:
        names = [name for name, _ in input_schema.columns]
        if (at := earlier.span.position_in(names)) is None:
            raise SourceError(
                f"{source.name}: source.watermark_field is '{self._field}', and no single column is called "
                f"that.{suggest(self._field, names)}"
            )
        stored, declared = input_schema.columns[at][1], self._read_options.fields.get(self._field, NULL)
        typed = next((one for one in (declared, stored) if one.is_temporal or one.is_number), None)
        if not typed and stored not in (TEXT, NULL):
            raise SourceError(
                f"{source.name}: '{self._field}' is {stored}. A watermark is a time or a number."
            )
        lookback = self._source.lookback_amount
        by_lookback = None if lookback is None else isinstance(lookback, datetime.timedelta)
        is_time = typed.is_temporal if typed else earlier.is_time if by_lookback is None else by_lookback
        if by_lookback not in (None, is_time):
            example = "2 hours" if is_time else "1000"
            raise SourceError(
                f"{source.name}: '{self._field}' is {typed}. Write source.lookback as in {example}."
            )
        if earlier.floor is not None and is_time != earlier.is_time:
            raise RewrittenError(f"has another type of '{self._field}' than when it was loaded")
        return is_time


def _require_columns(columns: Sequence[str], input_schema: InputSchema) -> None:
    if lost := set(columns).difference(name for name, _ in input_schema.columns):
        raise RewrittenError(f"no longer has the column '{min(lost)}'")


def _loaded(mark: WatermarkState, records: Iterable[bytes]) -> list[LoadedRows]:
    loaded = loaded_rows(records)
    if sum(one.rows for one in loaded) < (mark.recorded or 0):
        raise RewrittenError("has rows behind its watermark, and the record of those loaded is incomplete")
    return loaded
