import json

import pytest
from support import contract_of, published, quarantined, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataProcessor, GateError, load_contract
from lakelogic_dagster.cli.app import app

FIELDS = {"id": "int32!", "amount": "decimal(8,2)", "status": "string"}
ROWS = [
    {"id": "1", "amount": "5", "status": "paid"},
    {"id": "2", "amount": "-1", "status": None},
    {"id": "x", "amount": "-7", "status": "paid"},
]
POSITIVE = {"name": "amount", "min": 0}


def producer(fields=FIELDS, path="contracts/sample.yaml", **keys):
    return write(path, contract_of(fields, **keys))


def consumer(*fields, path="contracts/finance.yaml", **keys):
    said = {"consumes": "sample", "owner": "team:finance", "contact": "finance@example.com", **keys}
    return write(path, {**said, "model": {"fields": list(fields)}})


def outcome(data=ROWS, engine="polars", path="contracts/sample.yaml"):
    processor = DataProcessor(path, engine=engine)
    processor.run(data)
    (found,) = processor.last_report["consumers"]
    return found


def refusal(path="contracts/sample.yaml"):
    with pytest.raises(ContractError) as caught:
        load_contract(path)
    return str(caught.value)


def run(*words):
    return CliRunner().invoke(app, ["run", "--contract", *words])


def test_a_breach_is_a_gate_that_names_the_consumer_and_whom_to_contact(engine):
    rules = {
        "row_rules": [{"name": "has_status", "sql": "status <> ''", "where": "id > 1"}],
        "dataset_rules": [{"name": "total", "sql": "SELECT sum(amount) FROM sample", "must_be_less_than": 4}],
    }
    consumer({"name": "id", "type": "integer", "required": True}, POSITIVE, quality=rules)
    with pytest.raises(GateError) as caught:
        DataProcessor(producer(), engine=engine).run(ROWS, materialize=True)
    assert caught.value.reasons == (
        "The contract of the consumer finance is broken: amount_range fails for 1 of 2 good rows. "
        "has_status fails for 1 of 1 good rows. total fails: the value is 4.00, and must be < 4. "
        "Contact team:finance at finance@example.com.",
    )
    assert (published("id"), quarantined("_lakelogic_row")) == ([], [3])


def test_rules_see_masked_values_and_may_compare_rows(engine):
    producer({"email": {"type": "string", "masking": "redact"}, "n": {"type": "integer", "pii": True}})
    rules = {
        "row_rules": [{"name": "largest", "sql": "n = max(n) OVER ()"}],
        "dataset_rules": [{"name": "top", "sql": "SELECT max(n) FROM source", "must_be_less_than": 5}],
    }
    consumer({"name": "email", "rules": [{"name": "address", "sql": "email LIKE '%@%'"}]}, quality=rules)
    found = outcome([{"email": "a@example.com", "n": 1}, {"email": "b@example.com", "n": 4711}], engine)
    assert [(one["name"], one["count"]) for one in found["row_rule_failures"]] == [
        ("address", 2),
        ("largest", 1),
    ]
    assert not found["dataset_rules"][0]["passed"] and "4711" not in json.dumps(found)


@pytest.mark.parametrize(
    "keys",
    [
        {"severity": "warning", "quality": {"row_rules": [{"not_null": "status"}]}},
        {"quality": {"row_rules": [{"not_null": "status", "severity": "warning"}]}},
    ],
)
def test_a_consumer_may_ask_for_a_warning_only(keys):
    consumer(**keys)
    result = DataProcessor(producer()).run(ROWS, materialize=True)
    assert published("id") == [1, 2]
    assert "Warning: The contract of the consumer finance is broken: status_not_null" in result.summary()


def test_mostly_is_honoured_and_counts_add_up_over_files():
    producer()
    consumer(quality={"row_rules": [{"not_null": "status", "mostly": 0.75}]})
    write("in/a.csv", "id,status\n1,a\n2,b\n")
    write("in/b.csv", "id,status\n3,\n4,b\n")
    found = outcome("in/*.csv")
    assert found["passed"] and found["row_rule_failures"][0]["rows_judged"] == 4


def test_a_result_that_is_published_later_is_still_held_back():
    consumer(POSITIVE)
    processor = DataProcessor(producer())
    good, bad = processor.run(ROWS)
    with pytest.raises(GateError, match="finance"):
        processor.materialize(good, bad)


def test_a_batch_without_good_rows_breaks_a_least_count_and_nothing_else():
    average = {"name": "mean", "sql": "SELECT avg(amount) FROM source", "must_be_less_than": 4}
    consumer(POSITIVE, quality={"dataset_rules": [average]})
    processor = DataProcessor(producer(primary_key="id"))
    processor.run(ROWS[2:], materialize=True)
    assert processor.last_report["consumers"] == []
    consumer(quality={"dataset_rules": [average, {"row_count_between": {"min": 1}}]})
    assert outcome(ROWS[2:])["breaches"] == ["row_count_between fails: the value is 0, and must be >= 1."]


def test_a_batch_that_is_held_back_is_not_said_to_be_inserted():
    consumer(POSITIVE)
    write("in.csv", "id,amount\n1,-1\n")
    done = run(str(producer(primary_key="id")), "--source", "in.csv", "--materialize")
    assert "Gate: " in done.stdout and "inserted" not in done.stdout


def test_what_a_merge_never_publishes_is_no_breach():
    source = {"load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": ["d"]}
    producer({**FIELDS, "op": "string"}, primary_key="id", source=source)
    consumer({"name": "status", "required": True}, quality={"dataset_rules": [{"unique": "id"}]})
    changes = [{"id": 1, "status": "new"}, {"id": 1, "status": "paid"}, {"id": 2, "op": "d"}]
    assert outcome(changes)["passed"]
    assert not outcome([{"id": 1, "op": "u"}])["passed"]


@pytest.mark.parametrize(
    ("offered", "wanted", "fits"),
    [
        ("int32", "integer", True),
        ("integer", "double", True),
        ("double", "integer", False),
        ("integer", "int32", False),
        ("integer", "string", False),
        ("decimal(8,2)", "decimal(12,4)", True),
        ("decimal(8,2)", "decimal(8,3)", False),
        ("decimal(15,2)", "double", True),
        ("decimal(16,2)", "double", False),
        ("date", "timestamp", True),
        ("timestamp", "date", False),
        ("array<int32>", "array<integer>", True),
        ("struct<a: int32, b: string>", "struct<a: integer>", True),
        ("struct<a: int32>", "struct<a: integer, b: string>", False),
    ],
)
def test_a_type_is_compatible_when_it_takes_every_value(offered, wanted, fits):
    path = producer({"x": offered})
    consumer({"name": "x", "type": wanted})
    if fits:
        assert [one.name for one in load_contract(path).consumers] == ["finance"]
    else:
        assert f"does not fit in the {wanted}" in refusal()


def test_a_missing_field_is_refused_at_load_once_with_its_line():
    producer(rules={"mentions_it": "amont > 0"})
    write(
        "contracts/finance.yaml",
        "consumes: sample\nowner: a@example.com\nmodel:\n  fields:\n  - {name: amont, min: 0}",
    )
    assert refusal() == (
        "contracts/finance.yaml:5: model.fields[0]: sample does not offer the field 'amont'. "
        "Did you mean 'amount'? The consumer finance depends on this. Contact a@example.com."
    )


def test_columns_of_steps_lineage_and_the_write_are_offered():
    producer(
        {**FIELDS, "at": "timestamp"},
        primary_key="id",
        transformations=[{"derive": {"field": "twice", "sql": "amount * 2"}}],
        lineage={"enabled": True},
        materialization={"strategy": "scd2", "scd2": {"timestamp_field": "at"}},
    )
    consumer("twice", "_lakelogic_run_id", {"name": "is_current", "type": "boolean", "required": True})
    assert outcome([{"id": 1, "amount": 2, "at": "2024-01-01"}])["passed"]
    consumer(quality={"row_rules": [{"name": "open", "sql": "is_current"}]})
    assert "checked before the write" in refusal()


def test_without_a_model_the_run_decides():
    producer(None)
    consumer({"name": "id", "type": "integer"}, POSITIVE)
    assert outcome([{"id": 1, "amount": 1}])["passed"]
    assert outcome([{"id": "a"}])["breaches"] == [
        "sample has 'id' as string, which does not fit in the integer that is needed.",
        "sample does not offer the field 'amount'.",
    ]


def test_columns_used_is_a_dependency():
    entry = {"type": "dashboard", "name": "Sales", "owner": "bi@example.com", "columns_used": ["id", "total"]}
    producer(downstream=[entry])
    assert "downstream[0].columns_used[1]: sample does not offer the field 'total'" in refusal()
    producer(None, downstream=[entry])
    assert outcome()["breaches"] == ["sample does not offer the field 'total'."]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"owner": None, "contact": None}, "Add 'owner'"),
        ({"sevrity": "warning"}, "Did you mean 'severity'?"),
        ({"info": {"owner": "x"}}, "also given under 'info'"),
        ({"consumes": ["sample", "other"]}, "expected text, found a list"),
        ({"model": {"fields": [{"name": "id", "masking": "hash"}]}}, "unknown key 'masking'"),
        ({"model": {"fields": ["id", "ID"]}}, "listed twice"),
        ({"model": {"fields": [{"name": "hidden", "required": True}]}}, "masks 'hidden' with nulls"),
        ({"quality": {"row_rules": [{"name": "r", "sql": "nope(id)"}]}}, "nope"),
        ({"quality": {"row_rules": [{"not_null": "id", "phase": "pre"}]}}, "Remove 'phase'"),
        ({"quality": {"dataset_rules": [{"unique": "nope"}]}}, "does not offer the field 'nope'"),
        (
            {
                "quality": {
                    "row_rules": [{"referential_integrity": {"field": "id", "contract": "a", "key": "b"}}]
                }
            },
            "see this one table",
        ),
    ],
)
def test_what_cannot_be_enforced_is_refused(keys, said):
    producer({**FIELDS, "hidden": {"type": "string", "masking": "nullify"}})
    write("contracts/finance.yaml", {"consumes": "sample", "owner": "a", "contact": "b", **keys})
    assert said in refusal()


def test_a_broken_file_stops_only_its_own_producer():
    path = producer()
    write("contracts/other.yaml", "consumes: sample_2\nmodel: [")
    write("contracts/api.yaml", "swagger: '2.0'\nconsumes: [application/json]\n")
    assert load_contract(path).consumers == ()
    write("contracts/other.yaml", "consumes: sample\nmodel: [")
    assert "contracts/other.yaml:2: not valid YAML" in refusal()


@pytest.mark.parametrize(
    ("place", "has_project"),
    [("silver/f.yaml", False), ("consumers/bi/f.yaml", False), ("teams/f.yaml", True)],
)
@pytest.mark.parametrize("given", ["contracts", "contracts/silver", "contracts/silver/sample.yaml"])
def test_it_is_enforced_for_a_folder_and_for_one_file(place, has_project, given):
    if has_project:
        write("contracts/_system.yaml", "what: sample\nquality: {row_rules: [{not_null: id}]}")
    write("contracts/silver/in.csv", "id,amount\n1,-1\n")
    producer(path="contracts/silver/sample.yaml", source={"path": "in.csv"})
    consumer(POSITIVE, path=f"contracts/{place}", consumes="{what}" if has_project else "sample")
    done = run(given, "--materialize")
    assert (done.exit_code, published("id")) == (1, [])
    assert "consumer f is broken: amount_range fails for 1 of 1 good rows. Contact" in done.stderr


@pytest.mark.parametrize(
    ("own", "theirs", "said"),
    [
        ({}, {"consumes": "sampel"}, "no contract here makes 'sampel'. Did you mean 'sample'?"),
        ({"enabled": False}, {}, "is disabled. Contact"),
        ({}, {"path": "contracts/teams/finance.yaml"}, "alone would not find this file"),
    ],
)
def test_a_consumer_that_no_run_would_be_held_to_is_refused(own, theirs, said):
    producer(**own)
    consumer("id", **theirs)
    done = run("contracts")
    assert done.exit_code == 2 and said in done.stderr


def test_a_consumer_cannot_be_run_or_have_a_namesake():
    producer()
    assert "Give the producer's" in refusal(consumer("id"))
    consumer("id", path="contracts/second.yaml", name="Finance")
    assert "Rename one" in refusal()


def test_a_changelog_is_descriptive():
    entry = {"version": "1.1.0", "date": "2025-03-04", "changes": "Added a field."}
    contract = load_contract(contract_of(FIELDS, changelog=[entry]))
    assert contract.descriptive_keys()["changelog"] == [{**entry, "changes": ["Added a field."]}]


def test_a_consumers_unique_covers_earlier_deliveries():
    consumer("id", quality={"dataset_rules": [{"unique": "id"}]})
    processor = DataProcessor(producer(source={"path": "in"}))
    write("contracts/in/a.csv", "id\n1\n")
    processor.run_source(materialize=True)
    write("contracts/in/b.csv", "id\n1\n2\n")
    with pytest.raises(GateError, match=r"finance is broken.*'1' \(2 rows from a.csv and b.csv\)"):
        processor.run_source(materialize=True)
    assert published("id") == [1]
