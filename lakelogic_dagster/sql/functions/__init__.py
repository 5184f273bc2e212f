"""The functions that contract SQL may call. Importing a module here enters its functions in the table."""

from lakelogic_dagster.sql.functions import (
    aggregates,
    conditional,
    dates,
    formats,
    json_text,
    maps,
    matching,
    nested,
    numbers,
    text,
    windows,
)
from lakelogic_dagster.sql.functions.registry import FUNCTIONS, apply

__all__ = [
    "FUNCTIONS",
    "aggregates",
    "apply",
    "conditional",
    "dates",
    "formats",
    "json_text",
    "maps",
    "matching",
    "nested",
    "numbers",
    "text",
    "windows",
]
