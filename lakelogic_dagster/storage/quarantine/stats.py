"""What a quarantine holds now."""

import contextlib
import datetime
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.engines.arrow_values import texts
from lakelogic_dagster.errors import StorageError
from lakelogic_dagster.plan.quarantine import ACTIVE, STATE_COLUMN
from lakelogic_dagster.sources.delta import DataFile
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.staging import staging_for
from lakelogic_dagster.storage.tables import parquet
from lakelogic_dagster.storage.tables.rows import FileRows
from lakelogic_dagster.storage.tables.table import Table

ERRORS, _RUN, _PROCESSED = "_lakelogic_errors", "_lakelogic_run_id", "_lakelogic_processed_at"
_COUNTS, _FORMAT = "active.json", 1
# What follows these in a reason differs from row to row.
KINDS = (
    "Malformed record|Unknown fields present|Outside the partition|Duplicate delivery"
    r"|Type Mismatch: .*? cannot be cast to \S+"
)
_KIND = re.compile(KINDS)


@dataclass
class Held:
    """Of the active rows."""

    rows: int = 0
    # When the oldest was quarantined.
    since: datetime.datetime | None = None
    reasons: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Held") -> None:
        self.rows += other.rows
        self.since = min(filter(None, [self.since, other.since]), default=None)
        self.reasons.update(other.reasons)


def held_in(quarantine: Table, *, remember: bool = False) -> Held:
    """A Delta table's files never change, so with `remember` no later call reads these again."""
    known = _recalled(quarantine)
    found = {one.name: known.get(one.name) or _held_in_file(quarantine, one) for one in quarantine.data_files}
    if remember and found != known and quarantine.target.format == "delta":
        _remember(quarantine, found)
    held = Held()
    for one in found.values():
        held.add(one)
    return held


def _held_in_file(quarantine: Table, file: DataFile) -> Held:
    held = Held()
    for rows in _active(quarantine, file, [ERRORS, _PROCESSED]):
        reasons = Counter[str]()
        for one in pc.value_counts(pc.list_flatten(rows[ERRORS])).to_pylist():
            kind = _KIND.match(one["values"])
            reasons[kind[0] if kind else one["values"]] += one["counts"]
        held.add(Held(rows.num_rows, pc.min(rows[_PROCESSED]).as_py().replace(tzinfo=datetime.UTC), reasons))
    return held


def _recalled(quarantine: Table) -> dict[str, Held]:
    """What is missing or damaged is counted again."""
    if quarantine.target.format != "delta" or not quarantine.data_files:
        return {}
    try:
        stored = json.loads((quarantine.target.own_folder / _COUNTS).read_bytes())
        return {
            name: Held(rows, since and datetime.datetime.fromisoformat(since), Counter(reasons))
            for name, (rows, since, reasons) in (
                stored["files"] if stored["format"] == _FORMAT else {}
            ).items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}


def _remember(quarantine: Table, found: Mapping[str, Held]) -> None:
    """Whichever run writes last, each entry is true of its file. A failure only costs time."""
    files = {
        name: (one.rows, one.since and one.since.isoformat(), one.reasons) for name, one in found.items()
    }
    place = quarantine.target.own_folder / _COUNTS
    with contextlib.suppress(OSError, StorageError), staging_for(quarantine.target) as staging:
        (file := staging.scratch / _COUNTS).write_text(json.dumps({"format": _FORMAT, "files": files}))
        place.move_here(file)


def sample_of(quarantine: Table, run_id: str, columns: Sequence[str], most: int) -> list[dict[str, Any]]:
    """Active rows of one run. Rows that fail in different ways come first, to show as many as there are."""
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    # The newest come first.
    files = (one for one in reversed(quarantine.data_files) if _has_run(quarantine, one, run_id))
    for rows in (rows for file in files for rows in _active(quarantine, file, [*columns, ERRORS], run_id)):
        for row in rows.slice(0, 100 * most).to_pylist():
            alike.setdefault(tuple(row[ERRORS]), []).append(row)
        if sum(map(len, alike.values())) >= most:
            break
    return [rows[turn] for turn in range(most) for rows in alike.values() if turn < len(rows)][:most]


def _has_run(table: Table, file: DataFile, run_id: str) -> bool:
    with writing(table.path):
        return run_id in parquet.distinct_texts(table.file(file.name), _RUN)


def _active(
    table: Table, file: DataFile, columns: Sequence[str], run_id: str | None = None
) -> Iterator[pa.Table]:
    schema = {
        name: kind for name, kind in (table.schema or {}).items() if name in (*columns, STATE_COLUMN, _RUN)
    }
    with writing(table.path):
        for read in FileRows(table.file(file.name), file.size, 0, schema=schema).tables():
            rows = read.select(range(len(schema))).rename_columns(list(schema))
            wanted = pc.is_in(rows[STATE_COLUMN], texts([ACTIVE]))
            rows = rows.filter(pc.and_(wanted, pc.is_in(rows[_RUN], texts([run_id]))) if run_id else wanted)
            if rows.num_rows:
                yield rows
