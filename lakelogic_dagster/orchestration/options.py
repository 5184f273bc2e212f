"""What a caller may choose about a project's definitions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypedDict

import dagster as dg

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.names import suggest
from lakelogic_dagster.orchestration.translator import ContractTranslator

_MOST_SAMPLE_ROWS = 100


class Choices(TypedDict, total=False):
    """The keyword arguments that every way to define contract assets takes."""

    translator: ContractTranslator
    key_prefix: str | Sequence[str]
    tags: Mapping[str, str]
    op_tags: Mapping[str, object]
    retry_policy: dg.RetryPolicy | None
    pool: str | None
    fold_checks: bool
    sample_rows: int
    lake_key: str


@dataclass(frozen=True)
class Options:
    """The choices for a project's definitions, checked and with their defaults."""

    translator: ContractTranslator = field(default_factory=ContractTranslator)
    key_prefix: str | Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    op_tags: Mapping[str, object] = field(default_factory=dict)
    retry_policy: dg.RetryPolicy | None = None
    pool: str | None = None
    fold_checks: bool = False
    sample_rows: int = 10
    # The key of the `LakeResource`.
    lake_key: str = "lake"

    def __post_init__(self) -> None:
        if not (isinstance(self.sample_rows, int) and 0 <= self.sample_rows <= _MOST_SAMPLE_ROWS):
            raise LakeLogicError(
                f"sample_rows is {self.sample_rows!r}. Give a whole number, 0 to {_MOST_SAMPLE_ROWS}."
            )
        if not (isinstance(self.lake_key, str) and self.lake_key.isidentifier()):
            raise LakeLogicError(
                f"lake_key is {self.lake_key!r}. Give a name that a Python argument can have."
            )
        if not isinstance(self.translator, ContractTranslator):
            raise LakeLogicError(
                "translator must be an instance of ContractTranslator, as in MyTranslator()."
            )

    @classmethod
    def of(cls, choices: Choices) -> Self:
        for name in choices:
            if name not in Choices.__annotations__:
                raise LakeLogicError(f"there is no option '{name}'.{suggest(name, Choices.__annotations__)}")
        return cls(**choices)

    @property
    def prefix(self) -> list[str]:
        parts = self.key_prefix.split("/") if isinstance(self.key_prefix, str) else self.key_prefix
        return [part for part in parts if part]

    def key(self, *parts: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, *parts])

    def named(self, name: str) -> str:
        """The name of a job, op, schedule, sensor or resource, apart from those of other projects."""
        return identifier([*self.prefix, name])


def identifier(parts: Sequence[str]) -> str:
    spelled = "__".join(parts).replace("-", "_dash_").replace(".", "_dot_")
    return re.sub(r"\W|^(?=\d)", "_", spelled, flags=re.ASCII)


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", name.lower())
