"""Detection reads a sample, and these surprises come long after it."""

import functools
import gzip
from unittest import mock

import pyarrow as pa
import pytest
from support import arrow, column, contract_of, published, quarantined, reasons, write

from lakelogic_dagster import DataProcessor
from lakelogic_dagster.sources.csv import records
from lakelogic_dagster.sources.json import records as json_records

MILLION = 1_000_000
FIELDS = {"id": "integer", "item": "string", "price": "double", "day": "date"}


def run(name, content):
    return DataProcessor(contract_of(FIELDS), engine="polars").run_source(write(name, content))


def csv_with(surprise, usual=b"1,pen,2.5,2024-01-31\n"):
    return b"id,item,price,day\n" + usual * (MILLION - 1) + surprise + b"\n" + usual * 2


def jsonl_with(surprise):
    return b'{"id":1,"price":2.5}\n' * (MILLION - 1) + surprise + b'\n{"id":1}\n{"id":1}\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "field", "value"),
    [
        ("in.csv", lambda: csv_with(b'2,"a,\n""b""",1,'), "item", 'a,\n"b"'),
        ("in.csv", lambda: csv_with(b'2,9" pie,1,'), "item", '9" pie'),
        ("in.csv", lambda: csv_with(b'2,a,"1,234.5",'), "price", 1234.5),
        ("in.jsonl", lambda: jsonl_with(b'{"id":"2","late":[true]}'), "late", [True]),
        ("in.csv", lambda: csv_with(b"2,a,5-,"), "price", -5.0),
    ],
)
def test_a_late_surprise_is_read(name, content, field, value):
    good = arrow(run(name, content()).good)
    assert (good.num_rows, good[field][MILLION - 1].as_py()) == (MILLION + 2, value)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("in.csv", lambda: csv_with(b"2,a,1"), "it has 3 cells"),
        ("in.csv.gz", lambda: gzip.compress(csv_with(b"2,a,1,,"), 1), "it has 5 cells"),
        ("in.csv", lambda: csv_with(b'2,"a,1,'), "a quote does not close"),
        ("in.csv", lambda: csv_with(b"2,\xe9,1,", "1,é,2,\n".encode()), "not valid utf-8"),
        ("in.jsonl", lambda: jsonl_with(b'{"id":2,}'), "not valid JSON"),
    ],
)
def test_a_late_fault_costs_one_record_and_no_speed(name, content, reason):
    in_python = mock.Mock()

    def counted(original, *arguments):
        in_python()
        return original(*arguments)

    split, decode = records.Cursor.record, json_records.decoded
    with (
        mock.patch.object(records.Cursor, "record", lambda *arguments: counted(split, *arguments)),
        mock.patch.object(json_records, "decoded", functools.partial(counted, decode)),
    ):
        good, bad = run(name, content())
    assert (len(good), column(bad, "_lakelogic_row")) == (MILLION + 1, [MILLION])
    assert reason in reasons(bad)[0][0]
    assert 0 < in_python.call_count < 1000


def test_a_late_cell_decides_the_order_of_day_and_month():
    good, bad = run("in.csv", csv_with(b"2,a,1,01/31/2024", b"1,a,1,02/03/2024\n"))
    assert (str(good["day"][0]), len(bad)) == ("2024-02-03", 0)


PACKERS = {
    "in.csv": lambda text: text,
    "in.csv.gz": gzip.compress,
    "in.csv.zst": lambda text: pa.compress(text, "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", PACKERS)
def test_of_a_file_that_grew_only_the_new_records_are_taken(name):
    source = {"path": name, "options": {"comment_prefix": "#"}}
    contract = write("sample.yaml", contract_of({"id": "integer", "item": "string"}, source=source))
    content = b""
    parts = [
        b"Title\nid;item\n1;a\nx\n\n2;b",
        b"\n3",
        b";c\n# no rec",
        b'ord\n4;"d\ne\n',
        b'f"\n5;\xc3\xa9\n',
    ]
    for part in parts:
        content += PACKERS[name](part)
        write(name, content)
        DataProcessor(contract, engine="polars").run_source(materialize=True)
    assert published("item") == ["a", "b", "c", "d\ne\nf", "é"]
    assert quarantined("_lakelogic_raw") == ["x"]
