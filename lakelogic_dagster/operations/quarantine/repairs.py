"""The cells in a malformed record's text, once someone has repaired it."""

import contextlib
import csv
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.sources import json_records, raw_records
from lakelogic_dagster.sources.flattening import Flattening
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.readings import Reading


def cells_in(text: str, reading: Reading, guide: Guide) -> dict[str, Any]:
    """Raises a `ValueError` that says what the text should be."""
    if reading.dialect:
        names = [name for name in reading.columns if name not in reading.folders]
        cells = _split(text, reading.dialect)
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise ValueError(f"one record of {len(names)} cells")
        return {name: cell or None for name, cell in zip(names, cells, strict=False)}
    with contextlib.suppress(ValueError):
        if isinstance(record := raw_records.parsed(text), dict):
            flat = json_records.flattened(record, text.encode(), Flattening.of(guide))
            if isinstance(flat, dict):
                return flat
    raise ValueError("a JSON object")


def _split(text: str, dialect: Mapping[str, Any]) -> list[str]:
    delimiter, quote, is_spaced = dialect["delimiter"], dialect["quote"], dialect.get("spaced", False)
    if not quote or len(delimiter) > 1:
        return text.split(delimiter)
    try:
        reader = csv.reader(
            [text], delimiter=delimiter, quotechar=quote, skipinitialspace=is_spaced, strict=True
        )
        return next(reader)
    except csv.Error:
        return []
