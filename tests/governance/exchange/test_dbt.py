from pathlib import Path

import pytest
from support import column, write

from lakelogic_dagster import DataProcessor

SCHEMA = """
version: 2
models:
  - name: orders
    description: One row for each order.
    config: {meta: {owner: orders-team}, materialized: table}
    constraints: [{type: check, expression: total >= 0}]
    data_tests:
      - dbt_utils.equal_rowcount: {compare_model: "ref('old')"}
      - unique: {column_name: "id || status"}
    columns:
      - {name: id, data_type: "NUMBER(10,0)", tests: [unique, not_null]}
      - name: status
        data_type: character varying(8)
        description: '{{ doc("status") }}'
        data_tests:
          - accepted_values: {arguments: {values: [open, NO]}}
          - not_null: {config: {severity: warn}}
      - name: customer_id
        data_type: int8
        meta: {contains_pii: true}
        tests:
          - relationships: {to: ref('customers'), field: id}
          - not_null: {config: {where: "status = 'open'"}}
      - name: total
        data_type: numeric(8, 2)
        tests: [{not_null: {config: {error_if: ">1"}}}, {unique: {config: {enabled: false}}}]
      - {name: area, data_type: geography}
  - name: customers
    columns: [{name: id, data_type: bigint}]
sources:
  - name: shop
    loaded_at_field: loaded_at
    freshness: {error_after: {count: 12, period: hour}}
    tables: [{name: events}]
exposures: [{name: board}]
"""
ORDERS = """id,status,customer_id,total
1,open,1,1.50
1,NO,,
,open,1,1
4,lost,1,1
5,open,9,1
6,open,,1
7,,1,1
8,open,1,-1
"""


def test_columns_types_and_the_four_tests(imported, command):
    result = imported(SCHEMA)
    assert [one["type"] for one in result.fields.values()] == [
        "integer",
        "string",
        "integer",
        "decimal(8,2)",
        "string",
    ]
    assert result.fields["customer_id"]["pii"] and result.contract["info"]["owner"] == "orders-team"
    assert result.lists("dbt_utils.equal_rowcount", "doc(", "disabled", "geography")
    assert result.lists("materialized", "exposures", "customers, events")

    assert command("import", "given.yml", "--output", "contracts").exit_code == 0
    assert sorted(file.stem for file in Path("contracts").iterdir()) == ["customers", "events", "orders"]
    DataProcessor("contracts/customers.yaml").run([{"id": 1}], materialize=True)
    processor = DataProcessor("contracts/orders.yaml")
    assert column(processor.run_source(write("orders.csv", ORDERS)).good, "id") == [1, 1, 7]
    warnings = [one for one in processor.last_report["row_rule_failures"] if one["severity"] == "warning"]
    assert [(one["name"], one["count"]) for one in warnings] == [
        ("status_not_null", 1),
        ("total_not_null_2", 1),
    ]
    outcomes = [(one["severity"], one["passed"]) for one in processor.last_report["dataset_rules"]]
    assert outcomes == [("error", False), ("error", True), ("error", True)]


def test_a_test_on_an_expression_and_a_set_of_booleans(imported):
    tests = [{"unique": {"column_name": "a || '-' || b"}}]
    columns = [{"name": "open", "tests": [{"accepted_values": {"values": [True]}}]}]
    imported({"models": [{"name": "m", "columns": columns, "tests": tests}]})
    processor = DataProcessor("c.yaml")
    for last, is_unique in (("y", True), ("x", False)):
        assert len(processor.run_source(write("m.csv", f"a,b,open\n1,x,TRUE\n1,{last},True\n")).good) == 2
        assert [one["passed"] for one in processor.last_report["dataset_rules"]] == [is_unique]


def test_one_dataset_is_picked_by_name(imported, command):
    freshness = imported(SCHEMA, "--dataset", "events").contract["service_levels"]["freshness"]
    assert freshness == {"threshold": "12h", "field": "loaded_at"}
    done = command("import", "given.yml", "--dataset", "order")
    assert done.exit_code == 2 and "Did you mean 'orders'?" in done.stderr


def after(hours):
    return {"count": hours, "period": "hour"}


@pytest.mark.parametrize(
    ("source", "table", "threshold"),
    [
        ({}, {"config": {"freshness": None}}, None),
        ({}, {"freshness": None}, None),
        ({"config": {"freshness": None}}, {}, None),
        ({}, {"config": {"freshness": {"error_after": None}}}, "6h"),
        ({}, {"freshness": {"warn_after": after(1)}}, "12h"),
        ({"config": {"freshness": {"error_after": after(3)}}}, {}, "3h"),
    ],
)
def test_freshness_is_inherited_and_switched_off_as_in_dbt(imported, source, table, threshold):
    shared = {"name": "shop", "freshness": {"warn_after": after(6), "error_after": after(12)}, **source}
    result = imported({"sources": [{**shared, "tables": [{"name": "events", **table}]}]})
    assert result.contract.get("service_levels", {}).get("freshness") == threshold


def test_a_personal_member_marks_its_column_and_a_changed_type_is_listed(imported):
    columns = [
        {"name": "user"},
        {"name": "user.mail", "tags": ["PII"]},
        {"name": "fee", "data_type": "numeric"},
    ]
    result = imported({"models": [{"name": "m", "columns": columns}]})
    assert result.fields["user"]["pii"] and result.lists("numeric of fee")


def test_a_column_with_punctuation_takes_its_type_from_the_data(imported):
    data = write("m.csv", "fee (eur)\n1.5\n")
    result = imported({"models": [{"name": "m", "columns": [{"name": "fee (eur)"}]}]}, "--source", data)
    assert {name: field["type"] for name, field in result.fields.items()} == {"fee (eur)": "double"}
