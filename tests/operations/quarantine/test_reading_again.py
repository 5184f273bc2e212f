"""A replayed record gives the row that its file would have given."""

import datetime
import decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import contract_of, stored, table, write
from support.quarantine import ids_by

from lakelogic_dagster import DataProcessor, SourceError

FIELDS = {"id": "integer", "amount": "decimal(12,3)", "day": "date"}


def workbook(path):
    book = openpyxl.Workbook()
    for row in (["id", "amount", "day"], [1, "2,5", "13.02.2024"], [2, 1.234, datetime.date(2024, 3, 4)]):
        book.active.append(row)
    book.active.append([3, "1.234", "03.04.2024"])
    book.save(write(path, b""))


def typed_file(path):
    moment = datetime.datetime(2024, 3, 4, 5, 6, 7, 890, datetime.UTC)
    columns = {
        "id": pa.array([1, 2, 3], pa.int32()),
        "exact": [decimal.Decimal("12345678901234567890.123456789")] * 3,
        "ratio": [0.1, float("inf"), 1e-300],
        "at": [moment] * 3,
        "blob": [b"", b"\xff\x00", None],
        "nested": [{"on": [moment.date()], "a b": "x"}, {"on": [None], "a b": '"\n'}, None],
        "nothing": pa.nulls(3),
    }
    pq.write_table(pa.table(columns), write(path, b""))


SOURCES = {
    "styles": (
        "in/region=n%2Fo/a.csv",
        "ID;Amount;day;note\n1;2,5;13/02/2024;\n2;1.234;03/04/2024;-\n3;-;-; 007 \n",
        {"fields": FIELDS, "source": {"options": {"null_values": ["-"]}}},
    ),
    "typed json": (
        "in/a.jsonl",
        '{"id":1,"amount":"2,5","only":1}\n{"id":2,"amount":1.234,"o":{"x":[1.50]}}\n{"id":3,"amount":"1.234"}\n',
        {"fields": FIELDS, "schema_policy": {"evolution": "strict"}},
    ),
    "workbook": ("in/a.xlsx", workbook, {"fields": FIELDS}),
    "parquet": ("in/a.parquet", typed_file, {"fields": {"id": "integer"}}),
    "no model": ("in/a.csv", "id,code,n,on\n1,x,1.5,2024-01-01\n2,007,2,\n3,8,3,2024-01-02\n", {}),
    "local time": (
        "in/a.csv",
        "id,at\n1,2024-07-01 12:00\n2,2024-07-01 13:00\n3,2024-01-01T00:00Z\n",
        {"fields": {"id": "integer", "at": "timestamp"}, "source": {"options": {"timezone": "Europe/Oslo"}}},
    ),
}


def processor_of(keys, rule, engine="polars", **more):
    keys = {**keys, **more, "source": {"path": "in", **keys.get("source", {}), **more.get("source", {})}}
    return DataProcessor(contract_of(rules={"wanted": rule}, **keys), engine)


def compare_with_a_plain_run(name, engine):
    path, content, keys = SOURCES[name]
    content(path) if callable(content) else write(path, content)
    processor_of(keys, "id = 1", engine).run_source(materialize=True)
    assert processor_of(keys, "true", engine).quarantine.replay().released == 2
    processor_of(keys, "true", dataset="plain").run_source(materialize=True)
    assert stored("lake/sample") == stored("lake/plain")


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "typed json"])
def test_a_replay_gives_the_rows_of_a_run_that_had_let_them_pass(name):
    compare_with_a_plain_run(name, "polars")


def test_every_engine_stores_what_a_replay_needs(engine):
    compare_with_a_plain_run("typed json", engine)


def test_a_correction_is_read_in_the_style_of_its_file_every_time():
    write("in/a.csv", "id;amount;day\n1;2,5;13/02/2024\n2;x;y\n3;x;y\n")
    processor = processor_of({"fields": FIELDS}, "true", materialization={"strategy": "overwrite"})
    processor.run_source(materialize=True)
    ids = ids_by(processor)
    processor.quarantine.replay(
        {
            ids[2]: {"amount": "1.234,5", "day": "03/04/2024"},
            ids[3]: {"amount": 1.234, "day": datetime.date(2024, 3, 4)},
        }
    )
    for _ in range(2):
        assert [(str(row["amount"]), str(row["day"])) for row in sorted(table(), key=lambda row: row["id"])][
            1:
        ] == [
            ("1234.500", "2024-04-03"),
            ("1.234", "2024-03-04"),
        ]
        processor.run_source(materialize=True)


def test_an_option_that_a_reason_asked_for_applies():
    write("in/a.csv", 'id,amount,day\n1,1,2024-01-01\n2,"1,234",03/04/2024\n')
    processor_of({"fields": FIELDS}, "true").run_source(materialize=True)
    options = {"decimal_comma": False, "date_formats": ["MM/dd/yyyy"]}
    processor_of({"fields": FIELDS}, "true", source={"options": options}).quarantine.replay()
    assert {row["id"]: (row["amount"], str(row["day"])) for row in table()}[2] == (1234, "2024-03-04")


@pytest.mark.parametrize(
    ("name", "content", "broken", "repaired"),
    [
        ("a.csv", "id;note\n1;a\n2;b;c\n3;d\n", "2;b;c;d", '2;"b;c"'),
        ("a.jsonl", '{"id":1,"note":"a"}\n{"id":2,"note":"b;c"\n', "[", '{"id":2,"note":"b;c"}'),
    ],
)
def test_a_malformed_record_is_repaired_as_text(name, content, broken, repaired):
    write(f"in/region=north/{name}", content)
    processor = processor_of({"fields": {"id": "integer"}}, "true", materialization={"strategy": "overwrite"})
    processor.run_source(materialize=True)
    key = ids_by(processor)[2]
    with pytest.raises(SourceError, match="_lakelogic_raw is still not"):
        processor.quarantine.replay({key: {"_lakelogic_raw": broken}})
    processor.quarantine.replay({key: {"_lakelogic_raw": repaired}})
    for _ in range(2):
        assert [row for row in table() if row["id"] == 2] == [{"id": 2, "note": "b;c", "region": "north"}]
        processor.run_source(materialize=True)


def test_a_correction_can_supply_a_column_that_the_file_lacks():
    write("in/a.csv", "id,qty\n1,1\n")
    write("in/b.csv", "id\n2\n")
    keys = {"fields": {"id": "integer", "qty": "integer!"}, "materialization": {"strategy": "overwrite"}}
    processor = processor_of(keys, "true")
    processor.run_source(materialize=True)
    processor.quarantine.replay({ids_by(processor)[1]: {"Qty": 5}})
    write("in/a.csv", "id\n")
    processor.run_source(materialize=True)
    assert table() == [{"id": 2, "qty": 5}]
