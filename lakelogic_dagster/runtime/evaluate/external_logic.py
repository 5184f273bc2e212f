"""Calling a contract's external logic. This is the only place where a user's code is imported."""

import importlib.util
import sys
import traceback
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.steps import ExternalLogic
from lakelogic_dagster.contract.values.env_variables import expanded
from lakelogic_dagster.errors import ContractError, LakeLogicError, first_line
from lakelogic_dagster.names import suggest


def call(
    contract: Contract,
    logic: ExternalLogic,
    good: Any,
    links: Mapping[str, Any],
    engine: str,
    *,
    discreet: bool,
) -> Any:
    """With `discreet`, an error's text is left out, as it may quote personal data."""
    file = contract.resolve(expanded(logic.path))
    if not file.is_file():
        raise ContractError(
            [contract.fault(("external_logic", "path"), f"there is no file {file}. Check the path.")]
        )
    args = _with_variables(logic.args)
    name = f"lakelogic_logic_{uuid.uuid4().hex}"
    try:
        returned = _entry_point(contract, logic, file, name)(
            good, links=dict(links), engine=engine, contract=contract, **args
        )
    except LakeLogicError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001  # The user's code may raise anything.
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}:{own[-1].lineno}" if own else str(file)
        detail = "" if discreet or args != logic.args else f": {first_line(error)}"
        raise LakeLogicError(
            f"{place}: {logic.entrypoint}() raised {type(error).__name__}{detail}. Nothing was published."
        ) from None
    finally:
        sys.modules.pop(name, None)
    if returned is None:
        raise LakeLogicError(
            f"{file}: {logic.entrypoint}() returned nothing. It must return the rows to publish."
        )
    return returned


def _entry_point(contract: Contract, logic: ExternalLogic, file: Path, name: str) -> Callable[..., Any]:
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ContractError([contract.fault(("external_logic", "path"), f"{file} is not a .py file.")])
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    functions: dict[str, Callable[..., Any]] = {
        key: one for key, one in vars(module).items() if callable(one)
    }
    if logic.entrypoint not in functions:
        message = f"{file.name} has no function '{logic.entrypoint}'.{suggest(logic.entrypoint, functions)}"
        raise ContractError([contract.fault(("external_logic", "entrypoint"), message)])
    return functions[logic.entrypoint]


def _with_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_variables(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_with_variables(inner) for inner in value]
    return expanded(value) if isinstance(value, str) else value
