import json

from support import column, reasons, rows, write


def test_an_aggregate_enters_the_ledger_and_its_output_is_checked(processor):
    sample = processor(
        {"country": "string!", "revenue": {"type": "decimal(6,2)", "max": 100}},
        {"paid": "amount > 0"},
        "SELECT country, sum(amount) AS revenue FROM source GROUP BY 1 ORDER BY 1",
    )
    data = [("DE", 1), ("DE", 2), ("DE", -5), ("FR", 500), (None, 1)]
    good, bad = sample.run([{"country": country, "amount": amount} for country, amount in data])
    assert rows(good) == [{"country": "DE", "revenue": 3}]
    assert [(row["amount"], row["revenue"], row["_lakelogic_row"]) for row in rows(bad)] == [
        (-5, None, 3),
        (None, 500, None),
        (None, 1, None),
    ]
    assert json.loads(column(bad, "_lakelogic_raw")[1]) == {"country": "FR", "revenue": 500}
    assert sample.last_report["counts"] == {
        "source": 5,
        "added": 0,
        "good": 1,
        "quarantined": 3,
        "removed": 1,
    }


def test_a_field_is_cast_before_a_step_that_needs_its_type(processor):
    sample = processor({"qty": "integer"}, sql="SELECT max(qty) AS qty FROM source")
    good, bad = sample.run(write("in.csv", "qty\n9\n10\nmany\n"))
    assert rows(good) == [{"qty": 10}]
    assert reasons(bad) == [["Type Mismatch: qty cannot be cast to integer"]]


def test_a_step_can_repair_text_before_its_cast(processor):
    sample = processor({"price": "double"}, sql="SELECT replace(price, '$', '') AS price FROM source")
    good, bad = sample.run(write("in.csv", "price\n$5\n$x\n"))
    assert rows(good) == [{"price": 5.0}]
    assert [(row["_lakelogic_row"], row["_lakelogic_raw"]) for row in rows(bad)] == [(2, '{"price":"$x"}')]


def test_a_rule_runs_after_the_step_that_makes_its_column(processor):
    sample = processor(
        {"qty": "integer"},
        {"before": "qty >= 0", "after": "twice < 10"},
        "SELECT *, qty * 2 AS twice FROM source WHERE qty > 0",
    )
    good, bad = sample.run([{"qty": qty} for qty in (-1, 0, 1, 7)])
    assert rows(good) == [{"qty": 1, "twice": 2}]
    assert [(row["qty"], row["twice"]) for row in rows(bad)] == [(-1, None), (7, 14)]


def test_rows_that_a_step_adds_are_counted_and_told_apart(processor):
    sample = processor(
        {"id": {"type": "integer", "min": 1}}, sql="SELECT id FROM source UNION ALL SELECT id FROM source"
    )
    bad = sample.run([{"id": 0}, {"id": 1}]).bad
    assert sample.last_report["counts"] == {
        "source": 2,
        "added": 2,
        "good": 2,
        "quarantined": 2,
        "removed": 0,
    }
    assert column(bad, "_lakelogic_row") == [1, 1]
    assert len(set(column(bad, "_lakelogic_row_id"))) == 2


def test_an_optional_field_that_a_step_reads_may_be_absent(processor):
    sample = processor({"id": "integer", "note": "string"}, sql="SELECT id, upper(note) AS note FROM source")
    assert rows(sample.run(write("in.csv", "id\n1\n")).good) == [{"id": 1, "note": None}]
