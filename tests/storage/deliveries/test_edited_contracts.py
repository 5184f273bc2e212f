"""A contract that changes over stored rows, and `up_to_date` wherever it shows."""

import json
import runpy
import shutil
from decimal import Decimal
from pathlib import Path

import dagster as dg
import pyarrow.parquet as pq
import pytest
from support import ROOT, published, quarantined, table, write
from support.deliveries import (
    DATABASE,
    INCREMENTAL,
    LANDING,
    ORDER,
    POSITIVE,
    Table,
    files_of_lake,
    in_database,
    land,
    reading,
    remove,
    run,
)
from support.orchestration import definitions, launch
from typer.testing import CliRunner

from lakelogic_dagster import LakeLogicError
from lakelogic_dagster.cli.app import app

LARGE = {"positive": "amount > 10"}
BY_ID = {"deduplicate": {"on": ["id"]}}
KEYED = {"primary_key": ["id"]}
HISTORY = {**KEYED, "materialization": {"strategy": "scd2"}}


def lakelogic(*arguments):
    return CliRunner().invoke(app, arguments)


def test_a_changed_rule_is_not_green_over_rows_that_it_never_judged():
    orders = Table(rules=POSITIVE)
    land("a", "1,5", "2,50")
    assert not orders.run().problems
    land("b", "3,60", "4,4")
    assert "a.csv" in orders.edit(rules=LARGE).run().problems and orders.run().problems
    assert (orders.rows("id"), orders.held()) == ([1, 2, 3], [4])
    assert (orders.run(full_refresh=True).rows("id"), orders.problems) == ([2, 3], "")


@pytest.mark.parametrize(
    "edit",
    [
        {"fields": {**ORDER, "amount": "float"}},
        {"fields": {**ORDER, "amount": {"type": "integer", "min": 10}}},
        {"fields": {**ORDER, "amount": {"type": "integer", "masking": "nullify"}}},
        {"transformations": [{"filter": {"sql": "amount > 10"}}]},
        {"transformations": [BY_ID]},
        {"schema_policy": {"unknown_fields": "quarantine"}},
    ],
    ids=str,
)
def test_edits_that_fail_up_to_date(edit):
    land("a", "1,5,x", header="id,amount,extra")
    assert Table().run().edit(**edit).run().problems


@pytest.mark.parametrize(
    "edit",
    [
        {"version": "2.0.0"},
        {"info": {"description": "Orders."}},
        {"schedule": "0 6 * * *"},
        {"fields": {**ORDER, "amount": {"type": "bigint", "description": "In cents."}}},
    ],
    ids=str,
)
def test_edits_that_change_no_row(edit):
    land("a", "1,5")
    assert not Table(transformations=[{"filter": {"sql": "amount > 0"}}]).run().edit(**edit).run().problems


def test_an_edit_that_is_taken_back_is_none():
    land("a", "1,5")
    assert not Table(rules=POSITIVE).run().edit(rules=LARGE).run().edit(rules=POSITIVE).run().problems


@pytest.mark.parametrize(
    "source", [LANDING, DATABASE, {"path": "table:raw"}], ids=["files", "database", "table"]
)
def test_a_run_that_reads_everything_applies_a_changed_rule_to_everything(source):
    orders = Table(rules=POSITIVE, source=source, **KEYED)
    land("a", "1,5", "2,50"), in_database((1, 5), (2, 50))
    run(Table("raw"), orders)
    for _ in range(2):
        assert (orders.edit(rules=LARGE).run().rows("id"), orders.held(), orders.problems) == ([2], [1], "")
    assert (orders.edit(rules=POSITIVE).run().rows("id"), orders.held(), orders.problems) == ([1, 2], [], "")


def test_a_changed_rule_is_reported_for_a_merged_file_that_is_gone():
    orders = Table(rules=POSITIVE, **KEYED)
    land("a", "1,5"), land("b", "2,50")
    orders.run()
    remove("a")
    assert "a.csv" in orders.edit(rules=LARGE).run().problems and orders.rows("id") == [1, 2]


def test_earlier_versions_of_a_merged_file_are_stale_after_an_edit():
    orders = Table(rules=POSITIVE, **KEYED)
    for records in (["1,50", "2,5"], ["1,60"]):
        land("a", *records)
        orders.run()
    assert orders.edit(rules=LARGE).run().rows() == [(1, 60), (2, 5)]
    assert "lakelogic apply" in orders.problems


@pytest.mark.parametrize(
    "source", [LANDING, DATABASE, {"path": "table:raw"}], ids=["files", "database", "table"]
)
def test_a_refresh_with_new_masking_leaves_no_plain_value_in_the_change_log(source):
    orders = Table(source=source, **KEYED)
    for amount in (123456, 123457):
        land("a", f"1,{amount}"), in_database((1, amount))
        run(Table("raw", materialization={"strategy": "overwrite"}), orders)
    orders.edit(fields={**ORDER, "amount": {"type": "integer", "masking": "nullify"}}).run(full_refresh=True)
    assert orders.rows() == [(1, None)]
    logged = [path for path in files_of_lake() if "_lakelogic" in path.parts and path.suffix == ".parquet"]
    assert logged and "12345" not in str([pq.read_table(path).to_pydict() for path in logged])


def test_tracking_other_columns_does_not_rewrite_closed_history():
    def tracking(column):
        return {"strategy": "scd2", "scd2": {"timestamp_field": "at", "track_columns": [column]}}

    fields, header = {"id": "integer", "city": "string", "tier": "string", "at": "date"}, "id,city,tier,at"
    people = Table(fields=fields, source=INCREMENTAL, materialization=tracking("city"), **KEYED)
    land("a", "1,Oslo,free,2024-01-01", "1,Bergen,free,2024-01-02", header=header)
    before = people.run().rows("_sk", "city", "is_current")
    land("b", "1,Bergen,free,2024-01-03", header=header)
    assert people.edit(materialization=tracking("tier")).run().rows("_sk", "city", "is_current") == before
    land("c", "1,Bergen,pro,2024-01-04", header=header)
    assert people.run().rows("_version", "tier") == [(1, "free"), (2, "free"), (3, "pro")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [LANDING, DATABASE, {"path": "table:raw"}], ids=["files", "database", "table"]
)
@pytest.mark.parametrize(
    "edit",
    [
        {"rules": LARGE},
        {"materialization": {"strategy": "scd2", "scd2": {"track_columns": ["id"]}}},
        {"transformations": [{"derive": {"field": "twice", "sql": "amount * 2"}}]},
        {"transformations": [BY_ID]},
    ],
    ids=["rule", "tracked", "column", "deduplicate"],
)
def test_no_edit_changes_a_closed_version(source, edit):
    raw, history = Table("raw", **KEYED), Table(source=source, **HISTORY)
    for name, amount in enumerate((5, 50)):
        land(str(name), f"1,{amount}"), in_database((1, amount))
        run(raw, history)
    columns = ("_version", "_sk", "amount", "effective_from", "effective_to")
    closed = history.rows(*columns)[0]
    assert history.edit(**edit).run().rows(*columns)[0] == closed
    land("2", "1,60"), in_database((1, 60))
    run(raw, history)
    assert history.rows(*columns)[0] == closed


def test_a_history_from_an_appended_table_keeps_its_closed_versions_under_an_edited_rule():
    fields, how = {**ORDER, "at": "date"}, {"strategy": "scd2", "scd2": {"timestamp_field": "at"}}
    raw = Table("raw", fields, source={**LANDING, "on_rewrite": "replace"})
    history = reading(raw, fields=fields, materialization=how, **KEYED)
    land("a", "1,5,2024-01-01", "1,50,2024-01-02", header="id,amount,at")
    land("b", "2,50,2024-01-02", header="id,amount,at")
    run(raw, history)
    land("b", "2,60,2024-01-02", header="id,amount,at")
    run(raw, history.edit(rules=LARGE))
    assert history.rows() == [(1, 5), (1, 50), (2, 60)]


EDITS = {
    "a key is added": ({}, KEYED),
    "the key is taken away": (KEYED, {"primary_key": None}),
    "the key is widened": (KEYED, {"primary_key": ["id", "amount"]}),
    "the key is narrowed": ({"primary_key": ["id", "amount"]}, KEYED),
    "a deduplication is added": ({}, {"transformations": [BY_ID]}),
    "a deduplication is taken away": ({"transformations": [BY_ID]}, {"transformations": None}),
    "a deduplication has another key": (
        {"transformations": [BY_ID]},
        {"transformations": [{"deduplicate": {"on": ["amount"], "sort_by": ["id"]}}]},
    ),
    "a merge gains a deduplication": (KEYED, {"transformations": [BY_ID]}),
    "overwrite to append": ({"materialization": {"strategy": "overwrite"}}, {"materialization": None}),
    "overwrite to merge": (
        {"materialization": {"strategy": "overwrite"}},
        {"materialization": None, **KEYED},
    ),
    "append to overwrite": ({}, {"materialization": {"strategy": "overwrite"}}),
    "merge to scd2": (KEYED, HISTORY),
    "scd2 to merge": (HISTORY, {"materialization": None}),
    "an aggregate is added": ({}, {"sql": "SELECT id, max(amount) AS amount FROM source GROUP BY 1"}),
    "an aggregate is taken away": (
        {"sql": "SELECT id, max(amount) AS amount FROM source GROUP BY 1"},
        {"sql": None},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("source", [LANDING, INCREMENTAL], ids=["full", "incremental"])
@pytest.mark.parametrize("edit", EDITS)
def test_after_an_edit_a_table_equals_a_fresh_one_or_says_so_and_a_refresh_mends_it(source, edit):
    before, after = EDITS[edit]
    orders = Table(source=source, **before)
    for name, records in {"a": ["1,5", "2,6"], "b": ["1,7"]}.items():
        land(name, *records)
        orders.run()
    land("c", "2,8", "3,9")
    expected = Table("fresh", source=source, **before).edit(**after).run().rows()
    try:
        orders.edit(**after).run()
    except LakeLogicError as error:
        assert "refresh" in str(error).lower() or "rebuild" in str(error).lower()
    else:
        is_overwritten = "to overwrite" in edit and source is INCREMENTAL
        assert orders.rows() == expected or orders.problems or is_overwritten
    assert (orders.run(full_refresh=True).rows(), orders.problems) == (expected, "")
    land("d", "1,10")
    if "to overwrite" not in edit:
        assert orders.run().rows() == Table("later", source=source, **before).edit(**after).run().rows()


def test_a_wider_key_type_still_matches_the_logged_rows():
    orders = Table(fields={**ORDER, "id": "int32"}, source=INCREMENTAL, transformations=[BY_ID])
    land("a", "1,5")
    orders.run()
    land("b", "1,6")
    assert orders.edit(fields={**ORDER, "id": "integer"}).run().rows() == [(1, 6)]


def test_the_command_line_says_what_is_not_up_to_date():
    orders, command = Table(rules=POSITIVE), ("run", "--contract", "c.yaml", "--materialize")
    land("a", "1,5"), write("c.yaml", orders.contract)
    assert json.loads(lakelogic(*command, "--json").stdout)["up_to_date"]["passed"]
    write("c.yaml", orders.edit(rules=LARGE).contract)
    (problem,) = json.loads(lakelogic(*command, "--json").stdout)["up_to_date"]["problems"]
    assert " ".join(problem.split()[:8]) in " ".join(lakelogic(*command).output.split())


def test_the_check_stays_failed_in_dagster_until_the_table_is_mended():
    orders = Table(rules=POSITIVE, source={"path": "../in"})

    def passes(selection=None, **options):
        done = launch(definitions(orders.contract), selection, **options)
        return done.checks["sample", "up_to_date"].passed

    land("a", "1,5", "2,50")
    assert passes()
    orders.edit(rules=LARGE)
    assert not passes() and not passes() and not passes(dg.AssetSelection.all_asset_checks())
    assert passes(ops={"sample": {"full_refresh": True}})


def test_a_rewrite_fails_the_gate_and_up_to_date_in_dagster():
    defs = definitions(Table(source={"path": "../in"}).contract)
    land("a", "1,5")
    launch(defs)
    land("a", "1,6")
    checks = launch(defs).checks
    assert not checks["sample", "gate"].passed and not checks["sample", "up_to_date"].passed


def test_a_file_of_the_starter_is_fixed_in_place():
    command = ("run", "--contract", "contracts", "--materialize")
    lakelogic("init"), lakelogic(*command)
    (file,) = Path("landing/orders").iterdir()
    file.write_text(file.read_text().replace("free", "1.00").replace("shipped,112", "cancelled,112"))
    assert lakelogic(*command).exit_code == 0
    assert published("revenue", "gold_daily_revenue") == [Decimal("25.90"), Decimal("72.25")]


@pytest.mark.slow
def test_a_file_of_the_example_shop_is_fixed_in_place():
    root = ROOT
    for name in ("contracts", "scripts"):
        shutil.copytree(root / name, name)
    for name in ("definitions.py", "exchange_rates.yaml"):
        shutil.copy(root / name, ".")

    def demo():
        runpy.run_path("scripts/demo.py")["main"]()
        sizes = {folder.name: len(table(folder.name)) for folder in Path("lake").iterdir()}
        return (
            sizes,
            quarantined("order_id", "silver_orders"),
            sum(published("revenue", "gold_daily_revenue")),
        )

    sizes, held, revenue = demo()
    file = Path("contracts/landing/orders/orders_2025-03-03.csv")
    file.write_text(file.read_text().replace("06:40:57,POT-03,2,", "06:40:57,POT-03,3,"))
    assert demo() == (sizes, held, revenue + 34)


@pytest.mark.parametrize("source", ["in", "table:raw"])
def test_a_partition_that_is_run_again_under_an_edited_rule_keeps_its_closed_versions(source):
    fields, days = {**ORDER, "at": "date"}, {"format": "%Y-%m-%d", "start_date": "2024-01-01", "field": "at"}
    if source != "in":
        del days["format"]
    how = {"strategy": "scd2", "scd2": {"timestamp_field": "at"}}
    history = Table(fields=fields, source={"path": source, "partition": days}, materialization=how, **KEYED)
    for day, amount in {"2024-01-01": 5, "2024-01-02": 50}.items():
        land(f"{day}/a", f"1,{amount},{day}", header="id,amount,at")
        Table("raw", fields).run(), history.run(partition=day)
    history.edit(rules=LARGE)
    for _ in range(2):
        assert history.run(partition="2024-01-01").rows() == [(1, 5), (1, 50)]


def test_setting_on_missing_beside_an_edited_rule_keeps_closed_versions():
    history = Table(source=DATABASE, **HISTORY)
    for amount in (50, 5):
        in_database((1, amount), (2, 50))
        history.run()
    history.edit(rules=LARGE, materialization={"strategy": "scd2", "on_missing": "delete"}).run()
    assert history.rows("id", "amount", "is_current")[1] == (1, 50, False)
