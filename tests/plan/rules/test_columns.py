import datetime
import json

import pytest
from support import column, reasons, rows, write

from lakelogic_dagster import SourceError


def test_columns_match_fields_whatever_their_order_case_and_spacing(processor):
    write("in/a.csv", "Note,ORDER ID\nx,1\n")
    write("in/b.csv", "OrderId,note\n2,y\n")
    good = rows(processor({"order_id": "integer"}).run("in").good)
    assert [list(row.items()) for row in good] == [
        [("order_id", 1), ("Note", "x")],
        [("order_id", 2), ("Note", "y")],
    ]


def test_a_leading_underscore_makes_another_column(processor):
    assert rows(processor({"id": "integer"}).run([{"_id": "a", "id": 1}]).good) == [{"id": 1, "_id": "a"}]


@pytest.mark.parametrize(("header", "mentions"), [("id,ID", "both match"), ("city,mayor", "none of the")])
def test_a_header_that_cannot_be_matched_is_refused(processor, header, mentions):
    with pytest.raises(SourceError, match=rf"in\.csv.*{mentions}"):
        processor({"id": "integer"}).run(write("in.csv", f"{header}\n1,2\n"))


def test_a_first_line_that_may_be_personal_data_is_not_quoted(processor):
    with pytest.raises(SourceError) as caught:
        processor({"email": {"type": "string", "pii": True}}).run(write("in.csv", "kim@example.com\nx\n"))
    assert "kim@" not in str(caught.value)


def test_an_absent_field_is_null_and_named_with_its_nearest_column(processor):
    sample = processor({"id": "integer", "total": "double!"})
    bad = sample.run(write("in.csv", "id,totl\n1,5\n")).bad
    assert reasons(bad) == [['Rule failed: total_required ("total" IS NOT NULL)']]
    (notice,) = sample.last_report["schema_notices"]
    assert all(text in notice for text in ("'total'", "'totl'", "in.csv"))


@pytest.mark.parametrize(
    ("policy", "kept"), [("allow", ["id", "extra", "_lakelogic_x"]), ("drop", ["id", "_lakelogic_x"])]
)
def test_unknown_columns_are_kept_or_dropped(processor, policy, kept):
    sample = processor({"id": "integer"}, {"r": "extra = 'x'"}, schema_policy={"unknown_fields": policy})
    assert list(rows(sample.run([{"extra": "x", "_lakelogic_x": 1, "id": 1}]).good)[0]) == kept


def test_unknown_columns_quarantine_only_the_rows_that_have_them(processor):
    write("in/a.csv", "id,x,y\n1,,\n")
    write("in/b.csv", "id\n2\n")
    write("in/c.jsonl", '{"id": 3, "y": 1}\n{"id": 4}\n')
    good, bad = processor({"id": "integer"}, schema_policy={"unknown_fields": "quarantine"}).run("in")
    assert rows(good) == [{"id": 2}, {"id": 4}]
    assert reasons(bad) == [["Unknown fields present: x, y"], ["Unknown fields present: y"]]
    assert [list(json.loads(raw)) for raw in column(bad, "_lakelogic_raw")] == [["id", "x", "y"], ["id", "y"]]


def test_names_that_an_engine_could_misread(processor):
    names = ["*", "^a.*$", 'q"t', "a.b", "select", "x y", "é", "c0"]
    sample = processor({name: {"type": "integer", "min": 1} for name in names})
    good, bad = sample.run([dict.fromkeys(names, 1), dict.fromkeys(names, 0)])
    assert rows(good) == [dict.fromkeys(names, 1)]
    assert json.loads(column(bad, "_lakelogic_raw")[0]) == dict.fromkeys(names, 0)


def test_without_a_model_a_csv_column_gets_the_type_of_all_its_values(processor):
    path = write("in.csv", "n,x,zip,day,flag,mixed\n1,1.5,01234,2024-01-02,true,1\nNA,2,12345,,False,a\n")
    assert rows(processor().run(path).good) == [
        {"n": 1, "x": 1.5, "zip": "01234", "day": datetime.date(2024, 1, 2), "flag": True, "mixed": "1"},
        {"n": None, "x": 2.0, "zip": "12345", "day": None, "flag": False, "mixed": "a"},
    ]


def test_lineage_columns(processor):
    lineage = {
        "enabled": True,
        "capture_system": False,
        "run_id_column_name": "run",
        "created_by_override": "etl",
        "preserve_upstream": ["_lakelogic_source"],
    }
    sample = processor({"id": "integer"}, lineage=lineage, info={"domain": "shop"})
    path = write("in.csv", "id,_lakelogic_source\n1,earlier\n").resolve()
    (row,) = rows(sample.run(path).good)
    started = datetime.datetime.fromisoformat(sample.last_report["started_at"]).replace(tzinfo=None)
    assert row == {
        "id": 1,
        "_upstream_lakelogic_source": "earlier",
        "_lakelogic_source": str(path),
        "run": sample.last_report["run_id"],
        "_lakelogic_processed_at": started,
        "_lakelogic_contract_name": "sample",
        "_lakelogic_domain": "shop",
        "_lakelogic_created_at": started,
        "_lakelogic_created_by": "etl",
    }
