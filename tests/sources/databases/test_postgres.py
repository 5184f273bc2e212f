import datetime
import json
from decimal import Decimal

import dagster as dg
import pytest
from adbc_driver_postgresql import dbapi
from deltalake import DeltaTable
from support import column, contract_of, published, quarantined, reasons, rows
from support.orchestration import definitions, launch

from lakelogic_dagster import DataProcessor, SourceError

VALUES = {
    "true": True,
    "1::smallint": 1,
    "0.1::real": 0.1,
    "0.1::float8 + 0.2": 0.1 + 0.2,
    "-12345678901234567890.120::numeric": Decimal("-12345678901234567890.120"),
    "1e50::numeric": "1" + "0" * 50,
    "1.5::money": Decimal("1.50"),
    "date '2024-03-04'": datetime.date(2024, 3, 4),
    "timestamp '2024-03-04 05:06:07.000008'": datetime.datetime(2024, 3, 4, 5, 6, 7, 8),
    "timestamptz '1800-03-04 05:00+02'": datetime.datetime(1800, 3, 4, 3),
    "time '05:06'": "05:06:00",
    "interval '1 day 2 hours'": "1 day 02:00:00",
    "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "'{\"a\": [1]}'::jsonb": '{"a": [1]}',
    "'\\x00ff'::bytea": b"\x00\xff",
    "'10.0.0.1'::inet": "10.0.0.1",
    "ARRAY[1, NULL]": [1, None],
    "ARRAY['a,b']": ["a,b"],
    "ARRAY[[1], [2]]": "[[1],[2]]",
    "'big'::size": "big",
    "3::positive": 3,
    "NULL::date": None,
}


def test_every_type_arrives_unchanged(postgres, processor):
    postgres.execute(
        "CREATE TYPE size AS ENUM ('big'); CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)"
    )
    query = "SELECT " + ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(VALUES))
    (row,) = rows(processor(source=postgres.source(query=query)).run_source().good)
    assert dict(zip(VALUES, row.values(), strict=True)) == VALUES


@pytest.mark.parametrize(
    ("declared", "sql_type", "fitting", "odd"),
    [
        ("date", "date", "2024-03-04", "infinity"),
        ("date", "date", "2024-03-04", "0044-03-15 BC"),
        ("timestamp", "timestamptz", "2024-03-04 05:06:07+00", "-infinity"),
        ("decimal(10,2)", "numeric", "1.50", "Infinity"),
        ("decimal(10,2)", "numeric", "1.500", "1.005"),
    ],
)
def test_a_value_that_no_type_of_ours_holds_is_a_type_mismatch(postgres, declared, sql_type, fitting, odd):
    postgres.execute(f"CREATE TABLE items (v {sql_type}); INSERT INTO items VALUES ('{fitting}'), ('{odd}')")
    good, bad = DataProcessor(contract_of({"v": declared}, source=postgres.source())).run_source()
    assert len(good) == 1
    assert reasons(bad) == [[f"Type Mismatch: v cannot be cast to {declared}"]]
    assert str(json.loads(column(bad, "_lakelogic_raw")[0])["v"]) == odd


@pytest.mark.parametrize("fields", [None, {"id": "integer"}])
@pytest.mark.parametrize("watermark", [None, "id", "day", "at"])
def test_types_come_from_the_catalog_whatever_the_values(postgres, fields, watermark):
    postgres.execute(
        "CREATE TABLE items (id int, day date, at timestamptz, price numeric(10, 2), rate numeric)"
    )
    incremental = {"load_mode": "incremental", "watermark_field": watermark} if watermark else {}
    processor = DataProcessor(contract_of(fields, source=postgres.source() | incremental))
    for values in (
        "1, '2024-03-01', '2024-03-01', NULL, 1.5",
        "2, 'infinity', 'infinity', 1, 1.5), (3, '2024-03-03', '2024-03-03', 2, 'Infinity'",
        "4, '2024-03-04', '2024-03-04', 'NaN', 1.5",
    ):
        postgres.execute(f"INSERT INTO items VALUES ({values})")
        processor.run_source(materialize=True)
    types = {field.name: field.type.type for field in DeltaTable("lake/sample").schema().fields}
    assert [types[name] for name in ("day", "at", "price", "rate")] == [
        *("date", "timestamp", "decimal(10,2)", "decimal(19,1)")
    ]
    assert (published("id"), quarantined("id")) == ([1, 4], [2, 3])
    assert "Type Mismatch: day cannot be cast to date" in str(quarantined("_lakelogic_errors"))
    assert processor.quarantine.replay().released == 0


@pytest.mark.parametrize("strategy", ["append", "merge"])
def test_a_row_of_a_slow_transaction_is_loaded_once_it_commits(postgres, strategy):
    postgres.execute("CREATE TABLE items (id bigserial, at timestamptz)")
    source = postgres.source() | {"load_mode": "incremental", "watermark_field": "at"}
    keys = {"primary_key": "id"} if strategy == "merge" else {}
    processor = DataProcessor(contract_of({"id": "integer", "at": "timestamp"}, source=source, **keys))
    with dbapi.connect(postgres.uri) as slow, slow.cursor() as cursor:
        cursor.execute("INSERT INTO items (at) VALUES ('2024-03-01')")
        # Far past any lookback.
        postgres.execute("INSERT INTO items (at) VALUES ('2024-03-09')")
        processor.run_source(materialize=True)
        assert published("id") == [2]
        slow.commit()
    for _ in range(2):
        processor.run_source(materialize=True)
        assert published("id") == [1, 2]


def test_a_function_that_writes_is_stopped(postgres):
    postgres.execute("CREATE SEQUENCE ids")
    with pytest.raises(SourceError, match="read-only"):
        DataProcessor(contract_of(source=postgres.source(query="SELECT nextval('ids')"))).run_source()


def test_a_failure_after_many_rows_publishes_nothing_and_quotes_no_personal_value(postgres, tmp_path):
    query = "SELECT CAST(CASE WHEN n < 3000000 THEN '1' ELSE 'ann@' || n END AS bigint) AS v"
    source = postgres.source(query=f"{query} FROM generate_series(1, 3000000) n")
    with pytest.raises(SourceError, match="cannot be read") as refused:
        DataProcessor(contract_of({"v": {"type": "string", "pii": True}}, source=source)).run_source(
            materialize=True
        )
    assert "ann@" not in str(refused.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "", None),
        ("postgresql://", "postgresql+psycopg2://", None),
        ("hunter2", "hunter2-wrong", "refused the user or the password"),
        ("hunter2", "hunter2%zz", "malformed"),
        ("/d", "/x", "no such database"),
    ],
)
def test_dagster_records_no_part_of_the_password(postgres, monkeypatch, old, new, message):
    postgres.execute("CREATE TABLE items AS SELECT 1 AS id")
    monkeypatch.setenv("SHOP_DB", postgres.uri.replace(old, new, 1))
    with dg.DagsterInstance.ephemeral() as instance:
        run = launch(definitions(contract_of({"id": "integer"}, source=postgres.source())), instance=instance)
        logged = repr(instance.all_logs(run.result.run_id))
    assert message in logged if message else run.result.success
    assert "hunter2" not in logged
