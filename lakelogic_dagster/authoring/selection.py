"""The contracts that a command's path means."""

import os
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.project import ContractProject, load_project, project_around


def contracts_at(path: str | os.PathLike[str]) -> tuple[list[Contract], ContractProject]:
    """Those of a folder, or that of a file, and the project that has the tables which they read."""
    if Path(path).is_file():
        contract = load_contract(path)
        return [contract], project_around(contract)
    project = load_project(path)
    return list(project.contracts.values()), project
