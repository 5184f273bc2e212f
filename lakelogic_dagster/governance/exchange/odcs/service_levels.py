"""Service levels, from and to the `slaProperties` of ODCS."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.service_levels import Availability, Freshness
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried
from lakelogic_dagster.governance.exchange.odcs.properties import columns_of
from lakelogic_dagster.names import matches

_Written = Mapping[str, Any]
_UNITS = {"m": "m|min|minutes?", "h": "h|hr|hours?", "d": "d|days?", "w": "w|weeks?"}


def carry_promise(
    builder: ContractBuilder,
    promise: Entries,
    default_element: str | None,
    own: _Written,
    objects: Sequence[_Written],
) -> None:
    kind, element = (promise.text("property") or "").lower(), promise.text("element") or default_element
    if kind not in ("latency", "ly", "freshness", "availability", "av"):
        raise NotCarried("no service level here checks this")
    table, _, column = (element or "").rpartition(".")
    if any(one is not own and table in (one.get("name"), one.get("physicalName")) for one in objects):
        raise NotCarried(f"it is about {table}")
    value, unit = promise.name("value"), (promise.text("unit") or "").lower()
    field = next(iter(matches(columns_of(own).get(column, column), builder.fields)), None)
    key = "availability" if kind.startswith("av") else "freshness"
    if key in builder.document.get("service_levels", {}):
        raise NotCarried(f"a contract has one {key}")
    if key == "availability":
        threshold = f"{value.removesuffix('%')}%" if unit in ("percent", "%") else value
    else:
        threshold = value + next((ours for ours, names in _UNITS.items() if re.fullmatch(names, unit)), unit)
    if element and not field:
        builder.leave_out(f"the element of the SLA {kind}", f"{element} is no property of this object")
    level = {"threshold": threshold, "field": field, "description": promise.text("description")}
    builder.put(f"service_levels.{key}", Entries(level).rest())
    builder.leave_rest(promise, f"the SLA {kind}")


def promises_of(contract: Contract) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its key in `service_levels`. One on an undeclared column has no element to name."""
    levels, declared = contract.service_levels, [field.name for field in contract.fields]
    for key, level in (("freshness", levels.freshness), ("availability", levels.availability)):
        if level and (not level.field or matches(level.field, declared)):
            element = level.field and f"{contract.dataset or contract.name}.{level.field}"
            yield (
                key,
                Entries({**_measure(level), "element": element, "description": level.description}).rest(),
            )


def _measure(level: Freshness | Availability) -> dict[str, Any]:
    if isinstance(level, Availability):
        return {"property": "availability", "value": (level.share * 100).normalize(), "unit": "percent"}
    minutes = Decimal(str(level.max_age.total_seconds())) / 60
    size, unit = next(
        ((size, unit) for size, unit in ((1440, "d"), (60, "h")) if not minutes % size), (1, "m")
    )
    return {"property": "latency", "value": (minutes / size).normalize(), "unit": unit}
