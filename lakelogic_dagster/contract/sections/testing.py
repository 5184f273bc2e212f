"""What a contract says for its own tests: `distribution` and `examples`. Neither changes a run."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from lakelogic_dagster.contract.base import AnyCase, Name, OneOrMore, Section, Share, Text

_SHAPES = ("weights", "uniform", "normal", "lognormal")


class Uniform(Section):
    min: Text
    max: Text


class Bell(Section):
    """A normal or log-normal distribution."""

    mean: Text
    # In days, for a date or a timestamp.
    stddev: Annotated[Decimal, Field(gt=0)]


class Distribution(Section):
    weights: dict[str, Annotated[Decimal, Field(ge=0)]] | None = None
    uniform: Uniform | None = None
    normal: Bell | None = None
    lognormal: Bell | None = None
    null_ratio: Share | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        given = [shape for shape in _SHAPES if getattr(self, shape) is not None]
        if len(given) > 1:
            raise ValueError(f"'{given[0]}' and '{given[1]}' cannot both be given. Keep one.")
        if self.weights is not None and not any(self.weights.values()):
            raise ValueError("no value has a weight. Give one a weight above 0.")
        return self

    @property
    def values(self) -> Iterator[str]:
        """What it writes of the field's type."""
        yield from self.weights or ()
        yield from (self.uniform.min, self.uniform.max) if self.uniform else ()
        yield from (bell.mean for bell in (self.normal, self.lognormal) if bell)


class Example(Section):
    name: Name | None = None
    row: Annotated[dict[str, Any], Field(min_length=1)]
    links: dict[str, tuple[dict[str, Any], ...]] = Field(default_factory=dict)
    expect: AnyCase[Literal["good", "quarantined", "removed"]]
    breaks: OneOrMore[Name] | None = None
    output: OneOrMore[dict[str, Any]] = ()

    @model_validator(mode="after")
    def _output_is_of_good_rows(self) -> Self:
        if self.output and self.expect != "good":
            raise ValueError(f"a row that is {self.expect} has no 'output'. Remove it, or expect 'good'.")
        return self
