"""Completing a contract's document from the project that it lies in."""

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lakelogic_dagster.contract import yaml_document as documents
from lakelogic_dagster.contract.files.placeholders import fill_in, filled
from lakelogic_dagster.contract.files.project_files import (
    DEFAULTS,
    ContractEntry,
    ProjectFile,
    anchored,
    project_files_above,
)
from lakelogic_dagster.contract.sections.schedule import spelled_out
from lakelogic_dagster.contract.yaml_document import Document, Items, Keys, Membership, Place
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import suggest

ENVIRONMENT_VARIABLE = "LAKELOGIC_ENV"
_LAYERS = ("bronze", "silver", "gold")
# A contract adds to the project's lists of these, where it would replace any other value.
_ADDED_UP = ("row_rules", "dataset_rules", "depends_on", "notifications")


@dataclass(frozen=True)
class Settings:
    """What a caller gives the contracts that it loads: the environment, and values for placeholders."""

    environment: str | None = None
    placeholders: Mapping[str, str] = field(default_factory=dict)

    @property
    def chosen_environment(self) -> str | None:
        return self.environment or os.environ.get(ENVIRONMENT_VARIABLE) or None


def complete(document: Document, settings: Settings) -> None:
    """The contract's own keys win, then those of the nearest file, then that file's for all layers."""
    files = project_files_above(document.file) if document.file else []
    document.faults += [fault for file in files for fault in file.faults]
    document.faults += _environment_faults(files, settings)
    values = placeholder_values(files, settings)
    for key in ("domain", "system"):
        if (
            isinstance(own := _info(document).get(key), str)
            and key not in settings.placeholders
            and "{" not in own
        ):
            values[key] = own
    _move_server_policy(document.root)
    listed = [
        (file, entry)
        for file in files
        for entry in file.own.contracts
        if _is_for(entry, file, document, values)
    ]
    for file, entry in reversed(listed):
        said = {
            "enabled": entry.enabled,
            "depends_on": list(entry.depends_on),
            "info": {"target_layer": entry.layer},
        }
        _merge(document.root, documents.placed(said, file.document.root.places["contracts"]))
    for file in reversed(files):
        for defaults in _defaults_of(file, document, values):
            _move_server_policy(defaults)
            _merge(document.root, defaults)
    environments = [name for file in files for name in file.own.environments]
    choose = f"choose an environment with ${ENVIRONMENT_VARIABLE} ({', '.join(environments)}), or " * bool(
        environments
    )
    elsewhere = {name for file in files for one in file.own.environments.values() for name in one}
    advice = f"To give it one, {choose}set it in _system.yaml or on the resource."
    fill_in(document, values, elsewhere, advice, is_chosen=bool(settings.chosen_environment))
    document.membership = Membership(
        root=files[0].path.parent if files else None,
        entities=tuple(entry.entity for _, entry in listed if entry.entity),
        expected_tables=frozenset(_expected_tables(files, values)),
        not_used=tuple(setting for file in files for setting in file.not_used),
        settings=(settings.chosen_environment, dict(settings.placeholders)),
    )


def placeholder_values(files: list[ProjectFile], settings: Settings) -> dict[str, str]:
    values = {f"{layer}_layer": layer for layer in _LAYERS}
    for file in files:
        values |= file.placeholders(settings.chosen_environment)
    return values | {name: anchored(value, Path.cwd()) for name, value in settings.placeholders.items()}


def listed_file(entry: ContractEntry, file: ProjectFile, values: Mapping[str, str]) -> Path:
    return (file.path.parent / filled(entry.path, values)).resolve()


def _is_for(entry: ContractEntry, file: ProjectFile, document: Document, values: Mapping[str, str]) -> bool:
    return (
        document.file is not None
        and listed_file(entry, file, {**values, **file.values}) == document.file.resolve()
    )


def _environment_faults(files: list[ProjectFile], settings: Settings) -> Iterator[Fault]:
    chosen, declaring = settings.chosen_environment, [file for file in files if file.own.environments]
    known = [name for file in declaring for name in file.own.environments]
    if chosen and known and chosen not in known:
        yield declaring[-1].document.fault(
            ("environments",), f"there is no environment '{chosen}'.{suggest(chosen, known)}"
        )


def _info(document: Document) -> Mapping[str, Any]:
    info = document.root.get("info")
    return info if isinstance(info, dict) else {}


def _defaults_of(file: ProjectFile, document: Document, values: Mapping[str, str]) -> Iterator[Keys]:
    """Those for the contract's layer, then those for all."""
    aliases = {alias: layer for layer in _LAYERS for alias in (layer, values[f"{layer}_layer"])}
    layer = filled(str(_info(document).get("target_layer") or ""), values).lower()
    source, of_layer, of_all = file.document.root, Keys(), Keys()
    for key in (key for key in DEFAULTS if key in source):
        value = copy.deepcopy(source[key])
        for name in (
            [name for name in value if name in aliases or name == layer] if isinstance(value, Keys) else ()
        ):
            place, own = value.places[name], value.pop(name)
            if aliases.get(name, name) == aliases.get(layer, layer):
                of_layer.put(key, own, place)
        of_all.put(key, value, source.places[key])
    yield from (of_layer, of_all)
    described = {"info": {key: file.values.get(key) for key in ("domain", "system")}}
    ownership = {"metadata": {"ownership": file.own.ownership}} if file.own.ownership else {}
    yield documents.placed({**described, **ownership}, Place(file.document.label, None))


def _move_server_policy(keys: Keys) -> None:
    if isinstance(server := keys.get("server"), Keys) and "schema_policy" in server:
        moved = Keys()
        moved.put("schema_policy", server.pop("schema_policy"), server.places["schema_policy"])
        _merge(keys, moved)


def _merge(own: Keys, defaults: Keys, *, is_root: bool = True) -> None:
    for key, default in defaults.items():
        if default is None or default in ({}, []):
            continue
        if own.get(key) is None:
            own.put(key, default, defaults.places[key])
        elif key == "schedule" and is_root:
            _merge_schedule(own, defaults)
        elif isinstance(own[key], Keys) and isinstance(default, Keys):
            _merge(own[key], default, is_root=False)
        elif key in _ADDED_UP:
            own[key] = _joined(own[key], own.places[key], default, defaults.places[key])


def _merge_schedule(own: Keys, defaults: Keys) -> None:
    """Its own cron or trigger replaces both of the project's. It still takes the project's time zone."""
    ours, theirs = (
        keys["schedule"]
        if isinstance(keys["schedule"], Keys)
        else documents.placed(spelled_out(keys["schedule"]), keys.places["schedule"])
        for keys in (own, defaults)
    )
    if not (isinstance(ours, Keys) and isinstance(theirs, Keys)):
        return
    if ours.get("cron") or ours.get("trigger"):
        theirs.pop("cron", None)
        theirs.pop("trigger", None)
    _merge(ours, theirs, is_root=False)
    own["schedule"] = ours


def _joined(own: Any, own_place: Place, default: Any, default_place: Place) -> Items:
    """A rule of the contract's own replaces the project's rule of the same name."""
    joined = Items()
    for items, place in ((own, own_place), (default, default_place)):
        names = set(map(_rule_name, joined)) - {None}
        pairs = zip(items, items.places, strict=True) if isinstance(items, Items) else [(items, (0, place))]
        for item, written_at in pairs:
            if _rule_name(item) not in names:
                joined.append(item)
                joined.places.append(written_at)
    return joined


def _rule_name(rule: object) -> str | None:
    """Beside its shorthand or inside it."""
    holders = [rule, *rule.values()] if isinstance(rule, dict) else []
    return next((str(one["name"]) for one in holders if isinstance(one, dict) and "name" in one), None)


def _expected_tables(files: list[ProjectFile], values: Mapping[str, str]) -> Iterator[str]:
    for source in (source for file in files for source in file.own.external_sources):
        for name in filter(None, (source.name, source.catalog_path)):
            yield filled(name, values).removeprefix("table:").rpartition(".")[2].strip("`")
