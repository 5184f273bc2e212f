"""The `transformations` section: 25 kinds of step."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from lakelogic_dagster.contract.base import (
    AnyCase,
    EngineName,
    Name,
    OneOrMore,
    Scalar,
    Section,
    Text,
    TypeName,
    either,
)
from lakelogic_dagster.contract.sections.rules import Phase

Names = Annotated[OneOrMore[Name], Field(min_length=1)]


class Rename(Section):
    old: Name | None = Field(default=None, alias="from")
    to: Name | None = None
    mappings: dict[str, Name] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.old is None) != (self.to is None) or not self.pairs:
            raise ValueError("give 'from' and 'to', or 'mappings'.")
        if len({new.lower() for new in self.pairs.values()}) < len(self.pairs):
            raise ValueError("two columns are given one name. Use a coalesce step to merge them.")
        return self

    @property
    def pairs(self) -> dict[str, str]:
        return {**self.mappings, **({self.old: self.to} if self.old and self.to else {})}


class ColumnsStep(Section):
    columns: Names


class Cast(Section):
    columns: Annotated[dict[str, TypeName], Field(min_length=1)]


class FieldsStep(Section):
    fields: Names


class Trim(FieldsStep):
    side: AnyCase[Literal["both", "left", "right"]] = "both"


class OnField(Section):
    """The settings of a step that computes a value from one field."""

    field: Name
    output: Name | None = None


class Coalesce(OnField):
    sources: OneOrMore[Name] = ()
    default: Scalar | None = None

    @model_validator(mode="after")
    def _has_an_alternative(self) -> Self:
        if not self.sources and self.default is None:
            raise ValueError("there is nothing to fall back on. Give 'sources' or 'default'.")
        return self


class MapValues(OnField):
    null_is_a_value = frozenset({"default"})

    mapping: Annotated[dict[str, Scalar | None], Field(min_length=1)]
    default: Scalar | None = None


class Split(OnField):
    delimiter: Name = ","


class JsonExtract(Section):
    field: Name
    source: Name
    path: Name
    cast: TypeName | None = None


class FilterStep(Section):
    sql: Name

    @model_validator(mode="before")
    @classmethod
    def _bare_sql(cls, data: Any) -> Any:
        return {"sql": data} if isinstance(data, str) else data


class Deduplicate(Section):
    on: OneOrMore[Name] = ()
    by: OneOrMore[Name] = ()
    sort_by: OneOrMore[Name] = ()
    order: AnyCase[Literal["asc", "desc"]] = "desc"

    _one_spelling = either("on", "by")


class DeduplicateByLatest(Section):
    key_columns: Names
    timestamp_column: Name


class Derive(Section):
    # One expression means the same on every engine, so there is nothing to override.
    unsupported = frozenset({"sql_duckdb", "sql_spark"})

    field: Name
    sql: Name


class Match(Section):
    """How a row finds its row in a link."""

    reference: Name
    on: Name
    key: Name


class LookupStep(Match):
    field: Name
    value: Name
    default_value: Scalar | None = None


class JoinStep(Match):
    fields: Names
    type: AnyCase[Literal["left", "inner", "right", "full"]] = "left"
    prefix: Text = ""
    defaults: dict[str, Scalar | None] = Field(default_factory=dict)


class Bin(Section):
    """One range of a `bucket` step, and its label."""

    label: Scalar
    lt: Scalar | None = None
    lte: Scalar | None = None
    gt: Scalar | None = None
    gte: Scalar | None = None
    eq: Scalar | None = None

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.model_fields_set == {"label"}:
            raise ValueError(
                "a bin needs lt, lte, gt, gte or eq. For everything else, use the step's 'default'."
            )
        return self


class BucketStep(Section):
    field: Name
    source: Name
    bins: Annotated[tuple[Bin, ...], Field(min_length=1)]
    default: Scalar | None = None


class DateDiff(Section):
    field: Name
    from_col: Name
    to_col: Name
    unit: Name = "days"


class DateRangeExplode(Section):
    output: Name
    start_col: Name
    end_col: Name | None = None
    interval: tuple[int, str] = (1, "d")

    @field_validator("interval", mode="plain")
    @classmethod
    def _count_and_unit(cls, value: object) -> tuple[int, str]:
        found = re.fullmatch(
            r"([1-9][0-9]{0,3})\s*(d|days?|w|weeks?|mo|months?|y|years?)", str(value).strip()
        )
        if not found:
            raise ValueError(f"'{value}' is not an interval. Write it as in 1d, 2w, 1mo or 1y.")
        return int(found[1]), found[2][0]


class Rollup(Section):
    group_by: OneOrMore[Name] = ()
    aggregations: dict[str, Name] = Field(default_factory=dict)
    keys: OneOrMore[Name] = ()
    key_expr: Name | None = None
    rollup_keys_column: Text = "_lakelogic_rollup_keys"
    rollup_keys_count_column: Text = "_lakelogic_rollup_keys_count"
    upstream_run_id_column: Text = "_upstream_lakelogic_run_id"
    upstream_run_ids_column: Text = "_upstream_lakelogic_run_ids"
    distinct: bool = True

    _one_key = either("keys", "key_expr")
    _has_output = either("group_by", "aggregations", required=True, both=True)


PivotAggregate = AnyCase[Literal["first", "last", "sum", "avg", "mean", "min", "max", "count", "median"]]


class Pivot(Section):
    id_vars: OneOrMore[Name] = ()
    pivot_col: Name | None = None
    pivot_cols: Annotated[OneOrMore[Name], Field(max_length=1)] = ()
    value_col: Name | None = None
    value_cols: OneOrMore[Name] = ()
    values: tuple[Text, ...] = ()
    pivot_values: tuple[Text, ...] = ()
    agg: PivotAggregate = "first"
    aggs: dict[str, PivotAggregate] = Field(default_factory=dict)
    fill_value: Scalar | None = None
    separator: Text = "_"
    name_template: Name | None = None
    value_aliases: dict[str, Name] = Field(default_factory=dict)

    _one_pivot = either("pivot_col", "pivot_cols", required=True)
    _one_value = either("value_col", "value_cols", required=True)
    # A table's columns cannot depend on what happens to be in a batch.
    _one_list = either("values", "pivot_values", required=True)


class Unpivot(Section):
    id_vars: OneOrMore[Name] = ()
    value_vars: OneOrMore[Name] = ()
    value_cols: OneOrMore[Name] = ()
    key_field: Name = "key"
    value_field: Name = "value"
    include_nulls: bool = False
    value_aliases: dict[str, Name] = Field(default_factory=dict)

    _one_list = either("value_vars", "value_cols", required=True)


_POST = {
    "derive",
    "sql",
    "lookup",
    "join",
    "bucket",
    "date_diff",
    "date_range_explode",
    "rollup",
    "pivot",
    "unpivot",
}


class Step(Section):
    """One entry of `transformations`. Exactly one kind of step is set."""

    phase: AnyCase[Phase] | None = None

    rename: Rename | None = None
    select: ColumnsStep | None = None
    drop: ColumnsStep | None = None
    cast: Cast | None = None
    trim: Trim | None = None
    lower: FieldsStep | None = None
    upper: FieldsStep | None = None
    coalesce: Coalesce | None = None
    map_values: MapValues | None = None
    split: Split | None = None
    explode: OnField | None = None
    json_extract: JsonExtract | None = None
    filter: FilterStep | None = None
    deduplicate: Deduplicate | None = None
    deduplicate_by_latest: DeduplicateByLatest | None = None
    derive: Derive | None = None
    sql: Name | None = None
    lookup: LookupStep | None = None
    join: JoinStep | None = None
    bucket: BucketStep | None = None
    date_diff: DateDiff | None = None
    date_range_explode: DateRangeExplode | None = None
    rollup: Rollup | None = None
    pivot: Pivot | None = None
    unpivot: Unpivot | None = None

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        kinds = sorted(self.model_fields_set - {"phase"})
        if len(kinds) > 1:
            raise ValueError(
                f"one entry cannot be both '{kinds[0]}' and '{kinds[1]}'. Start a new entry with '-'."
            )
        if not kinds:
            raise ValueError("the entry names no step, or gives it no settings.")
        return self

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set - {"phase"}))

    @property
    def settings(self) -> Any:
        return getattr(self, self.kind)

    @property
    def is_post(self) -> bool:
        """On its own. A step after a post step is post too."""
        return self.phase == "post" if self.phase else self.kind in _POST


class Extraction(Section):
    unsupported = frozenset(
        {
            *("model", "temperature", "max_tokens", "response_format", "prompt_template", "system_prompt"),
            *("context_columns", "preprocessing", "output_schema", "batch_size", "concurrency", "retry"),
            *("confidence", "max_cost_per_run", "max_rows_per_run", "fallback_model", "fallback_provider"),
            *("redact_pii_before_llm", "pii_fields"),
        }
    )

    provider: AnyCase[Literal["regex"]]
    text_column: Name
    patterns: Annotated[dict[str, Name], Field(min_length=1)]


class ExternalLogic(Section):
    unsupported = frozenset({"handles_output", "output_path", "output_format", "kernel_name"})

    type: AnyCase[Literal["python"]]
    path: Name
    entrypoint: Name = "run"
    engine: AnyCase[EngineName] | None = None
    args: dict[str, Any] = Field(default_factory=dict)

    @field_validator("args")
    @classmethod
    def _leave_room(cls, args: dict[str, Any]) -> dict[str, Any]:
        if taken := {"links", "engine", "contract"}.intersection(args):
            raise ValueError(
                f"the entry point is already given '{min(taken)}'. Call this argument something else."
            )
        return args
