from pathlib import Path

import dagster as dg
import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from dagster_duckdb import DuckDBResource
from support import contract_of, published, quarantined, write
from support.orchestration import QUIET, definitions, failure_of, launch

from lakelogic_dagster import LakeResource, build_contract_assets
from lakelogic_dagster.engines.registry import create_engine

FIELDS = {"id": "integer!", "email": {"type": "string", "pii": True}, "amount": "double"}
ORDERS = (
    "id,email,amount\n1,kim@example.com,5\n2,lee@example.com,-1\n3,max@example.com,x\n4,noa@example.com,7\n"
)


def bronze(**keys):
    write("landing/a.csv", ORDERS)
    return contract_of(
        FIELDS, {"Not Negative": "amount >= 0"}, dataset="bronze", source={"path": "../landing"}, **keys
    )


GOLD = contract_of(
    {"total": "double"},
    sql="SELECT max(email) AS last_buyer, sum(amount) AS total, count(email) AS n FROM source",
    dataset="gold",
    source={"path": "table:bronze"},
)


def test_counts_lineage_and_checks(engine):
    instance = dg.DagsterInstance.ephemeral()
    run = launch(definitions(bronze(), GOLD, engine=engine), instance=instance)
    assert run.result.success
    keys = ["source_rows", "good_rows", "quarantined_rows", "removed_rows", "added_rows", "quarantine_ratio"]
    for name in ("bronze", "bronze_quarantine"):
        assert [run.assets[name][key] for key in [*keys, "dagster/row_count"]] == [4, 2, 2, 0, 0, 0.5, 2]
        assert run.assets[name]["dagster/uri"] == str(Path("lake", name).resolve())
    gold = run.assets["gold"]
    lineage = gold["dagster/column_lineage"].deps_by_column
    assert lineage["total"] == [dg.TableColumnDep(dg.AssetKey("bronze"), "amount")]
    assert [one.name for one in gold["dagster/column_schema"].columns if one.tags] == ["last_buyer"]

    rule, schema = run.checks["bronze", "not_negative"], run.checks["bronze", "schema"]
    assert (rule.passed, rule.severity.value, rule.description) == (False, "WARN", "1 of 3 rows quarantined.")
    assert (schema.passed, rule.metadata["failed_rows"].value, schema.metadata["failed_rows"].value) == (
        False,
        1,
        1,
    )
    assert all(run.checks["bronze", name].passed for name in ("id_required", "reconciliation", "gate"))
    assert quarantined("_lakelogic_run_id", "bronze") == [run.result.run_id] * 2
    assert "@example.com" not in repr(instance.all_logs(run.result.run_id))


@pytest.mark.parametrize("selection", [dg.AssetSelection.all(), dg.AssetSelection.all().without_checks()])
def test_a_gate_fails_the_run_and_stops_downstream(selection):
    run = launch(definitions(bronze(quarantine={"max_ratio": 0.1}), GOLD), selection)
    assert not run.result.success
    assert set(run.assets) == {"bronze_quarantine"}
    assert (published("id", "bronze"), quarantined("id", "bronze")) == ([], [2, 3])


def test_a_writer_that_loses_a_row_fails_reconciliation_and_nothing_is_published(engine, monkeypatch):
    engine_class = type(create_engine(engine))
    writer = "write_fused" if engine == "spark" else "write"
    write_all = getattr(engine_class, writer)

    def losing_a_row(*arguments):
        *_, schema, folder = arguments
        written = write_all(*arguments)
        for file in folder.glob("*.parquet") if "_lakelogic_errors" not in schema else ():
            if pq.read_metadata(file).num_rows:
                pq.write_table(pq.read_table(file).slice(1), file)
                break
        return written

    defs = definitions(bronze(), GOLD, engine=engine)
    with monkeypatch.context() as patch:
        patch.setattr(engine_class, writer, losing_a_row)
        run = launch(defs)
    check = run.checks["bronze", "reconciliation"]
    assert (check.passed, check.severity.value) == (False, "ERROR")
    assert check.description == "4 source is not 1 good + 2 quarantined."
    assert not run.result.success
    assert (set(run.assets), published("id", "bronze")) == ({"bronze_quarantine"}, [])

    assert launch(defs).result.success
    assert (published("id", "bronze"), quarantined("id", "bronze")) == ([1, 4], [2, 3])


def test_no_new_input_leaves_the_checks_and_lets_downstream_run(caplog):
    defs = definitions(bronze(), GOLD)
    first = launch(defs, dg.AssetSelection.assets("bronze"))
    run = launch(defs)
    assert run.result.success
    passed = {name: one.passed for (asset, name), one in run.checks.items() if asset == "bronze"}
    assert passed == {name: one.passed for (_, name), one in first.checks.items()}
    rule = run.checks["bronze", "not_negative"]
    assert rule.description.startswith("1 of 3 rows quarantined. That was the last batch, in run ")
    assert (rule.passed, "failed_rows" in rule.metadata) == (False, False)
    assert "emitted no result" not in caplog.text
    assert (run.assets["bronze_quarantine"]["dagster/row_count"], published("total", "gold")) == (2, [12.0])


def test_a_rule_that_was_edited_since_the_last_batch_has_no_result():
    launch(definitions(bronze()))
    edited = bronze()
    edited["quality"]["row_rules"][0]["sql"] = "amount >= 6"
    checks = launch(definitions(edited)).checks
    assert (("bronze", "not_negative") in checks, ("bronze", "id_required") in checks) == (False, True)


def test_a_gate_names_its_reason_and_file_and_opens_when_that_is_withdrawn():
    defs = definitions(bronze(quarantine={"max_ratio": 0.5}), GOLD)
    launch(defs)
    good, bad = write("landing/b.csv", "id,amount\n8,1\n"), write("landing/c.csv", "id,amount\n9,-1\n10,-1\n")
    gated = launch(defs)
    said = (
        f"quarantine.max_ratio allows 50.0%. Not loaded: {bad.resolve()} (2 quarantined), {good.resolve()}."
    )
    assert failure_of(gated).endswith(said) and gated.checks["bronze", "gate"].description.endswith(said)
    good.unlink(), bad.unlink()
    run = launch(defs)
    assert run.checks["bronze", "gate"].passed and run.result.success and "gold" in run.assets


@pytest.mark.slow
@pytest.mark.parametrize("selected", [["bronze"], ["bronze", "bronze_quarantine"], ["bronze_quarantine"]])
@pytest.mark.parametrize("with_checks", [True, False])
def test_an_asset_that_only_names_the_table_does_not_run_behind_a_gate(selected, with_checks):
    @dg.asset(deps=["bronze", "other"], op_tags={"dagster/priority": 1})
    def report():
        pass

    @dg.asset
    def other():
        pass

    defs = definitions(bronze(quarantine={"max_ratio": 0.1}), options={"assets": [report, other]})
    selection = dg.AssetSelection.assets(*selected, "report", "other")
    run = launch(defs, selection if with_checks else selection.without_checks())
    assert not run.result.success and "report" not in run.assets
    if "bronze" not in selected:
        assert any("Select both of the contract's assets" in str(one) for one in run.result.all_events)
    write("landing/a.csv", "id,amount\n1,1\n")
    assert "report" in launch(defs).assets


@pytest.mark.parametrize("max_ratio", [0.1, 0.9])
def test_readers_wait_for_a_contract_that_is_selected_by_its_quarantine(max_ratio, monkeypatch):
    """The readers go first, as nothing but their own check holds them back."""
    monkeypatch.setattr("lakelogic_dagster.orchestration.execution.upstream_wait._PAUSE_SECONDS", 0.01)

    @dg.asset(op_tags={"dagster/priority": 1})
    def report(bronze: pl.DataFrame):
        return len(bronze)

    write("landing/first.csv", "id,email,amount\n7,,1\n")
    contract = bronze(quarantine={"max_ratio": max_ratio})
    later = Path("landing/a.csv").rename("a.csv")
    defs = definitions(contract, {**GOLD, "dataset": "a_gold"}, options={"assets": [report]})
    launch(defs, dg.AssetSelection.assets("bronze"))
    later.rename("landing/a.csv")
    run = launch(defs, dg.AssetSelection.assets("bronze_quarantine", "a_gold", "report"))
    if max_ratio < 0.5:
        assert set(run.assets) == {"bronze_quarantine"}
    else:
        assert (published("total", "a_gold"), run.result.output_for_node("report")) == ([13.0], 3)


def test_a_reader_does_not_wait_for_a_step_that_a_failure_keeps_from_starting(monkeypatch):
    monkeypatch.setattr("lakelogic_dagster.orchestration.execution.upstream_wait._PAUSE_SECONDS", 0.01)
    last = contract_of(dataset="last", source={"path": "table:gold"})
    defs = definitions(bronze(quarantine={"max_ratio": 0.1}), GOLD, last)
    run = launch(defs, dg.AssetSelection.assets("bronze", "gold_quarantine", "last"))
    failure = run.result.failure_data_for_node("last").user_failure_data
    assert failure.description == "Not run, as a step of this run failed before gold was published."


def test_full_refresh_is_run_config():
    defs = definitions(bronze())
    launch(defs)
    Path("landing/a.csv").unlink()
    write("landing/b.csv", "id,email,amount\n9,,1\n")
    launch(defs, ops={"bronze": {"full_refresh": True}})
    assert (published("id", "bronze"), quarantined("id", "bronze")) == ([9], [])


@pytest.mark.parametrize("selected", ["bronze", "bronze_quarantine"])
def test_selecting_either_asset_reports_both(selected):
    run = launch(definitions(bronze(), GOLD), dg.AssetSelection.assets(selected))
    assert run.result.success
    assert set(run.assets) == {"bronze", "bronze_quarantine"}


def test_checks_alone_validate_consumed_input_too_and_write_nothing():
    defs, only_checks = definitions(bronze()), dg.AssetSelection.checks_for_assets("bronze")
    assert not launch(defs, only_checks).assets
    assert not Path("lake").exists()
    launch(defs)
    assert launch(defs, only_checks).checks["bronze", "not_negative"].metadata["failed_rows"].value == 1


def test_a_missing_source_fails_the_step_with_its_name():
    run = launch(definitions(contract_of(source={"path": "gone.csv"})))
    (failure,) = run.result.get_step_failure_events()
    assert "gone.csv: no such file" in failure.step_failure_data.user_failure_data.description


def test_a_contracts_own_engine_wins_and_uses_the_duckdb_resource(monkeypatch):
    opened, connect = [], duckdb.connect
    monkeypatch.setattr(
        duckdb, "connect", lambda database, **keys: opened.append(database) or connect(database, **keys)
    )
    assets = build_contract_assets(write("contracts/bronze.yaml", bronze(engine="duckdb")))
    resource = DuckDBResource(
        database="own.duckdb", connection_config={"autoinstall_known_extensions": False}
    )
    lake = LakeResource(root="lake", engine="polars", duckdb=resource)
    assert dg.materialize([assets], resources={"lake": lake}, run_config=QUIET).success
    assert (opened, published("id", "bronze")) == (["own.duckdb"], [1, 4])


def test_checks_alone_see_a_gate_that_the_table_closes():
    defs = definitions(bronze(schema_policy={"evolution": "strict"}))
    launch(defs)
    write("landing/b.csv", "id,email,amount,note\n9,,1,x\n")
    assert not launch(defs, dg.AssetSelection.checks_for_assets("bronze")).checks["bronze", "gate"].passed


def test_a_merge_reports_what_became_of_the_good_rows():
    defs = definitions(bronze(primary_key=["id"]))
    launch(defs)
    write("landing/b.csv", "id,email,amount\n1,,6\n9,,1\n")
    metadata = launch(defs).assets["bronze"]
    assert [metadata[key] for key in ("inserted_rows", "updated_rows", "dagster/row_count")] == [1, 1, 3]


def test_a_resource_that_is_not_duckdbs_is_refused():
    lake = LakeResource(duckdb="shop.duckdb")
    assets = build_contract_assets(contract_of(source={"path": str(write("in.csv", "id\n1\n"))}))
    with pytest.raises(dg.Failure, match="Give it a DuckDBResource"):
        dg.materialize([assets], resources={"lake": lake})
