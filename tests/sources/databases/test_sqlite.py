import json

import pytest
from support import column, contract_of, reasons, rows, write

from lakelogic_dagster import DataProcessor, SourceError


def fill(sqlite, *values):
    sqlite.execute(f"CREATE TABLE items (v); INSERT INTO items VALUES ({'), ('.join(values)})")


def test_mixed_types_are_type_mismatches(sqlite, processor):
    fill(sqlite, "1", "'2'", "3.0", "9223372036854775807", "NULL", "4.5", "'four'", "x'FF'", "9e999")
    good, bad = processor({"v": "integer"}, source=sqlite.source()).run_source()
    assert column(good, "v") == [1, 2, 3, 2**63 - 1, None]
    assert reasons(bad) == [["Type Mismatch: v cannot be cast to integer"]] * 4
    assert [json.loads(raw)["v"] for raw in column(bad, "_lakelogic_raw")[:3]] == ["4.5", "four", "X'FF'"]


def test_a_float_among_texts_keeps_every_digit(sqlite, processor):
    fill(sqlite, "0.1 + 0.2", "1e-300", "'n/a?'")
    assert column(processor({"v": "float"}, source=sqlite.source()).run_source().good, "v") == [
        0.1 + 0.2,
        1e-300,
    ]


def test_undeclared_columns_get_the_type_that_holds_all_their_values(sqlite, processor):
    sqlite.execute(
        "CREATE TABLE items (whole, price, huge, data, code, missing);"
        "INSERT INTO items VALUES (1, 5, 9007199254740993, x'00FF', '007', NULL), "
        "(2, 5.5, 0.5, NULL, 8, NULL)"
    )
    assert rows(processor(source=sqlite.source()).run_source().good)[0] == {
        **{"whole": 1, "price": 5.0, "huge": "9007199254740993"},
        **{"data": b"\x00\xff", "code": "007", "missing": None},
    }


def test_a_surprise_after_many_rows_is_one_type_mismatch(sqlite):
    sqlite.execute(
        "CREATE TABLE items (v integer, late);"
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 130000) "
        "INSERT INTO items SELECT i, NULL FROM n; INSERT INTO items VALUES ('x', 'late')"
    )
    good, bad = DataProcessor(contract_of({"v": "integer"}, source=sqlite.source())).run_source()
    assert (len(good), column(bad, "_lakelogic_row"), column(bad, "late")) == (130_000, [130_001], ["late"])


def test_text_that_is_not_utf8_is_a_malformed_record(sqlite, processor):
    fill(sqlite, "'é'", "CAST(x'636166E9' AS TEXT)", "'a' || char(0) || 'b'")
    good, bad = processor({"v": "string"}, source=sqlite.source()).run_source()
    assert column(good, "v") == ["é", "a\0b"]
    assert reasons(bad) == [["Malformed record: its text is not valid UTF-8"]]
    assert "caf" in column(bad, "_lakelogic_raw")[0]


def test_a_file_that_is_no_database_is_refused(sqlite):
    write("the shop?.db", "id,name\n" * 100)
    with pytest.raises(SourceError, match="not a database"):
        DataProcessor(contract_of(source=sqlite.source())).run_source()


def test_an_integer_among_floats_is_not_respelled_for_a_string_field(sqlite, processor):
    fill(sqlite, "5", "2.5", "NULL")
    assert column(processor({"v": "string"}, source=sqlite.source()).run_source().good, "v") == [
        "5",
        "2.5",
        None,
    ]


def test_floats_among_integers_keep_their_values(sqlite, processor):
    fill(sqlite, "5", "0.1 + 0.2", "5e-324", "-9e999")
    assert column(processor(source=sqlite.source()).run_source().good, "v") == [
        5,
        0.1 + 0.2,
        5e-324,
        -float("inf"),
    ]
