"""Every rule on the good rows as a whole: a query, and what its value must be."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections import rules as written
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.sql.binder.parser import quoted_name

# What an anomaly rule can follow without SQL, in words.
FIGURES = {
    "source_rows": "the number of source rows",
    "good_rows": "the number of good rows",
    "quarantine_ratio": "the share of quarantined rows",
}
_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class PlannedDatasetRule:
    """A dataset rule or a shorthand for one, as a query and the bounds of its value."""

    name: str
    sql: str
    path: KeyPath
    # Each is a comparison and a number. Without any, the value must be true.
    bounds: tuple[tuple[str, Decimal], ...] = ()
    category: str | None = None
    severity: written.Severity = "error"
    description: str | None = None
    is_named: bool = False
    # Whether a second column counts the rows at fault.
    counts_failures: bool = False
    # For a rule that these columns be unique.
    unique: tuple[str, ...] = ()
    # For a rule whose bounds come from earlier loads. Unless its figure is SQL, its query is a stand-in.
    anomaly: written.Anomaly | None = None

    @property
    def gives_number(self) -> bool:
        return bool(self.bounds or self.anomaly)

    @property
    def measure(self) -> str:
        """What it computes, as its author wrote it."""
        return self.anomaly.of if self.anomaly and isinstance(self.anomaly.of, str) else self.sql

    @property
    def is_service_level(self) -> bool:
        return self.path[0] == "service_levels"

    @property
    def expectation(self) -> str:
        if self.anomaly:
            side = {"both": "in", "up": "not above", "down": "not below"}[self.anomaly.direction]
            return f"{side} the range that earlier loads predict"
        return " and ".join(f"{sign} {bound}" for sign, bound in self.bounds) or "true"

    def accepts(self, value: object) -> bool:
        """Only a ledger can speak against the value of an anomaly rule."""
        if value is None or not self.bounds:
            return value is True or self.anomaly is not None
        as_value = float if isinstance(value, float) else Decimal
        return all(_COMPARE[sign](value, as_value(bound)) for sign, bound in self.bounds)  # type: ignore[arg-type]


def dataset_rules(contract: Contract) -> Iterator[PlannedDatasetRule]:
    entries = contract.quality.dataset_rules
    unique_keys = [set(entry.unique.names) for entry in entries if entry.unique]
    # A merge keeps a key unique, and SCD2 its current version. Any other strategy can only check it.
    is_kept_unique = contract.strategy in ("merge", "scd2")
    if contract.primary_key and not is_kept_unique and set(contract.primary_key) not in unique_keys:
        yield _unique(contract.primary_key, ("primary_key",))
    for position, entry in enumerate(entries):
        labels = {key: entry.label(key) for key in written.Labels.model_fields}
        given = {key: value for key, value in labels.items() if value is not None}
        rule = _unlabelled(entry, ("quality", "dataset_rules", position, entry.shape))
        yield replace(rule, is_named="name" in given, **given)


def bounds_of(*pairs: tuple[str, Decimal | int | None]) -> tuple[tuple[str, Decimal], ...]:
    return tuple((sign, Decimal(bound)) for sign, bound in pairs if bound is not None)


def _unlabelled(entry: written.DatasetRule, path: KeyPath) -> PlannedDatasetRule:
    if entry.unique:
        return _unique(entry.unique.names, path)
    if anomaly := entry.anomaly:
        sql = "SELECT count(*) FROM source" if isinstance(anomaly.of, str) else anomaly.of.sql.strip()
        return PlannedDatasetRule(f"{anomaly.figure}_anomaly", sql, path, anomaly=anomaly)
    if ratio := entry.null_ratio:
        nulls = f"count_if({quoted_name(ratio.field)} IS NULL)"
        sql = f"SELECT {nulls} / greatest(count(*), 1), {nulls} FROM source"
        return PlannedDatasetRule(
            f"{ratio.field}_null_ratio", sql, path, bounds_of(("<=", ratio.max)), counts_failures=True
        )
    if count := entry.row_count_between:
        bounds = bounds_of((">=", count.min), ("<=", count.max))
        return PlannedDatasetRule("row_count_between", "SELECT count(*) FROM source", path, bounds)
    low, high = entry.must_be_between or (None, None)
    bounds = bounds_of(
        (">=", low), ("<=", high), (">", entry.must_be_greater_than), ("<", entry.must_be_less_than)
    )
    return PlannedDatasetRule("", (entry.sql or "").strip(), path, bounds)


def _unique(names: Sequence[str], path: KeyPath) -> PlannedDatasetRule:
    """The value is the number of surplus rows. Rows with a missing key are not duplicates."""
    columns = [f"source.{quoted_name(name)}" for name in names]
    present = " AND ".join(f"{column} IS NOT NULL" for column in columns)
    groups = f"SELECT count(*) - 1 AS surplus FROM source WHERE {present} GROUP BY {', '.join(columns)}"
    sql = f"SELECT coalesce(sum(surplus), 0) AS duplicates, duplicates AS failed FROM ({groups})"
    return PlannedDatasetRule(
        f"{'_'.join(names)}_unique",
        sql,
        path,
        bounds_of(("<=", 0)),
        counts_failures=True,
        unique=tuple(names),
    )
