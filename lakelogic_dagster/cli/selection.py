"""What `lakelogic run` is to run. This is known before Arrow or an engine is imported."""

from dataclasses import dataclass
from pathlib import Path

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.loading import load_contract
from lakelogic_dagster.plan.project import ContractProject, load_project, project_around


@dataclass
class SelectedContracts:
    contracts: list[Contract]
    project: ContractProject
    is_folder: bool

    @classmethod
    def at(cls, path: Path) -> "SelectedContracts":
        if path.is_dir():
            project = load_project(path)
            return cls(list(project.contracts.values()), project, is_folder=True)
        contract = load_contract(path)
        return cls([contract], project_around(contract), is_folder=False)

    def may_need_pandas(self, engine: str | None) -> bool:
        """Spark does, and a user's own code may."""
        return any(
            one.external_logic or (engine or one.engine) not in (None, "polars", "duckdb")
            for one in self.contracts
        )
