"""Every rule on single rows, as SQL: field constraints, shorthands and rules written in SQL."""

import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections import rules as written
from lakelogic_dagster.contract.sections.fields import FieldDefinition
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import DATE, TEXT, DataType
from lakelogic_dagster.names import matches
from lakelogic_dagster.sql.binder.parser import quoted_name, quoted_text

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class PlannedRowRule:
    """A row rule, a shorthand or a field's constraint, as one condition in SQL."""

    name: str
    # As shown in a reason.
    sql: str
    # As evaluated: a shorthand lets a missing value pass.
    condition: str
    path: KeyPath
    category: str
    severity: written.Severity = "error"
    description: str | None = None
    mostly: Decimal | None = None
    phase: written.Phase | None = None
    # The rows that it judges. `sql` and `condition` already let the others pass.
    where: str | None = None
    is_named: bool = False
    # The field whose constraint this is. It is checked where that field is cast.
    field: str | None = None
    # For a foreign key: its column, the link and the link's column. Either side may be hashed.
    reference: tuple[str, str, str] | None = None

    @property
    def reason(self) -> str:
        return f"Rule failed: {self.name} ({self.sql})"


def row_rules(contract: Contract) -> Iterator[PlannedRowRule]:
    """In the order of their reasons."""
    types = {field.name: field.datatype for field in contract.fields}
    for index, field in enumerate(contract.fields):
        path = ("model", "fields", index)
        presence = (
            [_presence([field.name], "required", path)] if field.name in contract.required_fields else []
        )
        for rule in [*presence, *_constraints(field, path)]:
            yield replace(rule, field=field.name)
        for position, entry in enumerate(field.rules):
            yield from _from_entry(entry, (*path, "rules", position), types)
    for key in sorted(contract.required_fields.difference(types)):
        yield _presence([key], "required", ("primary_key",))
    for position, entry in enumerate(contract.quality.row_rules):
        yield from _from_entry(entry, ("quality", "row_rules", position), types)


def _constraints(field: FieldDefinition, path: KeyPath) -> Iterator[PlannedRowRule]:
    for key in ("accepted_values", "allowed_values"):
        if values := getattr(field, key):
            yield _accepted(field.name, values, field.datatype, (*path, key))
    if field.min is not None or field.max is not None:
        bounds = written.Range(field=field.name, min=field.min, max=field.max)
        yield _range(bounds, field.datatype, (*path, "max" if field.min is None else "min"))
    if field.max_length is not None:
        sql = f"length({quoted_name(field.name)}) <= {field.max_length}"
        yield _validity(field.name, "max_length", sql, (*path, "max_length"))
    if parent := field.foreign_key:
        rule = _refers(field.name, "foreign_key", parent.dataset, parent.column, (*path, "foreign_key"))
        yield replace(rule, severity=parent.severity)


def _from_entry(
    entry: written.RowRule, path: KeyPath, types: dict[str, DataType]
) -> Iterator[PlannedRowRule]:
    labels = {key: entry.label(key) for key in written.RowLabels.model_fields}
    given = {key: value for key, value in labels.items() if value is not None}
    for rule in _unlabelled(entry, (*path, entry.shape), types):
        yield _narrowed(replace(rule, is_named="name" in given, **given))


def _narrowed(rule: PlannedRowRule) -> PlannedRowRule:
    if rule.where is None:
        return rule
    sql, condition = (
        f"{_enclosed(rule.where)} IS NOT TRUE OR {_enclosed(one)}" for one in (rule.sql, rule.condition)
    )
    return replace(rule, sql=sql, condition=condition)


def _enclosed(sql: str) -> str:
    """A comment at its end would hide the bracket."""
    return f"({sql.strip()}\n)" if "--" in sql else f"({sql.strip()})"


def _unlabelled(
    entry: written.RowRule, path: KeyPath, types: dict[str, DataType]
) -> Iterator[PlannedRowRule]:
    def type_of(name: str) -> DataType | None:
        return next((types[found] for found in matches(name, types)), None)

    def grouped(shorthand: written.EachField) -> list[tuple[str, ...]]:
        """One name is one rule; without a name each field has its own."""
        return [shorthand.names] if entry.label("name") else [(name,) for name in shorthand.names]

    if entry.sql is not None:
        yield PlannedRowRule("", entry.sql.strip(), entry.sql, path, "unclassified")
    elif entry.not_null:
        yield from (_presence(names, "not_null", path) for names in grouped(entry.not_null))
    elif entry.not_future:
        for names in grouped(entry.not_future):
            each = [
                _validity(name, "not_future", f"{quoted_name(name)} <= current_timestamp", path)
                for name in names
            ]
            condition = " AND ".join(f"({rule.condition})" for rule in each)
            yield replace(each[0], sql=" AND ".join(rule.sql for rule in each), condition=condition)
    elif listed := entry.accepted_values or entry.allowed_values:
        yield _accepted(listed.field, listed.values, type_of(listed.field), path)
    elif match := entry.regex_match:
        sql = f"regexp_matches({quoted_name(match.field)}, {quoted_text(match.pattern)})"
        yield _validity(match.field, "regex_match", sql, path)
    elif link := entry.referential_integrity:
        parent, key = link.reference or link.dataset or "", link.key or link.column or ""
        yield _refers(link.field, "referential_integrity", parent, key, path)
    elif entry.range:
        yield _range(entry.range, type_of(entry.range.field), path)
    elif entry.lifecycle_window:
        yield _recent(entry.lifecycle_window, type_of(entry.lifecycle_window.field), path)


def _presence(names: Iterable[str], suffix: str, path: KeyPath) -> PlannedRowRule:
    sql = " AND ".join(f"{quoted_name(name)} IS NOT NULL" for name in names)
    return PlannedRowRule(f"{'_'.join(names)}_{suffix}", sql, sql, path, "completeness")


def _validity(name: str, suffix: str, sql: str, path: KeyPath) -> PlannedRowRule:
    return PlannedRowRule(
        f"{name}_{suffix}", sql, f"{quoted_name(name)} IS NULL OR ({sql})", path, "validity"
    )


def _refers(name: str, suffix: str, link: str, key: str, path: KeyPath) -> PlannedRowRule:
    sql = f"{quoted_name(name)} IN (SELECT {quoted_name(key)} FROM {quoted_name(link)})"
    return replace(_validity(name, suffix, sql, path), reference=(name, link, key))


def _constant(text: str, as_number: bool) -> str:
    return text if as_number and _NUMBER.fullmatch(text) else quoted_text(text)


def _accepted(
    name: str, values: Sequence[str | None], datatype: DataType | None, path: KeyPath
) -> PlannedRowRule:
    as_number = datatype is not None and datatype.is_number
    constants = dict.fromkeys(_constant(value, as_number) for value in values if value is not None)
    # An undeclared column's type changes with its values, and any type can be compared as text.
    is_mixed = datatype is None and not all(_NUMBER.fullmatch(value) for value in values if value is not None)
    subject = f"CAST({quoted_name(name)} AS VARCHAR)" if is_mixed else quoted_name(name)
    return _validity(name, "accepted_values", f"{subject} IN ({', '.join(constants)})", path)


def _range(bounds: written.Range, datatype: DataType | None, path: KeyPath) -> PlannedRowRule:
    as_number = datatype is None or datatype.is_number or datatype == TEXT
    column, equal = quoted_name(bounds.field), "=" if bounds.inclusive else ""
    ends = [(sign, end) for sign, end in ((">", bounds.min), ("<", bounds.max)) if end is not None]
    sql = " AND ".join(f"{column} {sign}{equal} {_constant(end, as_number)}" for sign, end in ends)
    return _validity(bounds.field, "range", sql, path)


def _recent(rule: written.LifecycleWindow, datatype: DataType | None, path: KeyPath) -> PlannedRowRule:
    minutes = rule.window // datetime.timedelta(minutes=1)
    span = f"{minutes} MINUTE" if rule.window.seconds else f"{rule.window.days} DAY"
    now = "current_date" if datatype == DATE else "current_timestamp"
    return _validity(
        rule.field, "lifecycle_window", f"{quoted_name(rule.field)} >= {now} - INTERVAL {span}", path
    )
