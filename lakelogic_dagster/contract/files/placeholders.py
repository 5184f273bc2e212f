"""`{placeholders}` and `${VAR}` in a contract's values."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lakelogic_dagster.contract.sections.source import TABLE_PREFIX
from lakelogic_dagster.contract.values.env_variables import VARIABLE, expanded, undecided
from lakelogic_dagster.contract.yaml_document import Document, Items, KeyPath, Keys
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import suggest

# Starts with a letter, so a regex's {8} is none; nor are its \p{L} and \x{A0}, nor ${VAR}.
_PLACEHOLDER = re.compile(r"(?<!\$)(?<!\\[pPx])\{([A-Za-z_][A-Za-z0-9_]*)\}")
# Where braces have no other meaning, so that one without a value is a fault.
_NAMES_AND_PLACES = {
    "table_name",
    "dataset",
    "target_layer",
    "contract",
    "depends_on",
    "upstream",
    "reference",
}
_PLACES = {"path", "table", "table_name", "target", "target_path", "location", "archive_path"}
_PLACE_SECTIONS = {"source", "links", "materialization", "quarantine", "external_logic", "server"}
# Where `${VAR}` changes what a contract is, and so is read when it loads. Elsewhere it is read by a run,
# or never, so that a secret is not in the loaded contract.
_READ_AT_LOAD = {
    "dataset",
    "engine",
    "enabled",
    "schedule",
    "service_levels",
    "model",
    "quality",
    "transformations",
    "extraction",
}
_ALSO_AT_LOAD = {"table_name", "target_layer", "filter", "query", "max_ratio", "created_by_override"}


def filled(text: str, values: Mapping[str, str], using: tuple[str, ...] = ()) -> str:
    """A value may use other placeholders. One without a value is left as it is."""

    def value(found: re.Match[str]) -> str:
        name = found[1]
        return (
            found[0] if name in using or name not in values else filled(values[name], values, (*using, name))
        )

    return _PLACEHOLDER.sub(value, text)


def fill_in(
    document: Document,
    values: Mapping[str, str],
    elsewhere: Collection[str],
    advice: str,
    *,
    is_chosen: bool = True,
) -> None:
    """`elsewhere` has the names that other environments give. `advice` says where a value might come from.

    Until an environment `is_chosen`, only a run that reads the source needs its path.
    """
    awaited = {} if is_chosen else {name: undecided(name) for name in elsewhere}
    for holder, key, path in list(_texts(document.root, ())):
        keys = [part for part in path if isinstance(part, str)]
        if _has_own_braces(keys):
            continue
        own = (
            {name: value for name, value in values.items() if name != "link"}
            if keys[-1] == "query"
            else values
        )
        if keys == ["source", "path"] and not holder[key].startswith(TABLE_PREFIX):
            own = {**awaited, **own}
        holder[key] = text = filled(holder[key], own)
        is_place = keys[0] in _PLACE_SECTIONS and keys[-1] in _PLACES and "args" not in keys
        is_name = keys[-1] in _NAMES_AND_PLACES and keys[0] not in ("metadata", "extensions", "compliance")
        # Of a table's dotted name only the last part is used.
        is_dotted = text.startswith(TABLE_PREFIX) or keys[-1] in ("contract", "table")
        missing = _PLACEHOLDER.search(text.rpartition(".")[2] if is_dotted else text)
        if missing and (is_place or is_name or (missing[1] in elsewhere and _is_read_at_load(keys))):
            problem = "uses itself" if missing[1] in values else "has no value"
            hint = suggest(missing[1], set(values) - {missing[1]}, listed=0)
            document.faults.append(
                document.fault(path, f"the placeholder {missing[0]} {problem}.{hint} {advice}")
            )
            holder[key] = _PLACEHOLDER.sub(r"\1", text)
        elif VARIABLE.search(text) and _is_read_at_load(keys):
            try:
                holder[key] = expanded(text)
            except LakeLogicError as error:
                document.faults.append(document.fault(path, str(error)))


def _has_own_braces(keys: list[str]) -> bool:
    return (
        keys[-1] == "name_template"
        or keys[0] == "examples"
        or keys[-2:] == ["regex_match", "pattern"]
        or keys[:2] == ["extraction", "patterns"]
    )


def _is_read_at_load(keys: list[str]) -> bool:
    if keys[-1] == "description" or keys[0] in (
        "source",
        "external_logic",
        "metadata",
        "extensions",
        "compliance",
    ):
        return False
    return keys[0] in _READ_AT_LOAD or keys[-1] in _ALSO_AT_LOAD


def _texts(node: Any, path: KeyPath) -> Iterator[tuple[Any, Any, KeyPath]]:
    for key, value in node.items() if isinstance(node, Keys) else enumerate(node):
        if isinstance(value, Keys | Items):
            yield from _texts(value, (*path, key))
        elif isinstance(value, str) and "{" in value:
            yield node, key, (*path, key)
