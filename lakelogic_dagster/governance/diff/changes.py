"""A change, and its level."""

from dataclasses import dataclass
from enum import IntEnum


class ChangeLevel(IntEnum):
    NONE = 0
    PATCH = 1
    MINOR = 2
    MAJOR = 3

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Affected:
    """A consumer or a downstream contract, with its own columns that a change arrives at."""

    kind: str
    name: str
    contact: str | None
    columns: tuple[str, ...] = ()

    def __str__(self) -> str:
        columns = f" ({', '.join(self.columns)})" if self.columns else ""
        return f"the {self.kind} {self.name}{columns}{f', contact {self.contact}' if self.contact else ''}"


@dataclass(frozen=True)
class Change:
    """One difference between two versions of a contract."""

    level: ChangeLevel
    # Where in the contract, as in `model.fields.total`.
    key: str
    text: str
    # The published columns that it touches, under their old names.
    columns: tuple[str, ...] = ()
    # Whether it touches every reader, whatever columns they use.
    is_total: bool = False
    can_reject_rows: bool = False
    reaches: tuple[Affected, ...] = ()
