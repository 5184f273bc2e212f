"""The cells in a malformed record's text, once someone has repaired it."""

import contextlib
import csv
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.sources.json import records
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.records.flattening import Flattening
from lakelogic_dagster.sources.stored.read_settings import ReadSettings
from lakelogic_dagster.sources.values import raw_records


def cells_in(text: str, reading: ReadSettings, read_options: ReadOptions) -> dict[str, Any]:
    """Raises a `ValueError` that says what the text should be."""
    if reading.dialect:
        names = [name for name in reading.columns if name not in reading.folders]
        cells = _split(text, reading.dialect)
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise ValueError(f"one record of {len(names)} cells")
        return {name: cell or None for name, cell in zip(names, cells, strict=False)}
    with contextlib.suppress(ValueError):
        if isinstance(record := raw_records.parsed(text), dict):
            flat = records.flattened(record, text.encode(), Flattening.of(read_options))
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
