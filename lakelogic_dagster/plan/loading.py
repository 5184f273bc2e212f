"""Loading a contract, with every check that needs no data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.files.consumer_files import ConsumerFiles
from lakelogic_dagster.contract.files.defaults import Settings, complete
from lakelogic_dagster.contract.files.reader import read_contract
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.plan.checks.conflicts import conflicts
from lakelogic_dagster.plan.checks.strategies import strategy_faults
from lakelogic_dagster.plan.checks.triggers import trigger_faults
from lakelogic_dagster.plan.compile.compiler import check_plan, compile_plan
from lakelogic_dagster.plan.flow.time_partition import partition_faults
from lakelogic_dagster.plan.model import Plan
from lakelogic_dagster.plan.rules.service_levels import service_level_faults
from lakelogic_dagster.plan.source_shape import KnownInputs, RunStamp

Written: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
ContractLike: TypeAlias = Contract | Written


def load_contract(
    contract: ContractLike, *, environment: str | None = None, placeholders: Mapping[str, str] | None = None
) -> Contract:
    """A contract from a YAML file or a dict. Raises `ContractError` with every fault that it has.

    A file gets the defaults of its project. `environment` defaults to `$LAKELOGIC_ENV`.
    """
    if isinstance(contract, Contract):
        return contract
    loaded, faults = read_in_project(contract, Settings(environment, placeholders or {}))
    if faults := [*faults, *plan_faults(loaded)]:
        raise ContractError(faults)
    loaded, faults = ConsumerFiles().attached(loaded)
    if faults := [*faults, *consumer_faults(loaded)]:
        raise ContractError(faults)
    return loaded


def read_in_project(contract: Written, settings: Settings) -> tuple[Contract, list[Fault]]:
    if isinstance(contract, Mapping):
        written = yaml_document.from_mapping(contract)
    else:
        written = yaml_document.from_file(Path(contract))
    complete(written, settings)
    return read_contract(written)


def plan_faults(contract: Contract) -> list[Fault]:
    faults = [
        *conflicts(contract),
        *strategy_faults(contract),
        *trigger_faults(contract),
        *service_level_faults(contract),
        *partition_faults(contract),
    ]
    try:
        # What a masked field is made from is known only of a whole plan.
        is_traced = contract.has_steps and any(field.masking for field in contract.fields)
        (compile_plan if is_traced else check_plan)(contract, KnownInputs(), RunStamp())
    except ContractError as error:
        faults += error.faults
    return faults


def consumer_faults(contract: Contract) -> list[Fault]:
    """What a contract that is sound in itself does not offer its consumers."""
    checks = plan_without_data(contract).consumer_checks if contract.consumers else ()
    return [fault for check in checks for fault in check.load_faults]


def plan_without_data(contract: Contract) -> Plan:
    return compile_plan(contract, KnownInputs(), RunStamp())
