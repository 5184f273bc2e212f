import datetime
import decimal

import pytest
from support import column, contract_of, reasons, rows, write

from lakelogic_dagster import ContractError, load_contract

BINS = [{"label": "none", "eq": 0}, {"label": "low", "lt": 10}, {"label": "mid", "gte": 10, "lte": 20}]


@pytest.mark.parametrize(
    ("step", "given", "wanted"),
    [
        ({"rename": {"from": "A", "to": "b"}}, [{"a": 1}], [{"b": 1}]),
        ({"rename": {"mappings": {"a": "b", "b": "a"}}}, [{"a": 1, "b": 2}], [{"b": 1, "a": 2}]),
        ({"select": {"columns": ["b"]}}, [{"a": 1, "b": 2}], [{"b": 2}]),
        ({"drop": {"columns": ["b"]}}, [{"a": 1, "b": 2}], [{"a": 1}]),
        ({"cast": {"columns": {"a": "decimal(3,1)"}}}, [{"a": "1.5"}], [{"a": decimal.Decimal("1.5")}]),
        ({"trim": {"fields": ["a", "n"]}}, [{"a": "\t x\u00a0\n", "n": 1}], [{"a": "x", "n": 1}]),
        ({"trim": {"fields": ["a"], "side": "left"}}, [{"a": " x "}], [{"a": "x "}]),
        ({"lower": {"fields": ["a"]}}, [{"a": "ÄB"}, {"a": None}], [{"a": "äb"}, {"a": None}]),
        ({"upper": {"fields": ["a"]}}, [{"a": "äb"}], [{"a": "ÄB"}]),
        ({"split": {"field": "a", "delimiter": "."}}, [{"a": "x..y"}], [{"a": ["x", "", "y"]}]),
    ],
)
def test_steps_that_change_columns(processor, step, given, wanted):
    assert rows(processor(transformations=[step]).run(given).good) == wanted


@pytest.mark.parametrize(
    ("kind", "settings", "given", "wanted"),
    [
        (
            "coalesce",
            {"field": "a", "sources": ["b"], "default": 0, "output": "out"},
            [(1, 2), (None, 2), (None, None)],
            [1, 2, 0],
        ),
        ("coalesce", {"field": "out", "sources": ["a", "b"]}, [(1, "x"), (None, "x")], ["1", "x"]),
        (
            "map_values",
            {"field": "a", "mapping": {"x": "it's"}, "output": "out"},
            [("x", 0), ("y", 0), (None, 0)],
            ["it's", "y", None],
        ),
        (
            "map_values",
            {"field": "a", "mapping": {1: "one"}, "output": "out"},
            [(1, 0), (2, 0)],
            ["one", "2"],
        ),
        (
            "map_values",
            {"field": "a", "mapping": {"x": 1}, "default": 0, "output": "out"},
            [("x", 0), ("y", 0)],
            [1, 0],
        ),
        (
            "map_values",
            {"field": "a", "mapping": {"x": 1}, "default": None, "output": "out"},
            [("x", 0), ("y", 0)],
            [1, None],
        ),
        (
            "json_extract",
            {"field": "out", "source": "a", "path": "$.p[0]", "cast": "int"},
            [('{"p":[7]}', 0), ("{", 0)],
            [7, None],
        ),
        ("json_extract", {"field": "out", "source": "a", "path": "$.p"}, [({"p": "x"}, 0)], ["x"]),
        ("derive", {"field": "out", "sql": "a / b"}, [(1, 2), (1, 0)], [0.5, None]),
        (
            "bucket",
            {"field": "out", "source": "a", "bins": BINS, "default": "top"},
            [("0", 0), ("9.5", 0), ("20", 0), ("100", 0)],
            ["none", "low", "mid", "top"],
        ),
        (
            "date_diff",
            {"field": "out", "from_col": "a", "to_col": "b", "unit": "hours"},
            [("2024-01-01", "2024-01-02 03:00"), (None, "2024-01-01")],
            [27, None],
        ),
    ],
)
def test_steps_that_compute_a_value(processor, kind, settings, given, wanted):
    good = processor(transformations=[{kind: settings}]).run([{"a": a, "b": b} for a, b in given]).good
    assert column(good, "out") == wanted


@pytest.mark.parametrize(
    "step",
    [
        {"cast": {"columns": {"a": "integer"}}},
        {"bucket": {"field": "out", "source": "a", "bins": BINS}},
        {"date_diff": {"field": "out", "from_col": "a", "to_col": "a"}},
        {"date_range_explode": {"output": "out", "start_col": "a"}},
        {"explode": {"field": "a"}},
    ],
)
def test_text_that_a_step_cannot_read_is_quarantined_once(processor, step):
    good, bad = processor(transformations=[step]).run([{"a": "junk"}])
    assert (rows(good), column(bad, "_lakelogic_raw")) == ([], ['{"a":"junk"}'])
    assert [reason.split(" cannot")[0] for reason in reasons(bad)[0]] == ["Type Mismatch: a"]


def test_text_steps_repair_a_value_before_its_cast(processor):
    steps = [
        {"filter": {"sql": "id > 0"}},
        {"map_values": {"field": "paid", "mapping": {"ja": True}}},
        {"coalesce": {"field": "qty", "default": 1}},
        {"derive": {"field": "price", "sql": "replace(price, '€', '')"}},
    ]
    sample = processor(
        {"id": "integer", "paid": "boolean", "qty": "integer!", "price": "double"}, transformations=steps
    )
    good = sample.run(write("in.csv", "id,paid,qty,price\n1,ja,NA,€2.5\n")).good
    assert rows(good) == [{"id": 1, "paid": True, "qty": 1, "price": 2.5}]


def test_a_renamed_column_is_read_by_its_fields_type_in_files_with_either_name(processor):
    write("in/new.csv", "id,day\n2,2024-02-01\n")
    write("in/old.csv", "id;Datum\n1;31.01.2024\n")
    sample = processor(
        {"id": "integer", "day": "date!"}, transformations=[{"rename": {"from": "Datum", "to": "day"}}]
    )
    assert column(sample.run("in").good, "day") == [datetime.date(2024, 2, 1), datetime.date(2024, 1, 31)]
    assert sample.last_report["schema_notices"] == []


def test_a_rename_never_overwrites_a_column(processor):
    with pytest.raises(ContractError, match="already a column 'b'"):
        processor(transformations=[{"rename": {"from": "a", "to": "b"}}]).run([{"a": 1, "b": 2}])


def test_a_dropped_field_is_checked_first(processor):
    good, bad = processor(
        {"id": "integer", "pin": "integer!"}, transformations=[{"drop": {"columns": ["pin"]}}]
    ).run([{"id": 1, "pin": 1}, {"id": 2}])
    assert (rows(good), column(bad, "id")) == ([{"id": 1}], [2])


def test_a_rule_on_what_is_derived_from_a_failed_cast_gives_no_second_reason(processor):
    steps = [{"phase": "pre", "derive": {"field": "twice", "sql": "qty * 2"}}]
    bad = processor({"qty": "integer"}, {"r": "twice > 0"}, transformations=steps).run([{"qty": "x"}]).bad
    assert reasons(bad) == [["Type Mismatch: qty cannot be cast to integer"]]


def test_extraction(processor):
    extraction = {
        "provider": "regex",
        "text_column": "note",
        "patterns": {"t": r"t=(\d{1,3})", "word": "[A-Z]+"},
    }
    good = processor({"t": "integer"}, extraction=extraction).run([{"note": "OK t=72"}, {"note": "-"}]).good
    assert [(row["t"], row["word"]) for row in rows(good)] == [(72, "OK"), (None, None)]


@pytest.mark.parametrize(
    ("steps", "mentions"),
    [
        ([{"dedupe": {"by": ["a"]}}], "Did you mean 'deduplicate'"),
        ([{"trim": {"fields": ["a"]}, "lower": {"fields": ["a"]}}], "Start a new entry"),
        ([{"rename": {"form": "a", "to": "b"}}], "Did you mean 'from'"),
        (
            [{"select": {"columns": ["total"]}}, {"derive": {"field": "x", "sql": "totl"}}],
            "Did you mean 'total'",
        ),
        (
            [{"lookup": {"field": "x", "reference": "nmes", "on": "a", "key": "k", "value": "v"}}],
            "Did you mean 'names'",
        ),
        (
            [{"derive": {"field": "x", "sql": "a"}}, {"phase": "pre", "trim": {"fields": ["a"]}}],
            "cannot follow",
        ),
        ([{"derive": {"field": "x", "sql": "a", "sql_spark": "b"}}], "'sql_spark' is not supported"),
        ([{"pivot": {"pivot_col": "a", "value_col": "b"}}], "'values' is missing"),
        ([{"rollup": {"aggregations": {"n": "1) FROM x --"}}}], "cannot be read"),
    ],
)
def test_a_step_that_cannot_run_is_refused_at_load(steps, mentions):
    with pytest.raises(ContractError, match=mentions) as caught:
        load_contract(contract_of(transformations=steps, links=[{"name": "names", "path": "n.csv"}]))
    assert len(caught.value.faults) == 1
