"""The `service_levels` section: what a dataset promises its readers."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from lakelogic_dagster.contract.base import AnyCase, Count, Name, Section, Text
from lakelogic_dagster.contract.values.durations import at_least, duration


def _or_threshold(written: object) -> Any:
    return written if isinstance(written, dict | Section) else {"threshold": written}


def _without_sign(written: object) -> object:
    """`0.5%` is half a percent, where `0.5` is a half."""
    if isinstance(written, str) and written.strip().endswith("%"):
        number = written.strip().removesuffix("%").strip()
        if number.replace(".", "", 1).isdecimal() and Decimal(number) <= 100:
            return Decimal(number) / 100
    return written


class Freshness(Section):
    threshold: Annotated[Name, at_least(timedelta(minutes=1))]
    # Without one, the age is that of the last load that brought rows.
    field: Name | None = None
    description: Text | None = None

    @property
    def max_age(self) -> timedelta:
        return duration(self.threshold)


class Availability(Section):
    """Without a field it is a promise of uptime, which no run can measure, so it only describes."""

    threshold: Annotated[Decimal, Field(ge=0, le=100), BeforeValidator(_without_sign)]
    field: Name | None = None
    description: Text | None = None

    @property
    def share(self) -> Decimal:
        return self.threshold if self.threshold <= 1 else self.threshold / 100


class RowCount(Section):
    unsupported = frozenset({"skip_reprocess_days"})

    min_rows: Count | None = None
    max_rows: Count | None = None
    check_field: AnyCase[Literal["counts_good", "counts_source", "counts_quarantined"]] = "counts_good"
    description: Text | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.min_rows is None and self.max_rows is None:
            raise ValueError("'min_rows' is missing. Add it, or 'max_rows'.")
        if self.max_rows is not None and self.max_rows < (self.min_rows or 0):
            raise ValueError("'min_rows' is above 'max_rows', so no run could meet both. Swap them.")
        return self

    @property
    def counted(self) -> str:
        return self.check_field.removeprefix("counts_")


class ServiceLevels(Section):
    freshness: Annotated[Freshness, BeforeValidator(_or_threshold)] | None = None
    availability: Annotated[Availability, BeforeValidator(_or_threshold)] | None = None
    row_count: RowCount | None = None
