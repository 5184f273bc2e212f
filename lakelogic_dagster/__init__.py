"""YAML data contracts as Dagster assets: validate, publish the good rows, quarantine the rest."""

import gc
import importlib
from typing import TYPE_CHECKING, Any

from lakelogic_dagster.errors import ContractError, GateError, LakeLogicError, SourceError, StorageError

if TYPE_CHECKING:
    from lakelogic_dagster.authoring.drafts import ContractDraft
    from lakelogic_dagster.authoring.generation.generator import DataGenerator, generate_project
    from lakelogic_dagster.authoring.inference.infer import infer_contract
    from lakelogic_dagster.authoring.proving import ContractTest, contract_tests
    from lakelogic_dagster.contract.model import Contract
    from lakelogic_dagster.orchestration.alert_events import Alert
    from lakelogic_dagster.orchestration.alerts import build_alert_sensor
    from lakelogic_dagster.orchestration.assets import build_contract_assets
    from lakelogic_dagster.orchestration.component import ContractProjectComponent
    from lakelogic_dagster.orchestration.decorator import contract_asset
    from lakelogic_dagster.orchestration.definitions import build_contract_definitions
    from lakelogic_dagster.orchestration.resource import LakeResource
    from lakelogic_dagster.orchestration.table_checks import build_contract_checks
    from lakelogic_dagster.orchestration.translator import ContractTranslator, ContractTranslatorData
    from lakelogic_dagster.plan.loading import load_contract
    from lakelogic_dagster.processor import DataProcessor
    from lakelogic_dagster.runtime.result import ValidationResult

__all__ = [
    "Alert",
    "Contract",
    "ContractDraft",
    "ContractError",
    "ContractProjectComponent",
    "ContractTest",
    "ContractTranslator",
    "ContractTranslatorData",
    "DataGenerator",
    "DataProcessor",
    "GateError",
    "LakeLogicError",
    "LakeResource",
    "SourceError",
    "StorageError",
    "ValidationResult",
    "build_alert_sensor",
    "build_contract_assets",
    "build_contract_checks",
    "build_contract_definitions",
    "contract_asset",
    "contract_tests",
    "generate_project",
    "infer_contract",
    "load_contract",
]

# Imported on first use, so that a script or the command line starts without Dagster.
_MODULE_OF = {
    "Alert": "orchestration.alert_events",
    "Contract": "contract.model",
    "ContractDraft": "authoring.drafts",
    "ContractProjectComponent": "orchestration.component",
    "ContractTranslator": "orchestration.translator",
    "ContractTranslatorData": "orchestration.translator",
    "ContractTest": "authoring.proving",
    "DataGenerator": "authoring.generation.generator",
    "DataProcessor": "processor",
    "LakeResource": "orchestration.resource",
    "ValidationResult": "runtime.result",
    "build_alert_sensor": "orchestration.alerts",
    "build_contract_assets": "orchestration.assets",
    "build_contract_checks": "orchestration.table_checks",
    "build_contract_definitions": "orchestration.definitions",
    "contract_asset": "orchestration.decorator",
    "contract_tests": "authoring.proving",
    "generate_project": "authoring.generation.generator",
    "infer_contract": "authoring.inference.infer",
    "load_contract": "plan.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    # Imports make many objects and no garbage, and each search for it goes through all of Dagster's.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        found = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    finally:
        if was_collecting:
            gc.enable()
    return found


def __dir__() -> list[str]:
    return __all__
