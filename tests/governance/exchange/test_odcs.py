import json
from pathlib import Path

import pytest
import yaml
from support import ROOT, column, rows, write

from lakelogic_dagster import DataProcessor, load_contract

CONTRACTS = (ROOT / "contracts").glob("*/[!_]*.yaml")
EXAMPLES = sorted(file for file in CONTRACTS if file.parent.name != "consumers")
THEIRS = """
apiVersion: v3.1.0
kind: DataContract
id: 7f0c
version: 2.0.0
status: active
team: [{username: orders-team, role: Owner}]
servers: [{server: warehouse, type: custom}]
slaProperties:
  - {property: latency, value: 4, unit: days, element: orders.placed}
  - {property: retention, value: 3, unit: y}
schema:
  - name: orders
    quality:
      - {metric: rowCount, mustBeBetween: [1, 2]}
      - {metric: duplicateValues, arguments: {properties: [Order Number, code]}, mustBe: 0}
      - {type: sql, query: "SELECT avg(orders.size) FROM shop.orders", mustBeGreaterOrEqualTo: 1}
      - {type: sql, name: other_table, query: SELECT count(*) FROM payments, mustBe: 0}
      - {type: text, description: Checked by eye}
      - {type: custom, engine: soda, implementation: anything}
    properties:
      - {name: Order Number, physicalName: id, logicalType: number, physicalType: int, required: true}
      - name: code
        logicalType: string
        physicalType: varchar(3)
        tags: [pii]
        logicalTypeOptions: {minLength: 2, pattern: "^[A-Z]+$"}
        quality:
          - {rule: validValues, validValues: [NO, SE, S, se, FOUR], severity: error}
          - {metric: missingValues, arguments: {missingValues: [null, NO]}, mustBeLessThan: 60, unit: percent}
      - name: size
        logicalType: number
        logicalTypeOptions: {minimum: 0, exclusiveMinimum: true, maximum: 9, multipleOf: 0.1}
        quality: [{type: sql, query: "SELECT COUNT(*) FROM {object} WHERE {property} = 7", mustBe: 0}]
      - {name: placed, logicalType: date, logicalTypeOptions: {format: dd/MM/yyyy}, examples: [31/01/2024]}
      - {name: tags, logicalType: array, logicalTypeOptions: {maxItems: 2, uniqueItems: true}}
      - name: home
        logicalType: object
        logicalTypeOptions: {required: [city]}
        properties: [{name: city, logicalType: string, description: Where}]
"""
OURS = """
version: 1.10.0
dataset: orders
info: {title: Orders, description: Each order., owner: orders-team, contact: "#orders", target_layer: silver}
source: {type: landing, path: landing/*.csv, options: {delimiter: ";"}}
model:
  grain: An order
  fields:
    - {name: id, type: integer, required: true, min: 1}
    - {name: day, type: date, max: 2030-01-01}
    - {name: land, type: string, accepted_values: [NO, 010], max_length: 3}
    - {name: total, type: "decimal(8,2)", min: 0.50, rules: [{name: small, sql: total < 100}]}
    - {name: email, type: string, pii: true, masking: redact, description: "One: or # two"}
    - {name: parts, type: "array<struct<sku: string>>"}
primary_key: [day, id]
quality:
  row_rules:
    - {name: Has Mail, sql: "email LIKE '%@%'", severity: warning, mostly: 0.9, where: id > 1}
    - not_null: {fields: [land, total]}
    - regex_match: {field: land, pattern: '^\\w{2,}$', category: conformity}
    - {name: rising, sql: id <= max(id) OVER ()}
    - lifecycle_window: {field: day, window: 99999d}
  dataset_rules:
    - unique: id
    - null_ratio: {field: email, max: 0.5}
    - row_count_between: {min: 1, max: 2}
    - {name: typical, sql: SELECT avg(source.total) FROM source, must_be_between: [1, 5]}
    - {name: some, sql: SELECT count(*) > 0 FROM source}
materialization: {partition_by: [day]}
service_levels: {freshness: {threshold: 36h, field: day}, row_count: {min_rows: 1}, availability: 99.5%}
changelog: [{version: 1.10.0, changes: First}]
"""


def test_constraints_and_checks_are_enforced(imported):
    result = imported(THEIRS)
    assert result.lists(
        "warehouse", "retention", "other_table", "Checked by eye", "soda", "examples", "home.city"
    )
    assert result.fields["code"]["pii"] and result.contract["info"]["owner"] == "orders-team"
    assert result.contract["service_levels"] == {"freshness": {"threshold": "4d", "field": "placed"}}
    good = {"code": "NO", "size": 0.3, "placed": "03/04/2024", "tags": [1, 2], "home": {"city": "Oslo"}}
    faults = [{"code": code} for code in ("DK", "S", "se", "FOUR")] + [
        {"size": size} for size in (0, 7, 10, 0.35)
    ]
    faults += [{"tags": [1, 1]}, {"tags": [1, 2, 3]}, {"home": {"city": None}}]
    records = [{"id": 0, **good}, {"id": 1, "size": 2}, *({"id": 9, **good, **fault} for fault in faults)]
    processor = DataProcessor("c.yaml")
    assert column(processor.run_source(write("data.json", json.dumps(records))).good, "id") == [0, 1]
    assert [one["passed"] for one in processor.last_report["dataset_rules"]] == [False, False, True, True]


def exported(command, file):
    done = command("export", file, "--format", "odcs", "--output", "out.odcs.yaml")
    assert done.exit_code == 0, done.output
    return done.stdout, yaml.safe_load(Path("out.odcs.yaml").read_text())


def meaning(file):
    contract = load_contract(file)
    said = contract.model_dump(
        exclude={"dataset": True, "info": {"table_name"}, "service_levels": {"freshness"}}
    )
    for field, declared in zip(said["model"]["fields"], contract.fields, strict=True):
        field["type"] = declared.datatype
    freshness = contract.service_levels.freshness
    return contract.name, said, freshness and (freshness.max_age, freshness.field)


@pytest.mark.parametrize("file", ["ours.yaml", *EXAMPLES], ids=lambda file: Path(file).stem)
def test_an_export_imports_back_to_the_same_contract(command, file):
    write("ours.yaml", OURS)
    exported(command, file)
    done = command("import", "out.odcs.yaml", "--output", "back.yaml")
    assert "Not carried over" not in done.stdout
    assert meaning("back.yaml") == meaning(file)


def test_other_tools_can_check_the_same_without_the_custom_properties(command, imported):
    screen, odcs = exported(command, write("ours.yaml", OURS))
    for kept in ("source", "changelog", "masking of the field email", "the rule rising"):
        assert f"- {kept}\n" in screen and f"# - {kept}\n" in Path("out.odcs.yaml").read_text()

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(inner) for key, inner in value.items() if key != "customProperties"}
        return list(map(plain, value)) if isinstance(value, list) else value

    assert imported(plain(odcs)).lists("rising")
    good = {"id": 1, "day": "2024-01-01", "land": "010", "total": 9, "email": "a"}
    faults = [
        {"id": 0},
        {"day": "2031-01-01"},
        {"land": "10"},
        {"land": None},
        {"total": 0.25},
        {"total": 100},
    ]
    data = [good, *({**good, "id": 2, **fault} for fault in faults)]
    for contract in ("ours.yaml", "c.yaml"):
        processor = DataProcessor(contract)
        assert column(processor.run(data).good, "id") == [1]
        failed = [one["name"] for one in processor.last_report["dataset_rules"] if not one["passed"]]
        assert [name.partition("_")[0] for name in failed] == ["typical"]


def test_an_edited_check_wins_over_the_rule_that_it_was_exported_from(command, imported):
    _, odcs = exported(command, write("ours.yaml", OURS))
    (check,) = [one for one in odcs["schema"][0]["quality"] if one["name"] == "small"]
    check["query"] = check["query"].replace("100", "5")
    imported(odcs)
    result = DataProcessor("c.yaml").run([{"id": 1, "day": "2024-01-01", "land": "NO", "total": 9}])
    assert "small" in column(result.bad, "_lakelogic_error_reason")[0]


def test_export_refuses_other_formats_and_its_own_input(command):
    write("ours.yaml", OURS)
    for words in (
        ["ours.yaml", "--format", "avro"],
        ["--contract", "ours.yaml", "--output", "ours.yaml"],
        [],
    ):
        assert command("export", *words).exit_code == 2


def of_properties(*properties):
    return {
        "apiVersion": "v3.1.0",
        "kind": "DataContract",
        "schema": [{"name": "t", "properties": properties}],
    }


def dated(**formats):
    return of_properties(
        *(
            {"name": name, "logicalType": "timestamp", "logicalTypeOptions": {"format": layout}}
            for name, layout in formats.items()
        )
    )


@pytest.mark.parametrize("more", [[], ["--source", "data.csv"]])
def test_one_date_format_does_not_cost_the_others(imported, more):
    write("data.csv", "a,b,c\n2024-01-02T10:00:00Z,03/04/2024,\n")
    result = imported(dated(a="date-time", b="dd/MM/yyyy", c="yyyy-QQ"), *more)
    assert result.lists("yyyy-QQ") and not result.lists("date-time")
    assert str(column(DataProcessor("c.yaml").run_source("data.csv").good, "b")[0]) == "2024-04-03 00:00:00"


def test_formats_that_would_misread_each_others_columns_are_listed(imported):
    assert imported(dated(a="dd/MM/yyyy", b="M/d/yyyy")).lists("dd/MM/yyyy", "M/d/yyyy")
    (row,) = rows(DataProcessor("c.yaml").run_source(write("in.csv", "a,b\n13/1/2024,1/2/2024\n")).bad)
    assert (row["a"].day, row["b"]) == (13, None)


def test_a_type_keeps_its_meaning_or_is_listed(imported):
    types = {
        "short": ("string", "varchar[3]"),
        "cents": ("number", "decimal[8,2]"),
        "names": ("array", "varchar[3]"),
        "exact": ("number", "decimal"),
        "clock": ("time", "time"),
        "bare": (None, "time"),
        "tiny": ("integer", "tinyint"),
        "shape": ("string", "geography"),
        "spelled": ("string", "date"),
    }
    listed = [
        {"name": name, "logicalType": one, "physicalType": other} for name, (one, other) in types.items()
    ]
    result = imported(of_properties(*listed))
    assert result.fields["short"]["max_length"] == 3
    assert [result.fields[name]["type"] for name in ("cents", "names")] == ["decimal(8,2)", "array<varchar>"]
    assert [name for name in types if result.lists(f"of {name}:")] == list(types)[3:]


def test_a_custom_property_marks_personal_data(imported):
    def flagged(name, key, value):
        return {
            "name": name,
            "logicalType": "string",
            "customProperties": [{"property": key, "value": value}],
        }

    nested = {"name": "d", "logicalType": "object", "properties": [flagged("mail", "pii", True)]}
    result = imported(
        of_properties(
            flagged("a", "pii", True), flagged("b", "containsPII", "yes"), flagged("c", "pii", False), nested
        )
    )
    assert [name for name, field in result.fields.items() if field.get("pii")] == ["a", "b", "d"]
    assert not any(result.lists(f"the property {name}") for name in "abc")
