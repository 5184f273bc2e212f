"""Linting a project: every check on every contract, without those that a comment allows."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from lakelogic_dagster.authoring.generation.project_schemas import ProjectSchemas
from lakelogic_dagster.authoring.lint.engines import lacking_sql
from lakelogic_dagster.authoring.lint.rules import Conditions
from lakelogic_dagster.authoring.selection import contracts_at
from lakelogic_dagster.contract.files.consumer_files import is_consumer_file, read_consumer
from lakelogic_dagster.contract.files.defaults import Settings
from lakelogic_dagster.contract.files.finding import yaml_files
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.project import ContractProject, project_around

LOAD_ERROR = "load-error"
_ALLOWED = re.compile(r"#\s*lint:\s*allow\s+([a-z-]+(?:\s*,\s*[a-z-]+)*)")


@dataclass(frozen=True)
class Finding:
    code: str
    fault: Fault

    def __str__(self) -> str:
        return f"{self.fault} [{self.code}]"

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code, **asdict(self.fault)}


def lint(path: Path, engines: Sequence[str] = ()) -> list[Finding]:
    """`engines` are checked beside each contract's own."""
    try:
        found = list(_of_path(path, engines))
    except ContractError as error:
        found = [Finding(LOAD_ERROR, fault) for fault in error.faults]
        # One file's fault hides nothing in the others.
        for file in yaml_files(path, recursive=True):
            with contextlib.suppress(ContractError):
                if (contract := load_contract(file)).enabled:
                    found += _of_contracts([contract], project_around(contract), engines)
    kept = [one for one in dict.fromkeys(found) if one.code == LOAD_ERROR or not _is_allowed(one)]
    return sorted(kept, key=lambda one: (one.fault.file, one.fault.line or 0))


def _of_path(path: Path, engines: Sequence[str]) -> Iterator[Finding]:
    if path.is_file() and is_consumer_file(path):
        return (Finding(LOAD_ERROR, fault) for fault in read_consumer(path, Settings())[1])
    return _of_contracts(*contracts_at(path), engines)


def _of_contracts(
    contracts: list[Contract], project: ContractProject, engines: Sequence[str]
) -> Iterator[Finding]:
    schemas = ProjectSchemas(project)
    for contract in contracts:
        try:
            plan = schemas.plan(contract)
        except ContractError as error:
            # It loads, but does not fit the types of the tables that it reads.
            yield from (Finding(LOAD_ERROR, fault) for fault in error.faults)
            continue
        conditions = Conditions(contract, plan, schemas.known_inputs(contract))
        chosen = dict.fromkeys(filter(None, [contract.engine, *engines]))
        checks = {
            "null-quarantined": conditions.quarantined_nulls(),
            "contradiction": conditions.contradictions(),
            "unmasked-pii": _unmasked(contract, plan),
            "engine-lacks": (one for engine in chosen for one in lacking_sql(contract, schemas, engine)),
        }
        yield from (Finding(code, fault) for code, faults in checks.items() for fault in faults)


def _unmasked(contract: Contract, plan: Plan) -> Iterator[Fault]:
    for index, field in enumerate(contract.fields):
        is_published = field.name in plan.good_schema and "masking" not in plan.labels.get(field.name, {})
        if (field.pii or field.phi) and is_published:
            yield contract.fault(
                ("model", "fields", index, "pii" if field.pii else "phi"),
                f"'{field.name}' is personal, and is published as it is. Add 'masking'.",
            )


def _is_allowed(finding: Finding) -> bool:
    """By a comment on its line, or on the comment lines just above."""
    file, number = Path(finding.fault.file), finding.fault.line
    if number is None or not file.is_file():
        return False
    own, *above = reversed(file.read_text("utf-8", errors="replace").split("\n")[:number])
    comments = [own, *itertools.takewhile(lambda line: line.lstrip().startswith("#"), above)]
    listed = (codes for line in comments for codes in _ALLOWED.findall(line))
    return any(finding.code in re.split(r"\s*,\s*", codes) for codes in listed)
