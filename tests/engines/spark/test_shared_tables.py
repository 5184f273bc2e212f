"""The engine leaves no mark on a table."""

import shutil
from pathlib import Path

import dagster as dg
from deltalake import DeltaTable
from support import ENGINES, ROOT, contract_of, published, quarantined, stored
from support.orchestration import launch

from lakelogic_dagster import DataProcessor, LakeResource, build_contract_definitions

EXAMPLE = ROOT / "contracts"


def test_the_example_gives_the_same_tables_on_every_engine(spark):
    shutil.copytree(EXAMPLE, "contracts")
    lakes = {}
    for engine in dict.fromkeys(["polars", *ENGINES]):
        lake = LakeResource(root=str(Path(engine).absolute()), engine=engine)
        defs = build_contract_definitions("contracts", lake=lake)
        # The shop and its subscriptions have other days, and a job has one kind of partition.
        invoices = dg.AssetSelection.assets(
            "silver_invoice_lines", "silver_invoice_lines_quarantine"
        ).downstream()
        assert launch(defs, dg.AssetSelection.all() - invoices, partition="2025-03-04").result.success
        assert launch(defs, invoices, partition="2025-03-31").result.success
        lakes[engine] = {log.parent.name: stored(log.parent) for log in Path(engine).glob("*/_delta_log")}
    assert lakes["polars"]["gold_daily_revenue"][1] and lakes["polars"]["gold_monthly_revenue"][1]
    for engine, tables in lakes.items():
        assert tables == lakes["polars"], engine


def test_each_engine_extends_and_reads_what_the_others_wrote(spark):
    fields = {
        "id": "smallint!",
        "seen": "timestamp",
        "amount": "decimal(8,2)",
        "stops": "array<struct<at: timestamp>>",
    }
    record = {"seen": "2024-03-10 02:30:00", "amount": "1.5", "stops": [{"at": "0001-01-02"}]}
    for number, engine in enumerate(ENGINES):
        DataProcessor(contract_of(fields), engine).run(
            [{"id": number, **record}, {"id": None, **record}], materialize=True
        )
    assert (published("id"), quarantined("id")) == (list(range(len(ENGINES))), [None] * len(ENGINES))
    table = DeltaTable("lake/sample")
    assert table.version() == len(ENGINES) - 1
    assert DeltaTable("lake/sample", 0).schema() == table.schema()
    for engine in ENGINES:
        DataProcessor(contract_of(dataset=engine), engine).run_source("table:sample", materialize=True)
        assert stored(f"lake/{engine}") == stored("lake/sample")
