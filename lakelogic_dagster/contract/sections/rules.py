"""The `quality` section: row rules, dataset rules and their shorthands."""

import datetime
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from lakelogic_dagster.contract.base import (
    AnyCase,
    Count,
    Name,
    OneOrMore,
    Section,
    Share,
    Text,
    either,
)
from lakelogic_dagster.names import suggest

Severity = Literal["error", "warning", "info"]
Phase = Literal["pre", "post"]


def _present(values: tuple[str | None, ...]) -> tuple[str | None, ...]:
    if all(value is None for value in values):
        raise ValueError("no value is listed, so no row could pass. List the values.")
    return values


Values = Annotated[tuple[Text | None, ...], AfterValidator(_present)]


class Labels(Section):
    """What any rule may say about itself, inside its shorthand or beside it."""

    name: Name | None = None
    category: Name | None = None
    severity: AnyCase[Severity] | None = None
    description: Text | None = None


class RowLabels(Labels):
    phase: AnyCase[Phase] | None = None
    mostly: Share | None = None
    where: Name | None = None


class _OnFields(Section):
    """A shorthand that may be written as just its field or fields."""

    field: Name | None = None
    fields: OneOrMore[Name] = ()
    columns: OneOrMore[Name] = ()

    @model_validator(mode="before")
    @classmethod
    def _bare_names(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"fields": data}

    @model_validator(mode="after")
    def _names_a_field(self) -> Self:
        if not self.names:
            raise ValueError("no field is named. Add 'field'.")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*([self.field] if self.field else []), *self.fields, *self.columns]))


class EachField(_OnFields, RowLabels):
    """A shorthand that makes one rule for each field that it names."""


class AcceptedValues(RowLabels):
    field: Name
    values: Values


class RegexMatch(RowLabels):
    field: Name
    pattern: Name


class Range(RowLabels):
    field: Name
    min: Text | None = None
    max: Text | None = None
    inclusive: bool = True

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("a range needs 'min', 'max' or both.")
        return self


class ReferentialIntegrity(RowLabels):
    """Against a link (`reference`, `key`), or against another contract's table (`contract`, `column`)."""

    field: Name
    reference: Name | None = None
    key: Name | None = None
    contract: Name | None = None
    column: Name | None = None

    _one_parent = either("reference", "contract", required=True)
    _one_key = either("key", "column", required=True)

    @property
    def dataset(self) -> str | None:
        return self.contract and self.contract.rpartition(".")[2]


_WINDOW = re.compile(r"([0-9]{1,6})\s*(m|min|minutes?|h|hours?|d|days?|w|weeks?)?", re.IGNORECASE)
_WINDOW_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class LifecycleWindow(RowLabels):
    field: Name
    window: datetime.timedelta

    @field_validator("window", mode="plain")
    @classmethod
    def _duration(cls, value: object) -> datetime.timedelta:
        if not (found := _WINDOW.fullmatch(str(value).strip())) or found[2] == "M":
            raise ValueError(f"'{value}' is not a window. Write it as in 90m, 12h, 30d or 2w.")
        return datetime.timedelta(**{_WINDOW_UNITS[(found[2] or "d")[0].lower()]: int(found[1])})


class _Rule(Labels):
    """One entry of a list of rules: `sql`, or exactly one shorthand."""

    shapes: ClassVar[tuple[str, ...]]

    sql: Name | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        given = [shape for shape in self.shapes if getattr(self, shape) is not None]
        if not given:
            raise ValueError(f"the rule checks nothing. Give it one of: {', '.join(self.shapes)}.")
        if len(given) > 1:
            raise ValueError(f"one rule cannot have both '{given[0]}' and '{given[1]}'. Start a new entry.")
        if self.sql is not None and self.name is None:
            raise ValueError("an SQL rule needs a 'name'.")
        inner = getattr(self, given[0])
        if isinstance(inner, Labels):
            for key in self.model_fields_set & inner.model_fields_set:
                if getattr(self, key) != getattr(inner, key):
                    raise ValueError(f"'{key}' is set both inside '{given[0]}' and beside it. Keep one.")
        return self

    @property
    def shape(self) -> str:
        return next(shape for shape in self.shapes if getattr(self, shape) is not None)

    def label(self, key: str) -> Any:
        """A label, from inside the shorthand or beside it."""
        inner = getattr(getattr(self, self.shape), key, None)
        return getattr(self, key) if inner is None else inner


class RowRule(_Rule, RowLabels):
    shapes = (
        "sql",
        "not_null",
        "accepted_values",
        "allowed_values",
        "regex_match",
        "range",
        "not_future",
        "lifecycle_window",
        "referential_integrity",
    )

    not_null: EachField | None = None
    accepted_values: AcceptedValues | None = None
    allowed_values: AcceptedValues | None = None
    regex_match: RegexMatch | None = None
    range: Range | None = None
    not_future: EachField | None = None
    lifecycle_window: LifecycleWindow | None = None
    referential_integrity: ReferentialIntegrity | None = None


class Unique(_OnFields, Labels):
    pass


class NullRatio(Labels):
    field: Name
    max: Share


class RowCountBetween(Labels):
    min: Count | None = None
    max: Count | None = None

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give 'min', 'max' or both.")
        return self


class SqlFigure(Section):
    sql: Name


_LOAD_FIGURES = ("source_rows", "good_rows", "quarantine_ratio")


class Anomaly(Labels):
    """A figure of each load must be in the range that the earlier loads lead one to expect."""

    of: Literal["source_rows", "good_rows", "quarantine_ratio"] | SqlFigure
    direction: AnyCase[Literal["both", "up", "down"]] = "both"
    # Loads before this day are not learned from.
    since: datetime.date | None = None

    @field_validator("of", mode="before")
    @classmethod
    def _is_a_figure(cls, written: object) -> object:
        if isinstance(written, SqlFigure) or written in _LOAD_FIGURES:
            return written
        if isinstance(written, dict) and list(written) == ["sql"] and isinstance(written["sql"], str):
            return written
        hint = suggest(written, _LOAD_FIGURES, listed=0) if isinstance(written, str) else ""
        raise ValueError(f"expected {', '.join(_LOAD_FIGURES)}, or a query as in {{sql: avg(amount)}}.{hint}")

    @property
    def figure(self) -> str:
        return self.of if isinstance(self.of, str) else "sql"


class DatasetRule(_Rule):
    shapes = ("sql", "unique", "null_ratio", "row_count_between", "anomaly")

    unique: Unique | None = None
    null_ratio: NullRatio | None = None
    row_count_between: RowCountBetween | None = None
    anomaly: Anomaly | None = None
    phase: AnyCase[Literal["post"]] | None = None
    must_be_between: Annotated[tuple[Decimal, ...], Field(min_length=2, max_length=2)] | None = None
    must_be_less_than: Decimal | None = None
    must_be_greater_than: Decimal | None = None

    @property
    def has_bounds(self) -> bool:
        bounds = (self.must_be_between, self.must_be_less_than, self.must_be_greater_than)
        return any(bound is not None for bound in bounds)

    @model_validator(mode="after")
    def _bounds_go_with_sql(self) -> Self:
        if self.has_bounds and self.sql is None:
            raise ValueError("the must_be_* keys check the value of 'sql'. Remove them from this shorthand.")
        return self


class Quality(Section):
    enforce_required: bool = True
    fail_pipeline_on_dataset_error: bool = False
    row_rules: tuple[RowRule, ...] = ()
    dataset_rules: tuple[DatasetRule, ...] = ()
