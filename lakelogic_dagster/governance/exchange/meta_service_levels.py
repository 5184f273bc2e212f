"""Service levels in another tool's `meta`. Spellings vary, so they are told by their words."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lakelogic_dagster.authoring.inference.name_hints import vocabulary, words_of
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, number

_PROMISES = vocabulary("sla slas slo slos freshness staleness")
_FILLERS = vocabulary("sla slas slo slos service levels expected value threshold data")
_AGES = vocabulary("freshness staleness latency age")
_UNITS = {"minutes": "m", "hours": "h", "days": "d"}
_OF_AN_AGE = _AGES | {*_UNITS, "max", "column", "field"}
_COUNTS = vocabulary("row rows record records volume")
_OF_A_COUNT = _COUNTS | vocabulary("min max minimum maximum count daily per day range")
_CADENCES = {"hourly": "1h", "daily": "24h", "weekly": "7d"}


def carry_promises(builder: ContractBuilder, meta: Entries) -> None:
    freshness: dict[str, str] = {}
    promises = [leaf for key in meta.names() if _is_promise(key) for leaf in _leaves(key, meta.take(key))]
    # A latency stands in for freshness only where none is given.
    for path, value in sorted(promises, key=lambda leaf: "freshness" not in words_of(leaf[0])):
        said = set(words_of(path)) - _FILLERS
        with builder.carrying(f"meta.{path}"):
            if _is_count(said):
                _row_count(builder, said, value)
            elif _is_age(said):
                key = "field" if said & {"column", "field"} else "threshold"
                text = str(value) if key == "field" else _age(said, value)
                if freshness.setdefault(key, text) != text:
                    raise NotCarried("a contract has one freshness")
            else:
                raise NotCarried("no service level here checks this")
    if "field" not in freshness:
        builder.put("service_levels.freshness", freshness.get("threshold"))
    elif "threshold" in freshness:
        builder.put("service_levels.freshness", freshness)
    else:
        builder.leave_out("freshness", "it names a column and no age")


def _is_promise(key: str) -> bool:
    said = set(words_of(key))
    is_level = _is_count(said - _FILLERS) or ("max" in said and _is_age(said - _FILLERS))
    return is_level or bool(said & _PROMISES) or key == "service_levels"


def _is_count(said: set[str]) -> bool:
    return bool(said & _COUNTS) and said <= _OF_A_COUNT


def _is_age(said: set[str]) -> bool:
    return bool(said & _AGES) and said <= _OF_AN_AGE


def _leaves(path: str, value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}", inner)
    elif value is not None:
        yield path, value


def _age(said: set[str], value: object) -> str:
    if unit := next((unit for word, unit in _UNITS.items() if word in said), None):
        return f"{number(value)}{unit}"
    text = re.sub(r"^(?:<=?|within)\s*", "", str(value))
    return _CADENCES.get(text.lower(), text)


def _row_count(builder: ContractBuilder, said: set[str], value: Any) -> None:
    ends = {end: value for end in ("min", "max") if said & {end, f"{end}imum"}}
    if isinstance(value, list) and len(value) == 2:
        ends = dict(zip(("min", "max"), value, strict=True))
    elif len(ends) != 1:
        raise NotCarried("it is neither a minimum nor a maximum")
    for end, count in ends.items():
        if builder.document.get("service_levels", {}).get("row_count", {}).get(f"{end}_rows", count) != count:
            raise NotCarried(f"a contract has one {end}imum of rows")
        builder.put(f"service_levels.row_count.{end}_rows", count)
    if said & {"daily", "day"}:
        builder.notes.append("The daily row count is checked on each run's rows, so run it once a day.")
