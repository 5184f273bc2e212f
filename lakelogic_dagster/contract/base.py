"""What all parts of a contract have in common."""

import datetime
import decimal
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from lakelogic_dagster.datatypes import parse_type

T = TypeVar("T")

NOT_SUPPORTED = "is not supported by this version"
# Editors offer these.
_USUAL_TYPES = [
    "string",
    "integer",
    "double",
    "decimal(12,2)",
    "boolean",
    "date",
    "timestamp",
    "array<string>",
]


class Section(BaseModel):
    """A mapping in a contract. It is frozen, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    # Keys of the format that this version cannot enforce. They are refused by name, never ignored.
    unsupported: ClassVar[frozenset[str]] = frozenset()
    off_means_unset: ClassVar[bool] = True
    null_is_a_value: ClassVar[frozenset[str]] = frozenset()

    @model_validator(mode="before")
    @classmethod
    def _leave_out_unset(cls, data: Any) -> Any:
        """A key without a value, or an unsupported feature that is switched off, declares nothing."""
        if not isinstance(data, dict):
            return data

        def unset(key: str, value: object) -> bool:
            if key in cls.unsupported and cls.off_means_unset:
                return value is None or value is False or value in ([], {})
            return value is None and key in cls.model_fields and key not in cls.null_is_a_value

        return {key: value for key, value in data.items() if not unset(key, value)}


def with_unsupported(*values: str) -> BeforeValidator:
    """Refuse by name the values of the format that this version cannot honour."""

    def refuse(value: object) -> object:
        if _lower(value) in values:
            raise ValueError(f"'{value}' {NOT_SUPPORTED}.")
        return value

    return BeforeValidator(refuse)


def either(first: str, second: str, *, required: bool = False, both: bool = False) -> Any:
    """A validator for two keys that stand in for each other."""

    def check(section: Section) -> Section:
        given = [key for key in (first, second) if getattr(section, key)]
        if len(given) == 2 and not both:
            raise ValueError(f"'{first}' and '{second}' cannot both be given. Keep one.")
        if required and not given:
            raise ValueError(f"'{first}' is missing. Add it, or '{second}'.")
        return section

    return model_validator(mode="after")(check)


def _names_a_type(written: str) -> str:
    parse_type(written)
    return written


def _scalar(value: object) -> object:
    typed = value if isinstance(value, bool | int | float) else as_typed(value)
    if not isinstance(typed, bool | int | float | str):
        raise ValueError("expected one value here, not a list or a mapping.")
    return typed


def as_typed(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | decimal.Decimal):
        return format(decimal.Decimal(str(value)), "f")
    return str(value) if isinstance(value, int | datetime.date) else value


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


# Any scalar, as it was typed. Where it stands for a value, the field's type reads it later.
Text = Annotated[str, BeforeValidator(as_typed)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_typed)]
TypeName = Annotated[Name, AfterValidator(_names_a_type), Field(examples=_USUAL_TYPES)]
# A value that keeps its YAML type, for where no field's type reads it.
Scalar = Annotated[Any, AfterValidator(_scalar)]
EngineName = Literal["polars", "duckdb", "pandas", "spark"]
Share = Annotated[decimal.Decimal, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
AnyCase = Annotated[T, BeforeValidator(_lower)]
