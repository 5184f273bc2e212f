"""The `model` section: fields, their types and their constraints."""

from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from lakelogic_dagster.contract.base import AnyCase, Count, Name, OneOrMore, Section, Text, TypeName
from lakelogic_dagster.contract.sections.rules import RowRule, Severity, Values
from lakelogic_dagster.contract.sections.testing import Distribution
from lakelogic_dagster.datatypes import TEXT, DataType, parse_type

Masking = Literal["hash", "redact", "partial", "nullify"]


class ForeignKey(Section):
    contract: Name
    column: Name
    severity: AnyCase[Severity] = "error"

    @property
    def dataset(self) -> str:
        return self.contract.rpartition(".")[2]


class FieldDefinition(Section):
    unsupported = frozenset(
        {
            "masking_format",
            "pii_vault",
            "security_groups",
            "milestone",
            "generated",
            "extraction_task",
            "extraction_examples",
        }
    )

    name: Name
    type: TypeName
    aliases: OneOrMore[Name] = ()
    description: Text | None = None
    classification: Text | None = None
    required: bool = False
    nullable: bool | None = None
    pii: bool = False
    phi: bool = False
    sensitive: bool = False
    masking: AnyCase[Masking] | None = None
    foreign_key: ForeignKey | None = None
    accepted_values: Values | None = None
    allowed_values: Values | None = None
    min: Text | None = None
    max: Text | None = None
    max_length: Count | None = None
    rules: tuple[RowRule, ...] = ()
    distribution: Distribution | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.required and self.nullable:
            raise ValueError("a field cannot be both 'required' and 'nullable'. Remove one.")
        if self.accepted_values and self.allowed_values:
            raise ValueError("'accepted_values' and 'allowed_values' mean the same. Keep one.")
        if self.masking not in (None, "nullify") and self.datatype != TEXT:
            raise ValueError(
                f"'{self.masking}' gives text, so a {self.type} field can only be masked by 'nullify'."
            )
        return self

    @cached_property
    def datatype(self) -> DataType:
        return parse_type(self.type)

    @property
    def is_personal(self) -> bool:
        return self.pii or self.phi or self.sensitive or self.masking is not None


class Model(Section):
    fields: tuple[FieldDefinition, ...] = ()
    grain: Text | None = None
    grain_key: OneOrMore[Name] = ()
