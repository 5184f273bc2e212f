"""Which keys each merge has brought, and from where, kept while a quarantined row may be older than they.

The table alone cannot say whether its row for a key came before a quarantined one or after it.
"""

import contextlib
import datetime
import json
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.plan.quarantine import ACTIVE, RELEASED, RESOLVED_BY_COLUMN, STATE_COLUMN, TIME_COLUMN
from lakelogic_dagster.sources.inputs import short_digest
from lakelogic_dagster.sources.locations import LocalLocation, Location
from lakelogic_dagster.sources.parquet_decoding import batches_of, open_parquet
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.quarantine.table import QuarantineTable
from lakelogic_dagster.storage.tables.table import Table

FORMAT = 1
MOST_RUNS, MOST_BYTES = 1_000, 1 << 30
_ABOUT = "about.json"
# The table's marker before the run, the time, digests of the run's id and signature, and the files' size.
_FOLDER = re.compile(r"(\d+)-(\d+)-(\w+)-(\w+)-(\d+)")


@dataclass(frozen=True)
class About:
    run_id: str
    # Each input's name, and when the run that read it began, in ISO 8601.
    inputs: Sequence[Sequence[str]]
    # A replay has only some rows of the runs that it names.
    is_replay: bool
    files: int = 0
    format: int = FORMAT


class Sightings:
    """Each run has a folder. Those that count go back from the latest without a gap."""

    def __init__(
        self, good: Table, held: QuarantineTable, published_runs: Collection[str], signature: str
    ) -> None:
        """Only sightings of one signature can be compared."""
        self._good, self._folder = good, good.target.own_folder / "keys"
        self._signature = short_digest(signature)
        self._runs = set(published_runs)
        self.oldest_active: datetime.datetime | None = None
        for rows in held.read([STATE_COLUMN, TIME_COLUMN, RESOLVED_BY_COLUMN]):
            released, active = (rows.filter(pc.equal(rows[STATE_COLUMN], one)) for one in (RELEASED, ACTIVE))
            self._runs.update(pc.unique(released[RESOLVED_BY_COLUMN]).drop_null().to_pylist())
            times = filter(None, [self.oldest_active, pc.min(active[TIME_COLUMN]).as_py()])
            self.oldest_active = min(times, default=None)
        self._landed = set(map(short_digest, self._runs))

    def keep(self, about: About, files: Sequence[Path]) -> None:
        """Before the run's commit. They count only if that lands."""
        run = f"{self._good.marker or 0}-{time.time_ns() // 1000}-{short_digest(about.run_id)}"
        with writing(self._good.path):
            name = f"{run}-{self._signature}-{sum(file.stat().st_size for file in files)}"
            (self._folder / name / _ABOUT).create(json.dumps({**asdict(about), "files": len(files)}).encode())
            for number, file in enumerate(files):
                (self._folder / name / f"{number}.parquet").move_here(file)

    def _listed(self) -> list[tuple[Location, int, bool]]:
        """Oldest first, each folder with the marker that its run found, and whether it counts."""
        oldest = self.oldest_active.timestamp() * 1e6 if self.oldest_active else float("inf")
        names = filter(None, map(_FOLDER.fullmatch, self._folder.folders()))
        listed, runs, size, is_unbroken = [], 0, 0, True
        for name in sorted(names, key=lambda name: int(name[2]), reverse=True):
            marker, written, run, signature, own_size = name.groups()
            if has_landed := run in self._landed:
                has_room = runs < MOST_RUNS and size < MOST_BYTES
                is_unbroken &= has_room and signature == self._signature and int(written) >= oldest
                runs, size = runs + 1, size + int(own_size)
            listed.append((self._folder / name[0], int(marker), has_landed and is_unbroken))
        return listed[::-1]

    def prune(self) -> None:
        """A run that found the table as it is may still commit."""
        with writing(self._good.path):
            for folder, marker, is_needed in self._listed():
                if not is_needed and marker < (self._good.marker or 0):
                    about = _about(folder)
                    for name in (*(f"{at}.parquet" for at in range(about.files if about else 0)), _ABOUT):
                        (folder / name).delete()
                    if isinstance(folder, LocalLocation):
                        with contextlib.suppress(OSError):
                            folder.path.rmdir()

    def read(self) -> Iterator[tuple[About, Iterator[pa.RecordBatch]]]:
        with writing(self._good.path):
            for folder, _, is_needed in self._listed():
                if is_needed and (about := _about(folder)) and about.format == FORMAT:
                    yield about, self._rows(folder, about.files)

    def _rows(self, folder: Location, files: int) -> Iterator[pa.RecordBatch]:
        for number in range(files):
            # An attempt that died while it wrote these has the id of the one that was tried after it.
            with (
                writing(self._good.path),
                contextlib.suppress(FileNotFoundError),
                (folder / f"{number}.parquet").on_disk() as path,
                open_parquet(str(path)) as file,
            ):
                yield from batches_of(file)


def _about(folder: Location) -> About | None:
    try:
        return About(**json.loads((folder / _ABOUT).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
