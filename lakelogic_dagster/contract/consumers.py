"""A consumer's contract: the fields, types and rules of a dataset that someone else depends on."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from lakelogic_dagster.contract.base import AnyCase, Count, Name, Section, Text, TypeName, either
from lakelogic_dagster.contract.sections.descriptions import Consumer, Info, contact_text
from lakelogic_dagster.contract.sections.rules import DatasetRule, RowRule, Values
from lakelogic_dagster.contract.yaml_document import Document, KeyPath
from lakelogic_dagster.errors import Fault

CONSUMES = "consumes"


class UsedField(Section):
    """A field that a consumer depends on, with the type and constraints that it needs."""

    name: Name
    # Without one, any type will do.
    type: TypeName | None = None
    description: Text | None = None
    required: bool = False
    nullable: bool | None = None
    accepted_values: Values | None = None
    allowed_values: Values | None = None
    min: Text | None = None
    max: Text | None = None
    max_length: Count | None = None
    rules: tuple[RowRule, ...] = ()

    _one_list = either("accepted_values", "allowed_values")
    _one_presence = either("required", "nullable")

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class UsedModel(Section):
    fields: tuple[UsedField, ...] = ()


class UsedQuality(Section):
    row_rules: tuple[RowRule, ...] = ()
    dataset_rules: tuple[DatasetRule, ...] = ()

    @field_validator("dataset_rules")
    @classmethod
    def _judge_one_batch(cls, rules: tuple[DatasetRule, ...]) -> tuple[DatasetRule, ...]:
        if any(rule.anomaly for rule in rules):
            raise ValueError("an anomaly rule needs the table's ledger. Move it to the producer's contract.")
        return rules


class ConsumerContract(Section):
    """A file with the key `consumes`, or an entry of `downstream` that has `columns_used`."""

    consumes: Name
    given_name: Name | None = Field(default=None, alias="name")
    given_owner: Text | None = Field(default=None, alias="owner")
    given_contact: Text | dict[str, Any] | None = Field(default=None, alias="contact")
    given_description: Text | None = Field(default=None, alias="description")
    # What a breach is: a gate, or a warning.
    severity: AnyCase[Literal["error", "warning"]] = "error"
    model: UsedModel = Field(default_factory=UsedModel.model_construct)
    quality: UsedQuality = Field(default_factory=UsedQuality.model_construct)
    # As a producer's contract says the same.
    version: Name | None = None
    dataset: Name | None = None
    info: Info = Field(default_factory=Info.model_construct)

    _document: Document = PrivateAttr(default_factory=lambda: Document(None))
    _entry: int | None = PrivateAttr(default=None)

    @classmethod
    def of_entry(cls, entry: Consumer, index: int, producer: str, document: Document) -> Self:
        said = {"name": entry.name, "owner": entry.owner, "description": entry.description}
        made = cls.model_validate({CONSUMES: producer, **said, "model": {"fields": entry.columns_used}})
        made._document, made._entry = document, index
        return made

    @property
    def is_downstream_entry(self) -> bool:
        return self._entry is not None

    @property
    def file(self) -> Path | None:
        return self._document.file

    @property
    def label(self) -> str:
        return self._document.label

    @property
    def producer(self) -> str:
        return self.consumes.removeprefix("table:").rpartition(".")[2]

    @property
    def name(self) -> str:
        return (
            self.given_name or self.info.table_name or self.dataset or (self.file.stem if self.file else "")
        )

    @property
    def owner(self) -> str | None:
        return self.given_owner or self.info.owner

    @property
    def contact(self) -> str | None:
        """Whom to tell of a breach."""
        return contact_text(self.given_contact or self.info.contact) or self.owner

    @property
    def description(self) -> str | None:
        return self.given_description or self.info.description or self.info.title

    @property
    def fields(self) -> tuple[UsedField, ...]:
        return self.model.fields

    @property
    def advice(self) -> str:
        """A sentence to append to what goes against this consumer."""
        whom = self.contact if self.owner in (None, self.contact) else f"{self.owner} at {self.contact}"
        return f" Contact {whom}." if whom else ""

    def fault(self, path: KeyPath, message: str) -> Fault:
        if self._entry is not None:
            path = ("downstream", self._entry, "columns_used", *path[2:3])
        return self._document.fault(path, message)
