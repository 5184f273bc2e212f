"""`DataGenerator`: test data from a contract."""

import os
from collections.abc import Mapping
from typing import Any, Self

import polars as pl

from lakelogic_dagster.authoring.generation.bad_rows import BREAKS, labelled
from lakelogic_dagster.authoring.generation.dataset_rules import balanced
from lakelogic_dagster.authoring.generation.project_tables import GeneratedTables
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.plan.loading import ContractLike, load_contract
from lakelogic_dagster.plan.project import load_project, project_around


class DataGenerator:
    """Makes rows for a contract to read.

    A link to another contract's table gets rows that are generated too, and any other is read. `links`
    gives frames or paths to use instead, by the name of the link or of its table.
    """

    def __init__(self, contract: Contract, links: Mapping[str, Any] | None = None) -> None:
        self.contract, self._links = contract, dict(links or {})
        self._project = project_around(contract)

    @classmethod
    def from_contract(cls, contract: ContractLike, *, links: Mapping[str, Any] | None = None) -> Self:
        return cls(load_contract(contract), links)

    def generate(
        self, rows: int = 1000, seed: int = 0, invalid_ratio: float = 0.0, *, explain: bool = False
    ) -> pl.DataFrame:
        """Rows that pass the contract, but for a share of `invalid_ratio` that it quarantines.

        With `explain`, the column `_lakelogic_breaks` names the rules that each row breaks.
        """
        _check(rows, seed, invalid_ratio)
        world = GeneratedTables(self._project, max(rows, 1), seed, self._links)
        filler = world.filler(world.contracts[self.contract.name], max(rows, 1))
        is_apart = invalid_ratio > 0 and filler.generation_plan.reading.is_grouped
        good = balanced(filler, filler.fill(apart=is_apart)) if rows else filler.solver([]).draw(1).clear()
        return labelled(filler, good, invalid_ratio).drop([] if explain else BREAKS)


def generate_project(
    folder: str | os.PathLike[str],
    rows: int = 1000,
    seed: int = 0,
    invalid_ratio: float = 0.0,
    *,
    explain: bool = False,
    links: Mapping[str, Any] | None = None,
) -> dict[str, pl.DataFrame]:
    """Rows for each contract of a folder that reads from outside it, made to pass those downstream too.

    A contract gets another number of rows where its keys or its rules on the count ask for that.
    """
    _check(rows, seed, invalid_ratio)
    world = GeneratedTables(
        load_project(folder), max(rows, 1), seed, links or {}, as_pipeline=True, invalid_ratio=invalid_ratio
    )
    frames = {name: world.frame(one) for name, one in world.contracts.items() if not world.is_fed(one)}
    return {
        name: (one if rows else one.clear()).drop([] if explain else BREAKS) for name, one in frames.items()
    }


def _check(rows: int, seed: int, invalid_ratio: float) -> None:
    if not isinstance(rows, int) or rows < 0:
        raise LakeLogicError(f"rows is a whole number from 0 up, and {rows!r} is not.")
    if not isinstance(seed, int):
        raise LakeLogicError(f"seed is a whole number, and {seed!r} is not.")
    if not isinstance(invalid_ratio, int | float) or not 0 <= invalid_ratio <= 1:
        raise LakeLogicError(f"invalid_ratio is a share from 0 to 1, and {invalid_ratio!r} is not.")
