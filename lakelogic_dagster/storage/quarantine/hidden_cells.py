"""Hiding cells of a record that is already in quarantine, for an erasure or for new masking."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from lakelogic_dagster.plan import quarantine_columns as columns
from lakelogic_dagster.plan.columns.masking import REDACTED
from lakelogic_dagster.sources.stored.read_settings import FORMAT
from lakelogic_dagster.sources.values import raw_records
from lakelogic_dagster.sources.values.python_values import as_json

# Stands in a stored correction for a value that must not be stored.
WITHHELD = {"masked": True}
# Takes a cell's name and value, and gives what is to stand in its place, or None to leave it.
Hide = Callable[[str, Any], str | None]


def reading_of(row: Mapping[str, Any]) -> dict[str, Any]:
    text = row.get(columns.READING_COLUMN)
    return json.loads(text) if text else {"format": FORMAT}


def cells_of(row: Mapping[str, Any], column: str) -> dict[str, Any]:
    """Those of the record or of its correction. A malformed record has none."""
    is_malformed = column == columns.RAW_COLUMN and reading_of(row).get("is_malformed")
    return raw_records.parsed(row[column]) if row.get(column) and not is_malformed else {}


def with_hidden(row: Mapping[str, Any], hide: Hide, *, hides_malformed: bool) -> dict[str, Any]:
    """The cells count as masked from now on, so the record is known by its number and read from its file."""
    found, reading = dict(row), reading_of(row)
    record, correction = (cells_of(row, one) for one in (columns.RAW_COLUMN, columns.CORRECTION_COLUMN))
    hidden = {name: text for name, value in record.items() if (text := hide(name, value)) is not None}
    if hidden:
        found[columns.RAW_COLUMN] = as_json(record | hidden)
    elif hides_malformed and reading.get("is_malformed"):
        found[columns.RAW_COLUMN] = REDACTED
    if hidden and columns.READING_COLUMN in row:
        masked = list(dict.fromkeys([*reading.get("masked", ()), *hidden]))
        found[columns.READING_COLUMN] = json.dumps({**reading, "masked": masked}, separators=(",", ":"))
    if names := [name for name, value in correction.items() if value != WITHHELD and hide(name, value)]:
        found[columns.CORRECTION_COLUMN] = as_json(correction | dict.fromkeys(names, WITHHELD))
    return found
