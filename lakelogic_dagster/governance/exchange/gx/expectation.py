"""One expectation, as 0.x or 1.x writes it."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from lakelogic_dagster.authoring.drafts import sql_name
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, number, scalars
from lakelogic_dagster.governance.exchange.gx.conditions import row_condition
from lakelogic_dagster.governance.exchange.sql_parts import Bounds

# They shape that tool's report or choose its batch, and change no verdict.
_OF_THE_REPORT = ("result_format", "include_config", "catch_exceptions", "batch_id", "output_strftime_format")
_SEVERITIES = {"critical": None, "warning": "warning", "info": "info"}


def columns_of(kwargs: Mapping[str, Any]) -> list[str]:
    listed = kwargs.get("column_list") or kwargs.get("column_set")
    names = [kwargs.get(key) for key in ("column", "column_A", "column_B")]
    return [str(name) for name in (*names, *(listed if isinstance(listed, list) else ())) if name is not None]


def origin_of(written: object) -> str:
    """Its type and columns, by which a person finds it in the suite."""
    if not isinstance(written, Mapping):
        return "an expectation"
    kind, kwargs = str(written.get("expectation_type") or written.get("type")), written.get("kwargs")
    columns = columns_of(kwargs) if isinstance(kwargs, Mapping) and "_table_" not in kind else []
    return f"{kind} on {', '.join(columns)}" if columns else kind


class Expectation:
    """One expectation of a Great Expectations suite."""

    def __init__(self, written: object, parameters: Mapping[str, Any]) -> None:
        self.origin, self.entries = origin_of(written), Entries(written)
        self.type = self.entries.name("expectation_type", "type")
        given = self.entries.take("kwargs") or {}
        if not isinstance(given, Mapping):
            raise NotCarried("its kwargs should have keys and values")
        self.written = {key: _plain(key, _resolved(value, parameters)) for key, value in given.items()}
        self.kwargs = Entries(self.written)
        self.columns = columns_of(self.written)
        self.kwargs.drop("column", "column_A", "column_B", "column_list", "column_set", *_OF_THE_REPORT)
        # Types are settled before any expectation is translated.
        self.kwargs.drop("parse_strings_as_datetimes", "allow_cross_type_comparisons")
        self.where = row_condition(self.kwargs.take("row_condition"), self.kwargs.take("condition_parser"))
        mostly = self.kwargs.take("mostly")
        self.mostly: Decimal | None = None if mostly is None or number(mostly) == 1 else number(mostly)
        self.meta = self.entries.section("meta")
        self.severity = self._severity()
        self.description = self._description()
        # By column, the types that are known. Set once all expectations have been seen.
        self.types: Mapping[str, str] = {}

    def _severity(self) -> str | None:
        word = (self.entries.text("severity") or self.kwargs.text("severity") or "critical").lower()
        if word not in _SEVERITIES:
            raise NotCarried(f"its severity '{word}' is not known")
        return _SEVERITIES[word]

    def _description(self) -> str | None:
        self.entries.drop("id", "ge_cloud_id", "rendered_content")
        stated = [one.text("description") for one in (self.entries, self.kwargs, self.meta)]
        return " ".join(filter(None, [*stated, notes_in(self.entries), notes_in(self.meta)])) or None

    @property
    def column(self) -> str:
        if not self.columns:
            raise NotCarried("it names no column")
        return self.columns[0]

    @property
    def sql(self) -> str:
        return sql_name(self.column)

    def several(self) -> list[str]:
        """The columns as SQL."""
        if len(self.columns) < 2:
            raise NotCarried("it needs two columns or more")
        return [sql_name(name) for name in self.columns]

    def bounds(self) -> Bounds:
        kwargs = self.kwargs
        return Bounds(
            kwargs.take("min_value"),
            kwargs.take("max_value"),
            kwargs.flag("strict_min"),
            kwargs.flag("strict_max"),
        )

    def value_or_bounds(self) -> Bounds:
        value = self.kwargs.take("value")
        return self.bounds() if value is None else Bounds(value, value)

    def value_set(self) -> list[Any]:
        return [value for value in scalars(self.kwargs.need("value_set")) if value is not None]

    def judged_rows(self) -> str | None:
        """Of an expectation on several columns: the rows that `ignore_row_if` leaves."""
        ignored = self.kwargs.text("ignore_row_if") or "all_values_are_missing"
        present = [f"{sql_name(name)} IS NOT NULL" for name in self.columns]
        if ignored in ("both_values_are_missing", "all_values_are_missing"):
            return " OR ".join(present)
        if ignored in ("either_value_is_missing", "any_value_is_missing"):
            return " AND ".join(present)
        if ignored in ("neither", "never"):
            return None
        raise NotCarried(f"its ignore_row_if '{ignored}' is not known")


def notes_in(entries: Entries) -> str | None:
    """They are text, a list of texts, or a mapping with either as its content."""
    notes = entries.take("notes")
    content = notes.get("content") if isinstance(notes, Mapping) else notes
    return " ".join(map(str, content if isinstance(content, list) else [content or ""])).strip() or None


def _plain(key: str, value: object) -> Any:
    """pandas writes NaN for a missing value, and an infinity for no bound."""
    if isinstance(value, list):
        return [_plain(key, one) for one in value]
    no_bound = {"min_value": -math.inf, "max_value": math.inf}.get(key)
    return None if isinstance(value, float) and (math.isnan(value) or value == no_bound) else value


def _resolved(value: object, parameters: Mapping[str, Any]) -> Any:
    if not isinstance(value, Mapping) or "$PARAMETER" not in value:
        return value
    name = str(value["$PARAMETER"])
    if (given := parameters.get(name, value.get(f"$PARAMETER.{name}"))) is None:
        raise NotCarried(f"its parameter '{name}' gets a value only when that tool runs")
    return given
