"""The custom property in which an exported contract keeps what ODCS has no key for."""

import json
import uuid
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, is_number, number
from lakelogic_dagster.sources.inputs import short_digest

NAME = "lakelogic"
FORMAT = 1


def contract_id(name: str) -> str:
    """The same at every export."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"lakelogic:{name}"))


def as_custom(value: Mapping[str, Any]) -> dict[str, Any]:
    return {"customProperties": [{"property": NAME, "value": dict(value)}]} if value else {}


def take_custom(entries: Entries) -> tuple[dict[str, Any], list[Any]]:
    """Our own property's value, and the other properties."""
    listed = entries.items("customProperties")
    ours = [one for one in listed if isinstance(one, Mapping) and one.get("property") == NAME]
    if any(not isinstance(one.get("value"), Mapping) for one in ours):
        raise NotCarried(f"its custom property '{NAME}' should have keys and values")
    return {key: value for one in ours for key, value in one["value"].items()}, [
        one for one in listed if one not in ours
    ]


def digest(check: Mapping[str, Any], column: str | None) -> str:
    """Tells whether a quality check was edited after its export, however it has been reformatted."""
    said = {key: value for key, value in check.items() if key != "customProperties"}
    return short_digest(json.dumps(_canonical(said), sort_keys=True), column or "")[:12]


def _canonical(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _canonical(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(inner) for inner in value]
    return f"{number(value).normalize():f}" if is_number(value) else " ".join(str(value).split())
