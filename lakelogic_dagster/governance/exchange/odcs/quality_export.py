"""A contract's rules as the quality checks of ODCS."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.rules import DatasetRule, RowRule
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import BOOLEAN
from lakelogic_dagster.governance.exchange.entries import is_number
from lakelogic_dagster.governance.exchange.odcs import custom_property
from lakelogic_dagster.governance.exchange.sql_parts import renamed_table
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.types.grammar import read_constant

_DIMENSIONS = (
    "accuracy",
    "completeness",
    "conformity",
    "consistency",
    "coverage",
    "timeliness",
    "uniqueness",
)
_OPERATORS = {">": "mustBeGreaterThan", ">=": "mustBeGreaterOrEqualTo", "<": "mustBeLessThan"}
_OPERATORS |= {"<=": "mustBeLessOrEqualTo"}
# The field that they belong to, if any, and the checks.
_Checks = tuple[str | None, list[dict[str, Any]]]


def typed_values(contract: Contract, name: str, values: tuple[str | None, ...]) -> list[Any]:
    datatype = next(field.datatype for field in contract.fields if field.name == name)
    present = [value for value in values if value is not None]
    if datatype == BOOLEAN:
        return [read_constant(value, BOOLEAN) for value in present]
    return [Decimal(value) if datatype.is_number and is_number(value) else value for value in present]


class QualityChecks:
    def __init__(self, contract: Contract) -> None:
        self._contract, self._rules = contract, rule_set(contract)
        self.by_field: dict[str | None, list[dict[str, Any]]] = {}
        # The rules that no other tool can run.
        self.custom: list[str] = []

    def add(self, path: KeyPath, entry: RowRule | DatasetRule, written: Mapping[str, Any]) -> None:
        """Each check keeps the rule as it was written, for an import."""
        field, checks = (
            self._of_rows(path, entry) if isinstance(entry, RowRule) else self._of_dataset(path, entry)
        )
        name = next(rule.name for rule in self._rules.all if rule.path[:-1] == path)
        if not checks:
            self.custom.append(name)
            checks = [{"type": "custom", "engine": custom_property.NAME, "implementation": dict(written)}]
        category = entry.label("category")
        labels = {
            "description": entry.label("description"),
            "dimension": category if category in _DIMENSIONS else None,
            "severity": entry.label("severity") or "error",
        }
        place = (
            f"quality.{path[1]}"
            if path[0] == "quality"
            else f"fields.{self._contract.fields[int(path[2])].name}"
        )
        for check in checks:
            check = {"name": name, **check, **{key: label for key, label in labels.items() if label}}
            kept = {"rule": written, "in": place, "position": path[-1], "checks": len(checks)}
            custom = custom_property.as_custom({**kept, "digest": custom_property.digest(check, field)})
            self.by_field.setdefault(field, []).append(check | custom)

    def _field(self, *names: str) -> str | None:
        declared = [field.name for field in self._contract.fields]
        return next(iter(matches(names[0], declared)), None) if len(names) == 1 else None

    def _of_rows(self, path: KeyPath, entry: RowRule) -> _Checks:
        rules = [rule for rule in self._rules.rows if rule.path[:-1] == path]
        mostly, where = entry.label("mostly"), entry.label("where")
        limit = (
            {"mustBe": 0}
            if mostly is None
            else {"mustBeLessOrEqualTo": (1 - mostly) * 100, "unit": "percent"}
        )
        listed = entry.accepted_values or entry.allowed_values
        if not where and entry.not_null and (field := self._field(*entry.not_null.names)):
            return field, [{"metric": "nullValues", **limit}]
        if not where and listed and (field := self._field(listed.field)):
            values = typed_values(self._contract, field, listed.values)
            return field, [{"metric": "invalidValues", "arguments": {"validValues": values}, **limit}]
        if not where and entry.regex_match and (field := self._field(entry.regex_match.field)):
            return field, [
                {"metric": "invalidValues", "arguments": {"pattern": entry.regex_match.pattern}, **limit}
            ]
        conditions = [rule.condition.strip() for rule in rules]
        if any(parser.compares_rows(one) or "--" in one or not self._are_declared(one) for one in conditions):
            return None, []
        is_bad = " OR ".join(f"({one}) IS NOT TRUE" for one in conditions)
        query = f"SELECT count(*) FROM {{object}} WHERE {is_bad}"
        if mostly is not None:
            share = f"100.0 * count(CASE WHEN {is_bad} THEN 1 END) / greatest(count(*), 1)"
            query = f"SELECT {share} FROM {{object}}" + (f" WHERE {where}" if where else "")
        return None, [{"type": "sql", "query": query, **limit}]

    def _are_declared(self, sql: str) -> bool:
        """After steps, a column that the model lacks may be gone from the table."""
        return not self._contract.has_steps or all(map(self._field, parser.column_names(sql)))

    def _of_dataset(self, path: KeyPath, entry: DatasetRule) -> _Checks:
        if unique := entry.unique:
            field = self._field(*unique.names)
            arguments = {} if field else {"arguments": {"properties": list(unique.names)}}
            return field, [{"metric": "duplicateValues", **arguments, "mustBe": 0}]
        if entry.null_ratio and (field := self._field(entry.null_ratio.field)):
            return field, [
                {"metric": "nullValues", "mustBeLessOrEqualTo": entry.null_ratio.max * 100, "unit": "percent"}
            ]
        rule = next(rule for rule in self._rules.dataset if rule.path[:-1] == path)
        # `mustBeBetween` leaves out its ends, so a closed range is two checks.
        limits: list[dict[str, Any]] = [{_OPERATORS[sign]: bound} for sign, bound in rule.bounds] or [
            {"mustBe": True}
        ]
        if [sign for sign, _ in rule.bounds] == [">=", "<="] and rule.bounds[0][1] == rule.bounds[1][1]:
            limits = [{"mustBe": rule.bounds[0][1]}]
        if entry.row_count_between:
            return None, [{"metric": "rowCount", **limit} for limit in limits]
        if not entry.sql or any(link.name.lower() in entry.sql.lower() for link in self._contract.links):
            return None, []
        query = renamed_table(rule.sql, ["source", self._contract.name], "{object}")
        return None, [
            {"type": "sql", "query": query, **limit} for limit in limits
        ] if "{object}" in query else []
