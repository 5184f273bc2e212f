import datetime
import json

import pytest
from support import column, reasons, rows, write


def with_rules(processor, fields, *rules, **keys):
    return processor(fields, quality={"row_rules": list(rules)}, **keys)


def failures(processor):
    return {rule["name"]: rule["count"] for rule in processor.last_report["row_rule_failures"]}


def test_a_quarantined_row_has_every_reason_in_order_and_its_record(processor):
    fields = {"id": "integer!", "qty": {"type": "integer", "min": 1}, "price": "Decimal(6,2)"}
    orders = processor(fields, {"priced": "price > 0", "Has Note": "note <> ''"})
    path = write("in.csv", "ID,Qty,price,note\n1,1,2.5,x\n,0,1.005,\n").resolve()
    (row,) = rows(orders.run(path).bad)
    errors = [
        "Type Mismatch: price cannot be cast to Decimal(6,2)",
        'Rule failed: id_required ("id" IS NOT NULL)',
        'Rule failed: qty_range ("qty" >= 1)',
        "Rule failed: Has Note (note <> '')",
    ]
    assert row["_lakelogic_errors"] == errors
    assert row["_lakelogic_error_reason"] == "; ".join(errors)
    assert row["_lakelogic_categories"] == ["schema", "completeness", "validity", "unclassified"]
    assert json.loads(row["_lakelogic_raw"]) == {"ID": None, "Qty": "0", "price": "1.005", "note": None}
    assert (row["qty"], row["price"], row["_lakelogic_source"], row["_lakelogic_row"]) == (
        0,
        None,
        str(path),
        2,
    )
    assert (row["quarantine_state"], row["quarantine_reprocessed"]) == ("active", False)
    assert row["_lakelogic_run_id"] == orders.last_report["run_id"]
    priced = next(rule for rule in orders.last_report["row_rule_failures"] if rule["name"] == "priced")
    assert (priced["count"], priced["rows_judged"]) == (0, 1)


@pytest.mark.parametrize(
    ("kind", "rule", "passing", "failing", "name"),
    [
        ("string", {"not_null": "v"}, ["", "a"], [None], "v_not_null"),
        ("string", {"not_null": {"fields": ["v"]}}, ["a"], [None], "v_not_null"),
        (
            "string",
            {"accepted_values": {"field": "v", "values": ["a'b", 1]}},
            ["a'b", "1", None],
            ["A"],
            "v_accepted_values",
        ),
        (
            "double",
            {"allowed_values": {"field": "v", "values": [1, 2.5]}},
            ["1", "2.5", None],
            ["2"],
            "v_accepted_values",
        ),
        (
            "date",
            {"accepted_values": {"field": "v", "values": ["2024-1-2"]}},
            ["2024-01-02"],
            ["2024-02-01"],
            "v_accepted_values",
        ),
        (
            "string",
            {"regex_match": {"field": "v", "pattern": r"\d$"}},
            ["a1", None],
            ["1a", "1\n", "١"],
            "v_regex_match",
        ),
        ("integer", {"range": {"field": "v", "min": 1, "max": 3}}, ["1", "3", None], ["0", "4"], "v_range"),
        (
            "integer",
            {"range": {"field": "v", "min": 1, "max": 3, "inclusive": False}},
            ["2"],
            ["1", "3"],
            "v_range",
        ),
        ("string", {"range": {"field": "v", "min": 9}}, ["10"], ["8", "x"], "v_range"),
        ("date", {"range": {"field": "v", "max": "2024-01-31"}}, ["2024-01-31"], ["2024-02-01"], "v_range"),
        ("timestamp", {"not_future": "v"}, ["2020-01-01", None], ["2999-01-01"], "v_not_future"),
        ("integer", {"name": "beside", "range": {"field": "v", "min": 0}}, ["0"], ["-1"], "beside"),
        ("integer", {"range": {"field": "v", "min": 0, "name": "inside"}}, ["0"], ["-1"], "inside"),
    ],
)
def test_shorthands(processor, kind, rule, passing, failing, name):
    sample = with_rules(processor, {"n": "integer", "v": kind}, rule)
    good, _ = sample.run([{"n": n, "v": value} for n, value in enumerate([*passing, *failing])])
    assert column(good, "n") == list(range(len(passing)))
    assert failures(sample) == {name: len(failing)}


def test_a_lifecycle_window_counts_back_from_the_run(processor):
    today = datetime.datetime.now(datetime.UTC).date()
    sample = with_rules(processor, {"day": "date"}, {"lifecycle_window": {"field": "day", "window": "30d"}})
    days = [today - datetime.timedelta(days=age) for age in (0, 29, 32)]
    assert column(sample.run([{"day": day} for day in [*days, None]]).good, "day") == [*days[:2], None]


def test_field_constraints(processor):
    code = {
        "type": "string",
        "nullable": False,
        "max_length": 2,
        "rules": [{"name": "upper", "sql": "code = upper(code)"}],
    }
    sample = processor({"id": "integer", "code": code}, primary_key=["id"])
    sample.run([{"id": 1, "code": "ÅÄ"}, {"id": None, "code": "abc"}, {"id": 3}])
    assert failures(sample) == {"id_required": 1, "code_required": 1, "code_max_length": 1, "upper": 2}


def test_required_can_be_switched_off(processor):
    sample = processor({"id": "integer!"}, quality={"enforce_required": False})
    assert column(sample.run([{"id": None}]).good, "id") == [None]


def test_default_names_that_collide_are_numbered(processor):
    sample = with_rules(processor, {"v": {"type": "integer", "min": 0}}, {"range": {"field": "v", "max": 5}})
    sample.run([{"v": 9}])
    assert failures(sample) == {"v_range": 0, "v_range_2": 1}


def test_warnings_keep_their_rows_and_mostly_only_decides_the_check(processor):
    sample = with_rules(
        processor,
        {"v": "integer"},
        {"name": "warn", "sql": "v < 5", "severity": "warning"},
        {"name": "info", "sql": "v < 9", "severity": "INFO"},
        {"name": "most", "sql": "v > 0", "mostly": 0.9, "category": "sign"},
    )
    good, bad = sample.run([{"v": v} for v in range(10)])
    assert column(good, "v") == list(range(1, 10))
    assert column(bad, "_lakelogic_categories") == [["sign"]]
    outcomes = [(rule["count"], rule["passed"]) for rule in sample.last_report["row_rule_failures"]]
    assert outcomes == [(5, False), (1, False), (1, True)]


def test_a_rule_that_met_no_row_has_not_passed(processor):
    sample = processor({"v": "integer"}, {"positive": "v > 0"})
    sample.run([{"v": "x"}])
    assert sample.last_report["row_rule_failures"][0]["passed"] is None


def test_rules_that_compare_rows_do_not_see_malformed_records(processor):
    sample = processor({"k": "string"}, {"alone": "count(*) OVER (PARTITION BY k) = 1"})
    good, bad = sample.run([{"k": None}, "not a record", {"k": "a"}, {"k": "a"}])
    assert column(good, "k") == [None]
    assert sorted(errors[0].split(":")[0] for errors in reasons(bad)) == [
        "Malformed record",
        *["Rule failed"] * 2,
    ]


def test_the_reason_text_can_be_left_out(processor):
    bad = processor({"id": "integer!"}, quarantine={"include_error_reason": False}).run([{"id": None}]).bad
    assert "_lakelogic_error_reason" not in rows(bad)[0]


def test_accepted_values_of_an_undeclared_column_hold_whatever_type_it_turns_out_to_have(processor):
    sample = with_rules(processor, None, {"accepted_values": {"field": "v", "values": [1, "x"]}})
    assert column(sample.run(write("in.csv", "v\n1\n2\n")).good, "v") == [1]
