"""`${VAR}` in a contract: a value from the environment, read when it is needed."""

import os
import re

from lakelogic_dagster.errors import LakeLogicError

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_UNDECIDED = re.compile(r"\$\{environment\.(\w+)\}")


def undecided(placeholder: str) -> str:
    """Stands for what only one of a project's environments can give, while none is chosen."""
    return f"${{environment.{placeholder}}}"


def expanded(text: str) -> str:
    if found := _UNDECIDED.search(text):
        raise LakeLogicError(
            f"the placeholder {{{found[1]}}} has no value. To give it one, choose an environment with "
            "$LAKELOGIC_ENV, or set it on the resource."
        )

    def value(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise LakeLogicError(
                f"the environment variable {found[1]} is not set, and the contract needs it."
            )
        return os.environ[found[1]]

    return VARIABLE.sub(value, text)
