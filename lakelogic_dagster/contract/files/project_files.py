"""`_domain.yaml` and `_system.yaml`: what they say about the contracts below them."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.base import Name, OneOrMore, Section, Text, as_typed
from lakelogic_dagster.contract.files.project_service_levels import take_service_levels, take_undeliverable
from lakelogic_dagster.contract.files.reader import read_section
from lakelogic_dagster.contract.yaml_document import Document, Keys
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import nearest, suggest

FILE_NAMES = ("_domain.yaml", "_domain.yml", "_system.yaml", "_system.yml")
# Keys of a contract that these files may set for all below them.
DEFAULTS = (
    *("info", "engine", "schedule", "enabled", "depends_on", "source", "server", "schema_policy", "quality"),
    *(
        "quarantine",
        "materialization",
        "lineage",
        "service_levels",
        "notifications",
        "notifications_enabled",
        "metadata",
        "compliance",
        "extensions",
        "tier",
    ),
)
# Settings of services that are not part of this project. None of them decides which rows are good.
NOT_USED = ("cost", "observatory", "retention")


class ContractEntry(Section):
    """One contract in a list of them."""

    path: Name
    entity: Name | None = None
    layer: Name | None = None
    enabled: bool | None = None
    depends_on: OneOrMore[Name] = ()


class ExternalSource(Section):
    name: Name
    catalog_path: Name | None = None
    type: Text | None = None
    source_domain: Text | None = None
    description: Text | None = None
    consumed_by: OneOrMore[Name] = ()


class _OwnKeys(Section):
    contracts: tuple[ContractEntry, ...] = ()
    external_sources: tuple[ExternalSource, ...] = ()
    storage: dict[str, Text] = Field(default_factory=dict)
    environments: dict[str, dict[str, Text]] = Field(default_factory=dict)
    ownership: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class ProjectFile:
    """One `_domain.yaml` or `_system.yaml`."""

    path: Path
    document: Document
    own: _OwnKeys
    # Its other single values, such as `domain` and `bronze_layer`, are placeholders.
    values: dict[str, str] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    # The parts of `slo` and `notifications` that this version has nothing for.
    left_out: tuple[str, ...] = ()

    def placeholders(self, environment: str | None) -> dict[str, str]:
        """A value that starts with ./ or ../ is a path from this file."""
        values = {**self.values, **self.own.storage, **self.own.environments.get(environment or "", {})}
        return {name: anchored(value, self.path.parent) for name, value in values.items()}

    @property
    def not_used(self) -> list[str]:
        keys = [*(key for key in NOT_USED if self.document.root.get(key)), *self.left_out]
        return [f"{self.document.label}: {key}" for key in keys]


def anchored(value: str, folder: Path) -> str:
    return str(folder / value) if value.startswith(("./", "../")) else value


def project_files_above(contract_file: Path) -> list[ProjectFile]:
    """Outermost first, and in one folder the domain before the system."""
    found = [folder / name for folder in reversed(contract_file.resolve().parents) for name in FILE_NAMES]
    return [_read(file, file.read_bytes(), Path.cwd()) for file in found if file.is_file()]


@functools.lru_cache(maxsize=64)
def _read(path: Path, content: bytes, cwd: Path) -> ProjectFile:
    """Every contract below it asks again. The other two arguments tell when the answer is stale."""
    whole = yaml_document.from_file(path, may_be_empty=True)
    left_out = (*take_service_levels(whole), *take_undeliverable(whole))
    known = [*DEFAULTS, *NOT_USED, "slo", *_OwnKeys.model_fields]
    own, values = Document(whole.file, Keys()), {}
    for key, value in whole.root.items():
        if key in _OwnKeys.model_fields:
            own.root.put(key, value, whole.root.places[key])
        elif key in known or key.startswith("x-") or value is None:
            continue
        elif isinstance(value, dict | list) or nearest(key, ("enabled", "engine", "schedule"), cutoff=0.8):
            whole.faults.append(whole.fault((key,), f"unknown key '{key}'.{suggest(key, known, listed=30)}"))
        else:
            values[key] = str(as_typed(value))
    section, faults = read_section(_OwnKeys, own)
    return ProjectFile(path, whole, section, values, (*whole.faults, *faults), left_out)
