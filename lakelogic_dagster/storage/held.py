"""What a quarantine holds now."""

import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.engines.arrow_values import texts
from lakelogic_dagster.plan.quarantine import ACTIVE, STATE_COLUMN
from lakelogic_dagster.storage.guard import writing
from lakelogic_dagster.storage.rows import FileRows
from lakelogic_dagster.storage.table import Table

ERRORS, _RUN, _PROCESSED = "_lakelogic_errors", "_lakelogic_run_id", "_lakelogic_processed_at"


@dataclass
class Held:
    """Of the active rows."""

    rows: int = 0
    # When the oldest was quarantined.
    since: datetime.datetime | None = None
    reasons: Counter[str] = field(default_factory=Counter)


def held_in(quarantine: Table) -> Held:
    held = Held()
    for rows in _active(quarantine, [ERRORS, _PROCESSED]):
        held.rows += rows.num_rows
        oldest = pc.min(rows[_PROCESSED]).as_py().replace(tzinfo=datetime.UTC)
        held.since = min(oldest, held.since or oldest)
        counted = pc.value_counts(pc.list_flatten(rows[ERRORS])).to_pylist()
        held.reasons.update({one["values"]: one["counts"] for one in counted})
    return held


def sample_of(quarantine: Table, run_id: str, columns: Sequence[str], most: int) -> list[dict[str, Any]]:
    """Active rows of one run. Rows that fail in different ways come first, to show as many as there are."""
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for rows in _active(quarantine, [*columns, ERRORS], run_id):
        for row in rows.slice(0, 100 * most).to_pylist():
            alike.setdefault(tuple(row[ERRORS]), []).append(row)
        if sum(map(len, alike.values())) >= most:
            break
    return [rows[turn] for turn in range(most) for rows in alike.values() if turn < len(rows)][:most]


def _active(table: Table, columns: Sequence[str], run_id: str | None = None) -> Iterator[pa.Table]:
    """The newest files come first."""
    schema = {
        name: kind for name, kind in (table.schema or {}).items() if name in (*columns, STATE_COLUMN, _RUN)
    }
    with writing(table.path):
        for file in reversed(table.data_files):
            for read in FileRows(table.file(file.name), file.size, 0, schema=schema).tables():
                rows = read.select(range(len(schema))).rename_columns(list(schema))
                wanted = pc.is_in(rows[STATE_COLUMN], texts([ACTIVE]))
                rows = rows.filter(
                    pc.and_(wanted, pc.is_in(rows[_RUN], texts([run_id]))) if run_id else wanted
                )
                if rows.num_rows:
                    yield rows
