"""Another tool's file, read so that no key can be passed over unnoticed."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.base import as_typed
from lakelogic_dagster.errors import ContractError, LakeLogicError

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?")


class NotCarried(Exception):
    """Why one part of a file has no place in a contract."""


def read_file(file: Path) -> Any:
    try:
        content = file.read_bytes()
    except OSError as error:
        raise LakeLogicError(f"{file}: cannot be read ({error.strerror}). Check the path.") from None
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        if file.suffix.lower() == ".json":
            raise LakeLogicError(f"{file}: not valid JSON: {error}. Repair it.") from None
    try:
        found = yaml_document.from_file(file, may_be_empty=True)
    except ContractError as error:
        if "is a mapping of keys" in str(error):
            return None
        raise
    if found.faults:
        raise ContractError(found.faults)
    return found.root


def is_empty(value: object) -> bool:
    return value is None or value in ("", [], {})


class Entries:
    """A mapping that remembers which keys have not been taken."""

    def __init__(self, mapping: object, what: str = "it") -> None:
        if mapping is not None and not isinstance(mapping, Mapping):
            raise NotCarried(f"{what} should have keys and values")
        self._left = dict(mapping or {})

    def names(self) -> list[str]:
        return list(self._left)

    def peek(self, key: str) -> Any:
        return self._left.get(key)

    def take(self, *keys: str) -> Any:
        """The value of the first of the keys that has one."""
        return next((self._left.pop(key) for key in keys if self._left.get(key) is not None), None)

    def drop(self, *keys: str) -> None:
        for key in keys:
            self._left.pop(key, None)

    def need(self, *keys: str) -> Any:
        if (value := self.take(*keys)) is None:
            raise NotCarried(f"it has no '{keys[0]}'")
        return value

    def text(self, *keys: str) -> str | None:
        """A list or a mapping stays untaken."""
        key = next((key for key in keys if isinstance(as_typed(self._left.get(key)), str)), None)
        text = str(as_typed(self._left.pop(key))) if key else ""
        return text if text.strip() else None

    def name(self, *keys: str) -> str:
        if not (text := self.text(*keys)):
            raise NotCarried(f"it has no '{keys[0]}'")
        return text

    def flag(self, key: str, *, default: bool = False) -> bool:
        word = str(self._left.get(key)).lower()
        if word not in ("true", "yes", "on", "false", "no", "off"):
            return default
        del self._left[key]
        return word in ("true", "yes", "on")

    def items(self, *keys: str) -> list[Any]:
        """A single value counts as a list of one."""
        values = [self._left.pop(key) for key in keys if self._left.get(key) is not None]
        return [item for value in values for item in (value if isinstance(value, list) else [value])]

    def section(self, key: str) -> "Entries":
        """Anything but a mapping stays untaken."""
        return Entries(self._left.pop(key) if isinstance(self._left.get(key), Mapping) else None)

    def rest(self) -> dict[str, Any]:
        """Take all that is left and says something."""
        left, self._left = self._left, {}
        return {key: value for key, value in left.items() if not is_empty(value)}


def is_number(value: object) -> bool:
    return not isinstance(value, bool) and bool(_NUMBER.fullmatch(str(value)))


def number(value: object) -> Decimal:
    if not is_number(value):
        raise NotCarried(f"{value!r} is not a number")
    return Decimal(str(value))


def scalars(values: object) -> list[Any]:
    if not isinstance(values, list) or any(isinstance(value, list | Mapping) for value in values):
        raise NotCarried("its values are not a plain list")
    return values
