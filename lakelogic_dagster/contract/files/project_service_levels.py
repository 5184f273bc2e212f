"""A project file's `slo` and `notifications`, which say more than a contract can.

What a contract can say becomes its default. The rest is taken out, to be listed as not used.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from lakelogic_dagster.contract.base import NOT_SUPPORTED
from lakelogic_dagster.contract.sections.notifications import Notification
from lakelogic_dagster.contract.yaml_document import Document, Items, Keys, placed

# Columns that hold the time of a row's load, which a table knows without them.
_LOAD_TIMES = (None, "_lakelogic_processed_at", "_lakelogic_loaded_at")


def take_service_levels(file: Document) -> Iterator[str]:
    """`slo.<level>.<layer>` becomes `service_levels.<layer>.<level>`, unless the file has that too."""
    root = file.root
    slo = root.pop("slo", None)
    if not isinstance(slo, Keys):
        yield from ["slo"] if slo else ()
        return
    for level, layers in slo.items():
        if level not in ("freshness", "row_count") or not isinstance(layers, Keys):
            yield f"slo.{level}"
            continue
        unused: dict[str, None] = {}
        for layer, keys in layers.items():
            if not isinstance(keys, Keys):
                yield f"slo.{level}.{layer}"
                continue
            if said := _freshness(keys) if level == "freshness" else _row_count(keys):
                _put(
                    root, ("service_levels", layer, level), placed(said, layers.places[layer]), layers, layer
                )
            unused |= dict.fromkeys(keys)
        yield from (f"slo.{level}.*.{key}" for key in unused)


def _freshness(keys: Keys) -> dict[str, Any]:
    if keys.get("max_delay_minutes") is None or keys.get("check_column") not in _LOAD_TIMES:
        return {}
    keys.pop("check_column", None)
    return {"threshold": f"{keys.pop('max_delay_minutes')}m"}


def _row_count(keys: Keys) -> dict[str, Any]:
    if keys.get("min_rows") is None and keys.get("max_rows") is None:
        return {}
    if keys.get("warn_only"):
        del keys["warn_only"]
    return {key: keys.pop(key) for key in ("min_rows", "max_rows", "check_field") if key in keys}


def _put(node: Any, path: tuple[str, ...], value: Keys, written_in: Keys, written_as: str) -> None:
    for key in path:
        if not isinstance(node, Keys):
            return
        if node.get(key) is None:
            node.put(key, value if key == path[-1] else Keys(), written_in.places[written_as])
        node = node[key]


def take_undeliverable(file: Document) -> Iterator[str]:
    """Such as e-mail. An entry with any other fault stays, and is reported with the contracts' own."""
    entries = file.root.get("notifications")
    if not isinstance(entries, Items):
        return
    kept = Items()
    for entry, (index, place) in zip(entries, entries.places, strict=True):
        if _is_unsupported(entry):
            yield f"notifications[{index}]"
        else:
            kept.append(entry)
            kept.places.append((index, place))
    file.root["notifications"] = kept


def _is_unsupported(entry: object) -> bool:
    try:
        Notification.model_validate(entry)
    except ValidationError as error:
        problems = error.errors()
        return any(
            NOT_SUPPORTED in one["msg"] or Notification.unsupported & {*one["loc"]} for one in problems
        )
    return False
