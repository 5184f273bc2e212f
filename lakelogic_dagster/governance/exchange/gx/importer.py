"""A Great Expectations suite, 0.x or 1.x, as a contract."""

from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried
from lakelogic_dagster.governance.exchange.gx import aggregates, row_expectations
from lakelogic_dagster.governance.exchange.gx.columns import declare_columns
from lakelogic_dagster.governance.exchange.gx.expectation import Expectation, notes_in, origin_of
from lakelogic_dagster.governance.exchange.meta import carry_facts
from lakelogic_dagster.names import matches


def carry_suite(builder: ContractBuilder, written: Mapping[str, Any]) -> None:
    suite = Entries(written)
    builder.put("info.title", suite.text("expectation_suite_name", "name"))
    parameters = suite.section("evaluation_parameters").rest() | suite.section("suite_parameters").rest()
    expectations = []
    for entry in suite.items("expectations"):
        with builder.carrying(origin_of(entry)):
            expectations.append(Expectation(entry, parameters))
    for one in declare_columns(builder, expectations):
        with builder.carrying(one.origin):
            _carry(builder, one)
    meta = suite.section("meta")
    builder.put("info.description", notes_in(suite) or notes_in(meta))
    _describe_columns(builder, meta.section("columns"))
    meta.drop("great_expectations_version", "great_expectations.__version__")
    if meta.take("citations"):
        builder.leave_out("meta.citations", "they record where the suite was made")
    carry_facts(builder, meta)
    suite.drop("id", "ge_cloud_id", "data_asset_type")
    builder.leave_rest(suite, "the suite")


def _carry(builder: ContractBuilder, one: Expectation) -> None:
    row_rule = row_expectations.row_rule(one)
    rules = [row_rule] if row_rule else aggregates.dataset_rules(one)
    if unknown := [key for key, value in one.kwargs.rest().items() if value is not False]:
        raise NotCarried(f"its {', '.join(unknown)} cannot be carried over")
    labels = {"severity": one.severity, "description": one.description}
    is_required = rules == [{"not_null": next(iter(one.columns), ""), "where": None, "mostly": None}]
    if is_required and not any(labels.values()) and matches(one.column, [*builder.fields, *builder.sampled]):
        builder.field(one.column)["required"] = True
    else:
        for rule in rules:
            builder.add_rule("row_rules" if row_rule else "dataset_rules", rule | labels, one.origin)
    if row_rule and one.mostly is not None and not one.severity:
        builder.notes.append(
            "Rows that break a rule with 'mostly' are quarantined. 'severity: warning' keeps them."
        )
    builder.leave_rest(one.meta, f"the meta of {one.origin}")
    builder.leave_rest(one.entries, one.origin)


def _describe_columns(builder: ContractBuilder, columns: Entries) -> None:
    for name, written in columns.rest().items():
        with builder.carrying(f"meta.columns.{name}"):
            column = Entries(written)
            if description := column.text("description"):
                builder.field(name)["description"] = description
            builder.leave_rest(column, f"meta.columns.{name}")
