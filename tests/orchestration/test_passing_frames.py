import datetime
from decimal import Decimal

import dagster as dg
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import contract_of, published, quarantined, rows, write
from support.orchestration import definitions, failure_of, launch

from lakelogic_dagster import LakeResource, build_contract_checks

FIELDS = {"id": "integer!", "price": "decimal(6,2)", "at": "timestamp"}
GOOD = [
    {"id": 1, "price": Decimal("1.50"), "at": datetime.datetime(2025, 3, 4, 5), "note": None},
    {"id": 2, "price": None, "at": None, "note": "late"},
]
LOCAL = [pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.Table, duckdb.DuckDBPyRelation]


def orders(**keys):
    write("landing/a.csv", "id,price,at\n1,1.5,2025-03-04T05:00:00Z\nx,1,\n")
    return contract_of(FIELDS, dataset="orders", source={"path": "../landing"}, **keys)


def reader(name, annotation, seen, upstream="orders"):
    def read(frame):
        seen[name] = sorted(rows(frame.collect() if isinstance(frame, pl.LazyFrame) else frame), key=repr)

    read.__annotations__ = {"frame": annotation} if annotation else {}
    return dg.asset(name=name, ins={"frame": dg.AssetIn(upstream)})(read)


def seen_after_two_deliveries(annotations, **keys):
    """The second adds a column. The readers run alone, so they need nothing from the contract's step."""
    seen = {}
    readers = [reader(f"reader_{number}", one, seen) for number, one in enumerate(annotations)]
    defs = definitions(orders(**keys), options={"assets": readers})
    launch(defs, dg.AssetSelection.assets("orders").without_checks())
    write("landing/b.csv", "id,price,at,note\n2,,,late\n")
    launch(defs, dg.AssetSelection.assets("orders").without_checks())
    assert launch(defs, dg.AssetSelection.assets(*readers)).result.success
    return list(seen.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    "written", [{}, {"partition_by": ["id"]}, {"format": "parquet"}, {"format": "csv"}, {"format": "duckdb"}]
)
def test_every_annotation_gets_the_same_rows_from_every_format(written):
    annotations = [*LOCAL, pl.DataFrame | None, None]
    assert seen_after_two_deliveries(annotations, materialization=written) == [GOOD] * len(annotations)


def test_a_spark_annotation(spark):
    from pyspark.sql import DataFrame

    assert seen_after_two_deliveries([DataFrame]) == [GOOD]


@pytest.mark.parametrize("written", [{}, {"format": "parquet"}])
def test_lazy_frames_answer_queries_and_duckdb_joins_two_inputs(written):
    @dg.asset(ins={"held": dg.AssetIn("orders_quarantine")})
    def joined(orders: duckdb.DuckDBPyRelation, held: duckdb.DuckDBPyRelation):
        return duckdb.sql(
            "SELECT orders.id, held.price FROM orders JOIN held ON orders.id = held.price"
        ).fetchall()

    @dg.asset
    def queried(orders: pl.LazyFrame):
        queries = [
            orders.select(pl.len()),
            orders.filter(pl.col("price") > 1).select("id"),
            orders.head(1).select("id"),
        ]
        return [query.collect().item() for query in queries]

    result = launch(
        definitions(orders(materialization=written), options={"assets": [joined, queried]})
    ).result
    assert (result.output_for_node("joined"), result.output_for_node("queried")) == (
        [(1, Decimal(1))],
        [1, 1, 1],
    )


def test_a_table_loads_outside_a_run_too():
    defs = definitions(orders())
    launch(defs)
    assert defs.load_asset_value("orders", python_type=pa.Table)["id"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("annotation", "selected", "says"),
    [(dict, ["orders", "report"], "polars.LazyFrame"), (pl.DataFrame, ["report"], "Run the contract")],
)
def test_a_load_that_cannot_work_says_what_to_do(annotation, selected, says):
    defs = definitions(orders(), options={"assets": [reader("report", annotation, {})]})
    assert says in failure_of(launch(defs, dg.AssetSelection.assets(*selected)))


def test_a_contract_takes_an_upstream_asset_through_its_io_manager():
    batches = [[1, -2], [3, -4]]

    @dg.asset(key=["raw", "orders"])
    def raw():
        return pd.DataFrame({"id": batches.pop(0)})

    contract = contract_of(
        {"id": "integer"}, {"positive": "id > 0"}, source={"type": "asset", "path": "raw/orders"}
    )
    defs = definitions(contract, options={"assets": [raw]})
    launch(defs)
    run = launch(defs)
    assert (published("id"), quarantined("id")) == ([3], [-4])
    assert run.assets["sample"]["dagster/column_lineage"].deps_by_column == {
        "id": [dg.TableColumnDep(raw.key, "id")]
    }


def test_an_asset_with_partitions_is_taken_whole():
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["1", "2"]))
    def raw(context):
        return pl.DataFrame({"id": [context.partition_key]})

    defs = definitions(
        contract_of({"id": "integer"}, source={"type": "asset", "path": "raw"}), options={"assets": [raw]}
    )
    instance = dg.DagsterInstance.ephemeral()
    for key in "12":
        launch(defs, dg.AssetSelection.assets("raw"), instance, partition=key)
    launch(defs, dg.AssetSelection.assets("sample"), instance)
    assert published("id") == [1, 2]


def test_personal_data_stays_known_through_an_asset_source():
    write("landing/a.csv", "id,email\n1,akim\n")
    people = contract_of(
        {"id": "integer", "email": {"type": "string", "pii": True}},
        dataset="people",
        source={"path": "../landing"},
    )
    strict = contract_of(
        {"id": "integer", "email": "string"},
        {"never": "id < 0"},
        source={"type": "asset", "path": "people"},
        materialization={"strategy": "append"},
    )
    sample = launch(definitions(people, strict)).assets["sample_quarantine"]["sample"]
    assert "| never | 1 |" in sample
    assert "kim" not in sample


def test_checks_alone_find_a_repeated_primary_key():
    @dg.asset
    def sample():
        return [{"id": 1}, {"id": 1}]

    checks = build_contract_checks(contract_of({"id": "integer"}, primary_key=["id"]))
    run = launch(dg.Definitions([sample], asset_checks=[checks], resources={"lake": LakeResource()}))
    assert run.result.success and not run.checks["sample", "id_unique"].passed
