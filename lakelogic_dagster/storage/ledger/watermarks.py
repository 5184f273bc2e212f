"""Taking the new rows of a table or a database by a column that rises.

A load reads from a floor: the greatest value so far, less the lookback. It remembers a fingerprint of each
row from that floor up, so the next one can read those again and take only what it has not seen.
"""

import datetime
import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import NULL, TEXT
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import matches, suggest
from lakelogic_dagster.plan.shape import SECRET_VARIABLE
from lakelogic_dagster.sources import fingerprints
from lakelogic_dagster.sources.fingerprints import EPOCH, MICROSECOND
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.held import HeldInput
from lakelogic_dagster.sources.inputs import Chunk, Content, Delivery, Input, Survey, numbered, short_digest
from lakelogic_dagster.sources.spans import Span
from lakelogic_dagster.sources.table_log import RewrittenError

_EARLIEST = (datetime.datetime(1, 1, 2) - EPOCH) / MICROSECOND


@dataclass(frozen=True)
class Mark:
    column: str
    # Tells whether fingerprints were made with the same secret.
    key_id: str
    is_time: bool = True
    # None until a row has had a value.
    floor: float | None = None
    # Those that the fingerprints are of.
    columns: Sequence[str] = ()
    seen: Counter[bytes] = field(default_factory=Counter)

    def as_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name != "seen"}
        return json.dumps(header).encode() + b"\n" + b"".join(self.seen.elements())

    @classmethod
    def of(cls, stored: bytes) -> "Mark":
        header, _, rest = stored.partition(b"\n")
        starts = range(0, len(rest), fingerprints.SIZE)
        return cls(**json.loads(header), seen=Counter(rest[at : at + fingerprints.SIZE] for at in starts))

    @property
    def span(self) -> Span:
        """A little wider than the floor, which is rounded."""
        if self.floor is None:
            return Span(self.column)
        low = math.floor(math.nextafter(self.floor, -math.inf))
        if not self.is_time:
            return Span(self.column, numbers=(low, None) if abs(low) < 2**63 else None)
        moment = EPOCH + max(low, _EARLIEST) * MICROSECOND
        return Span(self.column, (moment, None), (moment.date(), None))


class Watermark:
    def __init__(self, contract: Contract, guide: Guide) -> None:
        self._field, self._lookback = contract.source.watermark_field or "", contract.source.lookback_amount
        self._guide = guide
        # Without a key, a masked value could be guessed from its row's fingerprint.
        masks = any(one.masking for one in contract.fields)
        secret = os.environ.get(SECRET_VARIABLE, "") if masks else ""
        self._key = hashlib.sha256(secret.encode()).digest() if secret else b""
        self._key_id = short_digest("watermark", secret)[:4] if secret else ""

    def first(self, source: Input) -> Delivery:
        """All the rows, and the mark that they leave."""
        survey = source.survey(self._guide)
        if survey.is_placeholder or not survey.columns:
            return Delivery(source, mark=Mark(self._field, self._key_id).as_bytes())
        mark = self._advanced(Mark(self._field, self._key_id), source, survey)
        # A database would be asked again, and might have changed.
        for chunk in (source.within(mark.span) if source.has_versions else source).chunks(survey):
            self._remember(mark, chunk, survey)
        return Delivery(source, mark=mark.as_bytes())

    def after(self, source: Input, stored: bytes) -> Delivery | None:
        """The rows that the load which left this mark did not see."""
        earlier = Mark.of(stored)
        if not matches(earlier.column, [self._field]):
            raise RewrittenError(f"was loaded by the watermark '{earlier.column}'")
        if earlier.key_id != self._key_id:
            raise RewrittenError(f"was loaded with other masking, or another ${SECRET_VARIABLE}")
        source = source.within(earlier.span)
        if (survey := source.survey(self._guide)).is_placeholder or not survey.columns:
            return None
        if earlier.seen and (lost := set(earlier.columns).difference(name for name, _ in survey.columns)):
            raise RewrittenError(f"no longer has the column '{min(lost)}'")
        mark = self._advanced(earlier, source, survey)
        # A database can give the same result twice, with other rows in between.
        content = source.content
        if not source.has_versions:
            content = Content(short_digest(content.digest, hashlib.sha256(stored).hexdigest()))
        new = HeldInput(source, survey, self._unseen(source, survey, earlier, mark), content)
        return Delivery(new, mark=mark.as_bytes()) if new.rows else None

    def _unseen(self, source: Input, survey: Survey, earlier: Mark, mark: Mark) -> Iterator[Chunk]:
        left = earlier.seen.copy()

        def is_new(fingerprint: bytes) -> bool:
            if left[fingerprint]:
                left[fingerprint] -= 1
                return False
            return True

        for whole in numbered(source.chunks(survey)):
            chunk = self._from_floor(earlier, whole, survey)
            self._remember(mark, chunk, survey)
            if left and chunk.rows:
                chunk = chunk.where(
                    pa.array(map(is_new, self._fingerprints(earlier, chunk, survey)), pa.bool_())
                )
            yield chunk

    def _remember(self, mark: Mark, chunk: Chunk, survey: Survey) -> None:
        mark.seen.update(self._fingerprints(mark, self._from_floor(mark, chunk, survey), survey))

    def _fingerprints(self, mark: Mark, chunk: Chunk, survey: Survey) -> Iterator[bytes]:
        pairs = zip(survey.columns, chunk.columns, strict=True)
        columns = {name: (cells, datatype) for (name, datatype), cells in pairs if name in mark.columns}
        malformed = pa.nulls(chunk.rows) if chunk.texts is None else chunk.texts
        return fingerprints.fingerprints({**columns, "": (malformed, TEXT)}, self._key)

    def _from_floor(self, mark: Mark, chunk: Chunk, survey: Survey) -> Chunk:
        """With the rows that have no value, which may arrive at any time."""
        if mark.floor is None:
            return chunk
        return chunk.where(pc.greater_equal(self._positions(mark, chunk, survey), mark.floor).fill_null(True))

    def _positions(self, mark: Mark, chunk: Chunk, survey: Survey) -> pa.Array:
        at = mark.span.position_in(name for name, _ in survey.columns) or 0
        return fingerprints.positions(chunk.columns[at], survey.columns[at][1], is_time=mark.is_time)

    def _advanced(self, earlier: Mark, source: Input, survey: Survey) -> Mark:
        """The next mark, without its fingerprints."""
        # Lineage columns change whenever a row is written again.
        names = [
            name for name, _ in survey.columns if not name.startswith("_lakelogic_") or name == self._field
        ]
        is_time = self._is_time(source, survey, earlier)
        mark = replace(earlier, is_time=is_time, columns=names, seen=Counter())
        # One row dated 2099 must not hide all that follow it.
        now = (datetime.datetime.now(datetime.UTC).replace(tzinfo=None) - EPOCH) / MICROSECOND
        back = (
            self._lookback / MICROSECOND if isinstance(self._lookback, datetime.timedelta) else self._lookback
        )
        floors = [earlier.floor]
        for chunk in source.chunks(survey):
            values = self._positions(mark, chunk, survey)
            greatest = pc.max(values.filter(pc.less_equal(values, now)) if is_time else values).as_py()
            floors.append(None if greatest is None else greatest - (back or 0))
        return replace(mark, floor=max((floor for floor in floors if floor is not None), default=None))

    def _is_time(self, source: Input, survey: Survey, earlier: Mark) -> bool:
        names = [name for name, _ in survey.columns]
        if (at := earlier.span.position_in(names)) is None:
            raise SourceError(
                f"{source.name}: source.watermark_field is '{self._field}', and no single column is called "
                f"that.{suggest(self._field, names)}"
            )
        stored, declared = survey.columns[at][1], self._guide.fields.get(self._field, NULL)
        typed = next((one for one in (declared, stored) if one.is_temporal or one.is_number), None)
        if not typed and stored not in (TEXT, NULL):
            raise SourceError(
                f"{source.name}: '{self._field}' is {stored}. A watermark is a time or a number."
            )
        by_lookback = None if self._lookback is None else isinstance(self._lookback, datetime.timedelta)
        is_time = typed.is_temporal if typed else earlier.is_time if by_lookback is None else by_lookback
        if by_lookback not in (None, is_time):
            example = "2 hours" if is_time else "1000"
            raise SourceError(
                f"{source.name}: '{self._field}' is {typed}. Write source.lookback as in {example}."
            )
        if earlier.floor is not None and is_time != earlier.is_time:
            raise RewrittenError(f"has another type of '{self._field}' than when it was loaded")
        return is_time
