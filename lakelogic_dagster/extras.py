"""Libraries that are installed only by those who need them."""

import importlib
from typing import Any

from lakelogic_dagster.errors import LakeLogicError


def require(module: str, *, extra: str, purpose: str, error_type: type[LakeLogicError]) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise error_type(
            f"{purpose} needs the '{extra}' extra. Install it from this project's folder: "
            f"pip install '.[{extra}]'"
        ) from None
