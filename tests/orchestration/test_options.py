import dagster as dg
import duckdb
import polars as pl
import pytest
from dagster_duckdb import DuckDBResource
from support import contract_of, published, write
from support.orchestration import definitions, launch

from lakelogic_dagster import (
    ContractError,
    ContractTranslator,
    LakeLogicError,
    LakeResource,
    build_contract_checks,
    build_contract_definitions,
)

RULES = {"positive": "id > 0", "small": "id < 100"}


def pipeline(**keys):
    write("landing/a.csv", "id\n1\n-2\n")
    return (
        contract_of({"id": "integer"}, RULES, dataset="bronze", source={"path": "../landing"}, **keys),
        contract_of(dataset="silver", source={"path": "table:bronze"}, upstream=["stg_ids"], **keys),
    )


def graph(defs):
    return {
        spec.key.to_user_string(): {dep.asset_key.to_user_string() for dep in spec.deps}
        for spec in defs.resolve_all_asset_specs()
    }


class Renaming(ContractTranslator):
    def get_asset_spec(self, data):
        spec = super().get_asset_spec(data)
        return spec.replace_attributes(key=spec.key.with_prefix(data.role), metadata={"mine": 1})


def test_everything_follows_a_translated_key():
    @dg.asset(ins={"rows": dg.AssetIn(["table", "silver"])})
    def report(rows: pl.DataFrame):
        return len(rows)

    defs = definitions(*pipeline(schedule="daily"), options={"translator": Renaming(), "assets": [report]})
    assert graph(defs)["table/silver"] == {"table/bronze", "upstream/stg_ids"}
    assert graph(defs)["quarantine/bronze_quarantine"] == {"source/sources/bronze_source"}
    run = launch(defs)
    assert (run.result.output_for_node("report"), published("id", "silver")) == (1, [1])
    assert not run.checks["table/bronze", "positive"].passed
    (origin,) = run.assets["table/silver"]["dagster/column_lineage"].deps_by_column["id"]
    assert origin.asset_key == dg.AssetKey(["table", "bronze"])


def test_a_translator_that_returns_no_spec_is_refused():
    class Forgetful(ContractTranslator):
        def get_asset_spec(self, data):
            data.spec.replace_attributes(group_name="lost")

    with pytest.raises(LakeLogicError, match=r"Forgetful\.get_asset_spec returned NoneType"):
        definitions(*pipeline(), options={"translator": Forgetful()})


def test_options_reach_every_asset_and_op():
    options = {
        "tags": {"domain": "shop"},
        "op_tags": {"size": "l"},
        "pool": "lake",
        "retry_policy": dg.RetryPolicy(2),
    }
    defs = definitions(*pipeline(), options=options)
    assert all(
        spec.tags["domain"] == "shop"
        for spec in defs.resolve_all_asset_specs()
        if spec.group_name != "default" or spec.deps
    )
    ops = [one.op for one in defs.assets if isinstance(one, dg.AssetsDefinition)]
    assert [(op.pool, op.retry_policy.max_retries, op.tags["size"]) for op in ops] == [("lake", 2, "l")] * 2


def test_two_projects_with_the_same_names_share_a_code_location(tmp_path):
    for contract in pipeline(schedule="daily", downstream=[{"type": "dashboard", "name": "Sales"}]):
        write(f"contracts/{contract['dataset']}.yaml", contract)
    both = dg.Definitions.merge(
        *(
            build_contract_definitions(
                "contracts", lake=LakeResource(root=f"lake/{name}"), key_prefix=name, overview=True
            )
            for name in ("eu", "us-east")
        )
    )
    dg.Definitions.validate_loadable(both)
    assert graph(both)["us-east/silver"] == {"us-east/bronze", "stg_ids"}
    assert len({schedule.job_name for schedule in both.schedules}) == 2
    assert launch(both).result.success
    assert published("id", "eu/silver") == published("id", "us-east/silver") == [1]


def test_folded_checks_are_one_that_names_the_rules_that_failed():
    run = launch(definitions(pipeline()[0], options={"fold_checks": True}))
    assert {name for _, name in run.checks} == {"rules", "schema", "reconciliation", "up_to_date", "gate"}
    folded = run.checks["bronze", "rules"]
    assert (folded.passed, folded.description) == (False, "1 of 2 rules failed: positive.")
    assert [one.data for one in folded.metadata["failures"].records] == [
        {"rule": "positive", "result": "1 of 2 rows quarantined.", "sql": "id > 0"}
    ]


def checked(contract, **lake):
    @dg.asset
    def orders():
        with duckdb.connect("shop.duckdb") as database:
            database.sql("CREATE TABLE orders AS SELECT unnest([1, -2, -3]) AS id")
        return pl.DataFrame({"id": [-1]})

    @dg.asset(deps=[orders])
    def report():
        pass

    checks = build_contract_checks(contract, asset=orders)
    return launch(
        dg.Definitions([orders, report], asset_checks=[checks], resources={"lake": LakeResource(**lake)})
    )


def test_checks_alone_judge_a_database_table_and_write_nothing(tmp_path):
    contract = contract_of(rules=RULES, source={"type": "database", "table_name": "orders"})
    run = checked(contract, duckdb=DuckDBResource(database="shop.duckdb"))
    assert run.checks["orders", "positive"].description == "2 of 3 rows failed."
    assert {name for _, name in run.checks} == {*RULES, "schema", "gate"}
    assert (set(run.assets), (tmp_path / "lake").exists()) == ({"orders", "report"}, False)


@pytest.mark.parametrize(
    ("policy", "materialized"), [({}, {"orders", "report"}), ({"max_ratio": 0.5}, {"orders"})]
)
def test_checks_alone_load_the_asset_and_a_gate_stops_downstream(policy, materialized):
    run = checked(contract_of(rules=RULES, quarantine=policy))
    assert (run.checks["orders", "positive"].description, set(run.assets)) == (
        "1 of 1 row failed.",
        materialized,
    )


@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
def test_checks_alone_judge_the_partition_that_was_made():
    @dg.asset(partitions_def=dg.StaticPartitionsDefinition(["eu", "us"]))
    def orders():
        return pl.DataFrame({"id": [1, -2]})

    checks = build_contract_checks(contract_of(rules=RULES), orders)
    run = launch(
        dg.Definitions([orders], asset_checks=[checks], resources={"lake": LakeResource()}), partition="us"
    )
    assert run.checks["orders", "positive"].description == "1 of 2 rows failed."


def test_checks_alone_refuse_what_only_a_write_would_honour():
    with pytest.raises(ContractError) as caught:
        build_contract_checks(contract_of(schedule="daily", materialization={"strategy": "overwrite"}))
    assert {fault.key for fault in caught.value.faults} == {"schedule", "materialization"}
