"""Since when each active record has been held. A run that reads a record again gives its row a new time."""

import contextlib
import hashlib
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakelogic_dagster.arrow_types import is_one_of
from lakelogic_dagster.locations import Location
from lakelogic_dagster.plan.quarantine_columns import RAW_COLUMN, TIME_COLUMN

FILE = "ages.parquet"
_SCHEMA = pa.schema({"file": pa.large_string(), "record": pa.int64(), "since": pa.timestamp("us")})
# A table upstream stamps the same record anew with each of its runs.
_LINEAGE = r'"(?:_upstream)?_lakelogic_\w+":(?:"(?:[^"\\]|\\.)*"|[^,}]*)'


class Ages:
    """When each active record first came into the quarantine."""

    def __init__(self, folder: Location, staying: Collection[str]) -> None:
        """A record in a new file takes its age from a file that is not among the `staying`."""
        held = pa.Table.from_batches([], _SCHEMA)
        # What is missing or damaged starts again from the rows' own times.
        with contextlib.suppress(OSError, pa.ArrowException, ValueError):
            held = pq.ParquetFile(pa.BufferReader((folder / FILE).read_bytes())).read().cast(_SCHEMA)
        stays = is_one_of(held["file"], staying)
        self._parts, self._gone = [held.filter(stays)], held.filter(pc.invert(stays)).sort_by("since")

    @property
    def has_ended(self) -> bool:
        """Whether it knows of a file that is gone."""
        return bool(self._gone.num_rows)

    def of(self, file: str, rows: pa.Table) -> pa.ChunkedArray:
        contents = pc.replace_substring_regex(rows[RAW_COLUMN], _LINEAGE, "").to_pylist()
        records = pa.array(list(map(_digest, contents)), pa.int64())
        earlier = self._gone["since"].take(pc.index_in(records, self._gone["record"]))
        since = pc.min_element_wise(earlier, rows[TIME_COLUMN])
        self._parts.append(
            pa.table(
                [pa.repeat(pa.scalar(file, pa.large_string()), len(rows)), records, since], schema=_SCHEMA
            )
        )
        return since

    def write(self, file: Path) -> None:
        pq.write_table(pa.concat_tables(self._parts), str(file))


def _digest(content: str | None) -> int:
    return int.from_bytes(hashlib.blake2b((content or "").encode(), digest_size=8).digest(), signed=True)
