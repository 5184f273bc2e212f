"""Running one contract on several engines, and finding what differs."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from lakelogic_dagster.arrow_types import stored_schema, table_as
from lakelogic_dagster.datatypes import Schema
from lakelogic_dagster.engines.local import collected
from lakelogic_dagster.engines.protocol import Engine
from lakelogic_dagster.plan.quarantine_columns import ROW_COLUMN, SOURCE_COLUMN
from lakelogic_dagster.runtime import runner
from lakelogic_dagster.runtime.report.report import Counts, Report
from lakelogic_dagster.runtime.result import ValidationResult
from lakelogic_dagster.runtime.run import Run

MOST_ROWS_SHOWN = 20
HIDDEN = "(personal data)"
# Of a row that is not good only these are shown, as its other columns may hold personal data in any form.
_ALWAYS_SAFE = (SOURCE_COLUMN, ROW_COLUMN, "_lakelogic_errors", "_lakelogic_removed_by")


@dataclass(frozen=True)
class FigureDifference:
    """A count or a dataset rule's outcome, by engine."""

    name: str
    values: dict[str, Any]


@dataclass(frozen=True)
class RowDifference:
    """The good, quarantined or removed rows that `engine` gives and `missing_on` does not."""

    table: str
    engine: str
    missing_on: str
    count: int
    # Where rows are on both engines with other values: the columns that hold those.
    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Comparison:
    """One contract's results on several engines, and where they differ."""

    dataset: str
    counts: dict[str, Counts]
    figures: tuple[FigureDifference, ...]
    rows: tuple[RowDifference, ...]

    @property
    def agree(self) -> bool:
        return not (self.figures or self.rows)


@dataclass(frozen=True)
class _EngineRows:
    """One of an engine's tables. Columns go by position, so no name is read as a pattern."""

    table: str
    engine: str
    frame: pl.DataFrame
    names: list[str]
    hidden: frozenset[str]


def compare(run: Run, engines: Sequence[Engine]) -> Comparison:
    """Hold each engine against the first. All share the run's id and clock, and nothing is written."""
    reports: dict[str, Report] = {}
    first: tuple[_EngineRows, ...] = ()
    differences: list[RowDifference] = []
    for engine in engines:
        on_engine = copy.copy(run)
        on_engine.engine = engine
        outcome = runner.validate(on_engine, keep_rows=True)
        result, plan = ValidationResult(outcome, engine), outcome.plan
        reports[engine.name] = outcome.report
        personal = frozenset(name for name, labels in plan.labels.items() if labels.get("pii"))
        tables = (
            _rows("good", engine, result.good, plan.good_schema, personal),
            _rows("quarantined", engine, result.bad, plan.quarantine_schema, personal),
            _rows("removed", engine, result.removed, plan.removed_schema, personal),
        )
        for ours, theirs in zip(first, tables, strict=False):
            differences += _row_differences(ours, theirs)
        first = first or tables
    counts = {name: report.counts for name, report in reports.items()}
    return Comparison(run.contract.name, counts, tuple(_figure_differences(reports)), tuple(differences))


def _rows(table: str, engine: Engine, frame: Any, schema: Schema, hidden: frozenset[str]) -> _EngineRows:
    typed = table_as(collected(frame), stored_schema(schema))
    positional = pl.DataFrame(typed.rename_columns([f"c{position}" for position in range(len(schema))]))
    return _EngineRows(table, engine.name, positional, list(schema), hidden)


def _figure_differences(reports: dict[str, Report]) -> Iterator[FigureDifference]:
    figures = {engine: _figures(report) for engine, report in reports.items()}
    for name in dict.fromkeys(name for listed in figures.values() for name in listed):
        values = {engine: listed.get(name, 0) for engine, listed in figures.items()}
        if len(set(values.values())) > 1:
            yield FigureDifference(name, values)


def _figures(report: Report) -> dict[str, Any]:
    figures: dict[str, Any] = {f"{name} rows": count for name, count in vars(report.counts).items()}
    figures |= {f"rows that fail {reason}": count for reason, count in report.reasons()}
    for outcome in report.dataset_rules:
        figures[f"value of {outcome.rule.name}"] = outcome.value
        figures[f"{outcome.rule.name} passed"] = outcome.passed
    return figures


def _row_differences(first: _EngineRows, second: _EngineRows) -> Iterator[RowDifference]:
    only_first, only_second = _without(first.frame, second.frame), _without(second.frame, first.frame)
    columns = tuple(
        name
        for name, key in zip(first.names, first.frame.columns, strict=True)
        if only_first.height == only_second.height
        and _without(only_first.select(key), only_second.select(key)).height
    )
    for rows, other, only in ((first, second, only_first), (second, first, only_second)):
        if only.height:
            shown = tuple(_shown(rows, values) for values in only.head(MOST_ROWS_SHOWN).rows())
            yield RowDifference(rows.table, rows.engine, other.engine, only.height, columns, shown)


def _without(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Each row of `others` cancels one equal row."""
    if not (rows.height and others.height):
        return rows
    left, right = (one.with_columns(copy=pl.int_range(pl.len()).over(one.columns)) for one in (rows, others))
    return left.join(right, on=left.columns, how="anti", nulls_equal=True, maintain_order="left").drop("copy")


def _shown(rows: _EngineRows, values: tuple[Any, ...]) -> dict[str, Any]:
    named = dict(zip(rows.names, values, strict=True))
    if rows.table != "good":
        return {name: named[name] for name in _ALWAYS_SAFE if name in named}
    return {name: HIDDEN if name in rows.hidden else value for name, value in named.items()}
