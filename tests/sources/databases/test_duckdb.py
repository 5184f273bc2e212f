import datetime
from decimal import Decimal

import duckdb
import pytest
from dagster_duckdb import DuckDBResource
from support import contract_of, published, reasons, rows
from support.orchestration import definitions, launch

from lakelogic_dagster import DataProcessor, SourceError

VALUES = {
    "0.1::FLOAT": 0.1,
    "1.50::DECIMAL(4,2)": Decimal("1.50"),
    "sum(2)": Decimal(2),
    "170141183460469231731687303715884105727": "170141183460469231731687303715884105727",
    "DATE '2024-03-04'": datetime.date(2024, 3, 4),
    "TIMESTAMPTZ '2024-03-04 05:00:00.5+02'": datetime.datetime(2024, 3, 4, 3, 0, 0, 500_000),
    "TIMESTAMP '2024-03-04 05:00:00'": datetime.datetime(2024, 3, 4, 5),
    "INTERVAL 2 DAY": "2 days",
    "'a'::ENUM('a')": "a",
    "[{'a': 1}]": [{"a": 1}],
}


def test_every_type_arrives_unchanged(duck, processor):
    duck.execute("SELECT 1")
    query = "SELECT " + ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(VALUES))
    (row,) = rows(processor(source=duck.source(query=query)).run_source().good)
    assert dict(zip(VALUES, row.values(), strict=True)) == VALUES


def test_an_infinite_date_is_a_type_mismatch(duck, processor):
    duck.execute("CREATE TABLE items (v TIMESTAMP); INSERT INTO items VALUES ('2024-03-04'), ('infinity')")
    good, bad = processor({"v": "timestamp"}, source=duck.source()).run_source()
    assert (len(rows(good)), reasons(bad)) == (1, [["Type Mismatch: v cannot be cast to timestamp"]])


@pytest.mark.parametrize("path", [None, "${SHOP_DB}"])
@pytest.mark.parametrize("computing", ["polars", "duckdb"])
def test_the_resources_database_is_read_while_the_engine_has_it_open(duck, tmp_path, path, computing):
    duck.execute("CREATE TABLE items AS SELECT 1 AS id")
    contract = contract_of({"id": "integer"}, source={**duck.source(), "path": path})
    config = {"autoinstall_known_extensions": False}
    resource = DuckDBResource(database=str(tmp_path / "shop.duckdb"), connection_config=config)
    assert launch(definitions(contract, engine=computing, duckdb=resource)).result.success
    assert published("id") == [1]
    # With a connection left open, one with other settings would be refused.
    duck.execute("DROP TABLE items")


def test_a_file_that_the_caller_has_open_is_read(duck, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as own:
        own.execute("CREATE TABLE items AS SELECT 1 AS id")
        assert rows(DataProcessor(contract_of(source=duck.source())).run_source().good) == [{"id": 1}]


def test_without_a_path_or_a_resource_there_is_no_database():
    with pytest.raises(SourceError, match="DuckDBResource"):
        DataProcessor(contract_of(source={"type": "database", "table_name": "items"})).run_source()
