"""The statistics in a Delta log: outside readers skip files by them, and must lose no row."""

import datetime
import json
import operator
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from support import contract_of

from lakelogic_dagster import DataProcessor

TABLE = "lake/sample"
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.gt]
INFINITY = float("inf")


def moment(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC)


# Each column's type, and its values in three files.
AWKWARD = {
    "text": (pa.string(), [["", "a" * 32], ["a" * 40 + "z", "é" * 70], ["\U0010ffff" * 40, "z" * 5000]]),
    "signs": (pa.string(), [['"\\\n', "\uffff"], ["😀" * 33, "x" + "\ud7ff" * 40], ["日本" * 40, None]]),
    "whole": (pa.int64(), [[-(2**63), 0], [2**53 + 1, 2**53 + 1], [2**63 - 1, None]]),
    "real": (pa.float64(), [[-INFINITY, 0.1], [-0.0, 5e-324], [1.7976931348623157e308, INFINITY]]),
    "tenth": (pa.float64(), [[0.1 + 0.2, 0.1 + 0.2], [1e22, 1e23], [None, -1e-7]]),
    "money": (pa.decimal128(12, 2), [["-0.07", "0.29"], ["1.10", "1.10"], ["9999999999.99", None]]),
    "fine": (pa.decimal128(38, 18), [["1e-18", "3e-18"], ["1.000000000000000001", "2"], ["-1e19", "0"]]),
    "day": (pa.date32(), [[(1, 1, 1), (999, 1, 1)], [(1582, 10, 10), None], [(9999, 12, 31), (1970, 1, 1)]]),
    "at": (
        pa.timestamp("us", "UTC"),
        [
            [(1, 1, 1), (1969, 12, 31, 23, 59, 59, 999_999)],
            [(2024, 1, 1, 0, 0, 0, 1), (2024, 1, 1, 0, 0, 0, 999)],
            [(9999, 12, 31, 23, 59, 59, 999_999), None],
        ],
    ),
    "flag": (pa.bool_(), [[True, True], [False, None], [None, None]]),
    "bytes": (pa.binary(), [[b"\xff", b""], [None, None], [b"a", b"b"]]),
    "sparse": (pa.int64(), [[None, None], [1, None], [None, None]]),
    "a": (pa.struct({"b": pa.int64(), "c": pa.string()}), [[{"b": 9}, None], [{"c": "x"}, {}], [None, None]]),
    "items": (pa.list_(pa.int64()), [[[7], []], [None, [None]], [None, None]]),
    "a.b": (pa.int64(), [[1, 2], [3, 4], [5, 6]]),
    "Größe (m) 'x'": (pa.int64(), [[1, 1], [2, None], [3, 4]]),
    "later": (pa.int64(), [None, [1, 2], None]),
}
MAKERS = {"money": Decimal, "fine": Decimal, "day": lambda parts: datetime.date(*parts)}
MAKERS["at"] = lambda parts: moment(*parts)


def awkward_rows(number):
    columns = {"id": pa.array([2 * number, 2 * number + 1])}
    for name, (datatype, files) in AWKWARD.items():
        if files[number]:
            make = MAKERS.get(name, lambda value: value)
            columns[name] = pa.array([None if one is None else make(one) for one in files[number]], datatype)
    return pa.table(columns)


def logged(path=TABLE):
    """The statistics of the files that the last commit added."""
    lines = max(Path(path, "_delta_log").glob("*.json")).read_text().splitlines()
    return [json.loads(action["add"]["stats"]) for action in map(json.loads, lines) if "add" in action]


def sql_literal(value):
    if pa.types.is_timestamp(value.type):
        return f"arrow_cast({value.value}, 'Timestamp(Microsecond, Some(\"UTC\"))')"
    return f"'{value.as_py():f}'" if pa.types.is_decimal(value.type) else f"'{value.as_py()}'"


def assert_no_row_is_skipped():
    log = DeltaTable(TABLE)
    whole, dataset = pl.read_delta(TABLE), log.to_pyarrow_dataset()
    sql = QueryBuilder().register("t", log)
    for name, datatype in whole.schema.items():
        tests = [(pl.col(name).is_null(), pc.field(name).is_null(), "IS NULL")]
        tests += [(pl.col(name).is_not_null(), pc.field(name).is_valid(), "IS NOT NULL")]
        for value in () if datatype.is_nested() else whole[name].drop_nulls().unique().to_arrow():
            literal = pl.lit(value.as_py(), datatype)
            value = value.cast(dataset.schema.field(name).type)
            for compare, sign in zip(COMPARISONS, ["=", "<>", "<", ">"], strict=True):
                in_sql = None if datatype in (pl.Binary, pl.Boolean) else f"{sign} {sql_literal(value)}"
                tests.append((compare(pl.col(name), literal), compare(pc.field(name), value), in_sql))
        for in_polars, in_arrow, in_sql in tests:
            expected = sorted(whole.filter(in_polars)["id"])
            assert sorted(pl.scan_delta(log).filter(in_polars).collect()["id"]) == expected, in_polars
            assert sorted(dataset.to_table(["id"], filter=in_arrow)["id"].to_pylist()) == expected, in_arrow
            # There, -0.0 is below 0.0.
            if in_sql and name != "real":
                found = sql.execute(f'SELECT id FROM t WHERE "{name}" {in_sql}').read_all()
                assert sorted(pa.table(found)["id"].to_pylist()) == expected, (name, in_sql)


@pytest.mark.slow
def test_readers_that_skip_files_lose_no_row(processor):
    sample = processor()
    for number in range(3):
        sample.run(awkward_rows(number), materialize=True)
        if number == 1:
            bounded = {"id", "text", "whole", "real", "tenth", "money", "day", "at", "a.b", "later"}
            assert bounded <= set(logged()[0]["maxValues"])
    assert_no_row_is_skipped()


@pytest.mark.slow
def test_joined_and_retyped_files_have_statistics():
    sample = DataProcessor(contract_of())
    for number in range(3):
        sample.run(awkward_rows(number), materialize=True)
    sample.compact()
    (joined,) = logged()
    assert (joined["minValues"]["id"], joined["maxValues"]["id"], joined["nullCount"]["sparse"]) == (0, 5, 5)
    sample.run([{"id": 6, "sparse": 0.5}], materialize=True)
    assert [one["maxValues"]["sparse"] for one in logged()] == [1.0, 0.5]
    DeltaTable(TABLE).create_checkpoint()
    assert_no_row_is_skipped()


def test_no_log_holds_a_personal_value():
    fields = {"id": {"type": "integer", "min": 1}, "name": {"type": "string", "pii": True}}
    sample = DataProcessor(contract_of(fields))
    for number in (1, 2):
        sample.run([{"id": number, "name": "Ingrid"}, {"id": -1, "name": "Ingrid"}], materialize=True)
    sample.compact()
    assert "id" in logged()[0]["minValues"]
    assert logged(f"{TABLE}_quarantine")[0]["maxValues"]["quarantine_state"] == "active"
    assert not [file for file in Path("lake").glob("*/_delta_log/*") if b"Ingrid" in file.read_bytes()]


@pytest.mark.parametrize(
    ("properties", "count"),
    [
        ({}, 32),
        ({"delta.dataSkippingNumIndexedCols": "3"}, 3),
        ({"delta.dataSkippingStatsColumns": "c35"}, 1),
    ],
)
def test_only_the_columns_that_delta_would_index(properties, count):
    rows = pa.table({f"c{at}": [at] for at in range(40)})
    write_deltalake(TABLE, rows, configuration=properties)
    DataProcessor(contract_of()).run(rows, materialize=True)
    assert len(logged()[0]["minValues"].keys() - {"_lakelogic_delivery"}) == count
