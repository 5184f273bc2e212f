"""What a load by watermark stores: the mark for the next load, and the fingerprints of the rows it took."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lakelogic_dagster.sources.value_range import ValueRange
from lakelogic_dagster.sources.values import row_hashes
from lakelogic_dagster.sources.values.row_hashes import EPOCH, MICROSECOND
from lakelogic_dagster.storage.watermarks.histogram import Histogram

_EARLIEST = (datetime.datetime(1, 1, 2) - EPOCH) / MICROSECOND


@dataclass(frozen=True)
class WatermarkState:
    """What a load by watermark leaves for the next."""

    column: str
    # Tells whether fingerprints were made with the same secret.
    key_id: str
    is_time: bool = True
    # None until a row has had a value.
    floor: float | None = None
    # Those that the fingerprints are of.
    columns: Sequence[str] = ()
    # How many fingerprints the loads' own records hold. None if they keep none, as under a merge.
    recorded: int | None = None
    # Rows below this were loaded before such records were kept. How many of them the source last had.
    recorded_from: float | None = None
    unrecorded_rows: int = 0
    # Why the table is not up to date, and what to do.
    problem: str | None = None
    # The fingerprints of the rows from the floor up, and of those without a value.
    seen: bytes = field(default=b"", repr=False)
    # Of the values below the floor. A mark of stored format 1 has none.
    counts: Histogram | None = field(default=None, repr=False)

    def as_bytes(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name not in ("seen", "counts")}
        counts = self.counts.as_bytes() if self.counts else b""
        return json.dumps({**header, "counts_size": len(counts)}).encode() + b"\n" + counts + self.seen

    @classmethod
    def of(cls, stored: bytes) -> "WatermarkState":
        line, _, rest = stored.partition(b"\n")
        header = json.loads(line)
        size = header.pop("counts_size", 0)
        return cls(**header, seen=rest[size:], counts=Histogram.read(rest[:size]) if size else None)

    @property
    def span(self) -> ValueRange:
        """A little wider than the floor, which is rounded."""
        if self.floor is None:
            return ValueRange(self.column)
        low = math.floor(math.nextafter(self.floor, -math.inf))
        if not self.is_time:
            return ValueRange(self.column, numbers=(low, None) if abs(low) < 2**63 else None)
        moment = EPOCH + max(low, _EARLIEST) * MICROSECOND
        return ValueRange(self.column, (moment, None), (moment.date(), None))


def problem_of(stored_mark: bytes) -> str | None:
    """Why the table that has this mark is not up to date. Each mark hands it on, until a full refresh."""
    problem: str | None = json.loads(stored_mark[: stored_mark.index(b"\n")]).get("problem")
    return problem


@dataclass(frozen=True)
class LoadedRows:
    """Fingerprints, with the columns that they are of. A load's record is a series of these."""

    columns: Sequence[str]
    digests: bytes = field(repr=False)

    @property
    def rows(self) -> int:
        return len(self.digests) // row_hashes.SIZE

    def as_bytes(self) -> bytes:
        header = json.dumps({"columns": self.columns, "size": len(self.digests)})
        return header.encode() + b"\n" + self.digests if self.digests else b""


def loaded_rows(records: Iterable[bytes]) -> list[LoadedRows]:
    """One for each set of columns. The widest comes first, since it tells the most rows apart."""
    by_columns: dict[tuple[str, ...], list[bytes]] = {}
    for record in records:
        for part in _parts_of(record):
            by_columns.setdefault(tuple(sorted(part.columns)), []).append(part.digests)
    return [LoadedRows(one, b"".join(by_columns[one])) for one in sorted(by_columns, key=len, reverse=True)]


def _parts_of(record: bytes) -> Iterator[LoadedRows]:
    end = 0
    while end < len(record):
        start = record.index(b"\n", end) + 1
        header = json.loads(record[end:start])
        end = start + header["size"]
        yield LoadedRows(header["columns"], record[start:end])
