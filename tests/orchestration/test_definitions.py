from pathlib import Path

import dagster as dg
import pytest
from support import contract_of, write
from support.orchestration import definitions

from lakelogic_dagster import ContractError, build_contract_definitions
from lakelogic_dagster.orchestration.graph.asset_graph import contract_assets_in


def reading(name, path, **keys):
    return contract_of(dataset=name, source={"path": path}, **keys)


def test_assets_are_described_from_the_contracts_alone():
    info = {"target_layer": "Silver", "owner": "data@example.com", "description": "Orders, <b>clean</b>"}
    fields = {"id": "integer!", "email": {"type": "string", "pii": True}}
    defs = definitions(
        reading("bronze", "nowhere/*.csv", quarantine={"enabled": False}),
        reading("silver", "table:shop.bronze", fields=fields, info=info, tier="gold"),
        engine="duckdb",
    )
    dg.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    assert set(specs) == {"sources/bronze_source", "bronze", "silver", "silver_quarantine"}
    silver = specs["silver"]
    assert [dep.asset_key for dep in silver.deps] == [dg.AssetKey("bronze")]
    assert (silver.group_name, silver.owners, silver.kinds) == (
        "silver",
        ["data@example.com"],
        {"duckdb", "deltalake"},
    )
    assert (silver.description.splitlines()[0], silver.metadata["tier"]) == (
        r"Orders, \<b\>clean\</b\>",
        "gold",
    )
    columns = silver.metadata["dagster/column_schema"].columns
    assert [(one.constraints.nullable, one.tags) for one in columns] == [(False, {}), (True, {"pii": "true"})]
    assert not Path("lake").exists()


def test_check_names_are_slugs_that_never_collide():
    names = ["Valid E-mail", "valid e mail", "gate", "quarantine", "é"]
    defs = definitions(
        reading("orders-v1.0", "in", rules=dict.fromkeys(names, "id > 0")), reading("orders_v1_0", "in")
    )
    dg.Definitions.validate_loadable(defs)
    assert {key.name for one in contract_assets_in(defs.assets) for key in one.definition.check_keys} == {
        *("valid_e_mail", "valid_e_mail_2", "gate_2", "quarantine_2", "_"),
        *("schema", "reconciliation", "up_to_date", "gate"),
    }


def test_each_schedule_is_one_job_of_its_contracts():
    defs = definitions(
        reading("a", "in", schedule="*/15 * * * *"),
        reading("b", "table:a", schedule="*/15 * * * *"),
        reading("c", "table:b", schedule="@daily"),
        reading("d", "table:b"),
    )
    scheduled = {
        schedule.cron_schedule: {
            key.to_user_string()
            for key in defs.resolve_job_def(schedule.job_name).asset_layer.executable_asset_keys
        }
        for schedule in defs.schedules
    }
    assert scheduled == {
        "*/15 * * * *": {"a", "a_quarantine", "b", "b_quarantine"},
        "0 0 * * *": {"c", "c_quarantine"},
    }


@pytest.mark.parametrize(
    ("contracts", "mentions"),
    [
        ([reading("a", "in"), reading("a", "in")], "also used by"),
        ([reading("a", "in"), reading("a_quarantine", "in")], "also used by"),
        ([reading("orders", "in"), reading("b", "table:ordres")], "Did you mean 'orders'"),
        ([reading("a", "table:b"), reading("b", "table:a")], "cycle"),
        ([reading(name, "in", quarantine={"target": "q"}) for name in "ab"], "both write"),
        ([contract_of()], "source.path"),
        ([reading("a", "in", schedule="61 * * * *")], "not a valid cron"),
        ([], "does not exist"),
    ],
)
def test_a_project_that_cannot_run_is_refused(contracts, mentions):
    for number, contract in enumerate(contracts):
        write(f"contracts/{number}.yaml", contract)
    with pytest.raises(ContractError, match=mentions) as caught:
        build_contract_definitions("contracts")
    assert len(caught.value.faults) == 1


def test_the_faults_of_all_files_are_reported_together():
    for name in "ab":
        write(f"contracts/{name}.yaml", "version: 1\nsorce: {}\n")
    with pytest.raises(ContractError) as caught:
        build_contract_definitions("contracts")
    assert [fault.file for fault in caught.value.faults] == ["contracts/a.yaml", "contracts/b.yaml"]
