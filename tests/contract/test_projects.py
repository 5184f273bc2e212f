from pathlib import Path

import dagster as dg
import pytest
from support import column, contract_of, published, write
from support.orchestration import QUIET, launch

from lakelogic_dagster import (
    ContractError,
    DataProcessor,
    LakeLogicError,
    LakeResource,
    build_contract_assets,
    build_contract_definitions,
    load_contract,
)

DOMAIN = """
domain: sales
silver_layer: clean
cost: {currency: EUR}
observatory: {api_key: "${UNSET_KEY}"}
ownership: {email: "${UNSET_CONTACT}"}
quarantine: {max_ratio: 0.9, include_error_reason: false}
quality: {row_rules: [{name: positive, sql: id > 0}]}
"""
SYSTEM = """
system: shop
storage: {landing_root: "{root}/{system}"}
x-shared: &shared {limit: 5}
environments:
  local: {root: ./data, <<: *shared}
  prod: {root: "${DATA_ROOT}", <<: *shared}
quarantine: {max_ratio: 0.8, silver: {max_ratio: 0.7}}
server:
  bronze: {cast_to_string: true}
  silver: {schema_policy: {unknown_fields: drop}}
contracts:
  - {entity: orders, layer: bronze, path: "{bronze_layer}/orders.yaml"}
  - {entity: report, layer: "{silver_layer}", path: report.yaml, depends_on: [orders, old]}
  - {entity: old, path: old.yaml, enabled: false}
external_sources: [{name: Rates, catalog_path: finance.rates}]
"""
ORDERS = r"""
version: 1
info: {table_name: "{bronze_layer}_{system}_orders", description: "Of {system}, like {this}"}
source: {path: "{landing_root}/*.jsonl"}
quality:
  row_rules:
    - {name: small, sql: "id <= {limit} AND regexp_matches(code, '^\\p{L}{2}$')"}
    - regex_match: {field: code, pattern: '^[a-z]{2}$|{system}'}
"""


@pytest.fixture(autouse=True)
def _project(_own_folder, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_ENV", "local")
    write("p/_domain.yaml", DOMAIN)
    write("p/shop/_system.yaml", SYSTEM)
    write("p/shop/bronze/orders.yaml", ORDERS)
    write("p/shop/report.yaml", "version: 1\nsource: {path: 'table:{catalog}.rates'}\n")
    write("p/shop/old.yaml", "version: 1\nnonsense: true\n")
    write("p/shop/data/shop/a.jsonl", "".join(f'{{"id": {n}, "code": "ab"}}\n' for n in (0, 1, 6)))


def faults(**lake):
    with pytest.raises(ContractError) as caught:
        build_contract_definitions("p", lake=LakeResource(**lake))
    return caught.value.faults


def test_a_contract_run_alone_gets_its_projects_defaults_and_values(engine):
    processor = DataProcessor("p/shop/bronze/orders.yaml", engine)
    assert column(processor.run_source().good, "id") == ["1"]
    contract = processor.contract
    assert (contract.name, contract.info.domain, contract.info.description) == (
        "bronze_shop_orders",
        "sales",
        "Of shop, like {this}",
    )
    assert contract.quality.row_rules[1].regex_match.pattern == "^[a-z]{2}$|{system}"


def test_the_nearest_and_most_specific_default_wins():
    orders, report = load_contract("p/shop/bronze/orders.yaml"), load_contract("p/shop/report.yaml")
    assert [float(one.quarantine.max_ratio) for one in (orders, report)] == [0.8, 0.7]
    assert [one.schema_policy.unknown_fields for one in (orders, report)] == ["allow", "drop"]
    assert not report.quarantine.include_error_reason
    own = load_contract(
        write("p/shop/own.yaml", contract_of(rules={"positive": "id >= 0"}, quarantine={"max_ratio": 0.5}))
    )
    assert (float(own.quarantine.max_ratio), [rule.sql for rule in own.quality.row_rules]) == (
        0.5,
        ["id >= 0"],
    )


def test_the_graph_has_declared_and_external_dependencies_and_no_disabled_contract():
    defs = build_contract_definitions("p")
    specs = {spec.key.path[0]: spec for spec in defs.resolve_all_asset_specs()}
    assert "old" not in specs
    assert {dep.asset_key.path[0] for dep in specs["report"].deps} == {"rates", "bronze_shop_orders"}
    assert (specs["report"].group_name, specs["bronze_shop_orders"].group_name) == ("clean", "bronze")
    assert defs.metadata["lakelogic/settings_not_used"].value == [
        "p/_domain.yaml: cost",
        "p/_domain.yaml: observatory",
    ]


def test_the_resource_chooses_the_environment_and_a_variable_is_read_by_the_run(monkeypatch):
    write("elsewhere/shop/a.jsonl", '{"id": 7, "code": "ab"}\n')
    defs = build_contract_definitions("p", lake=LakeResource(environment="prod", placeholders={"limit": "9"}))
    orders = dg.AssetSelection.assets("bronze_shop_orders")
    (failure,) = launch(defs, orders).result.get_step_failure_events()
    assert "DATA_ROOT" in failure.step_failure_data.user_failure_data.description
    monkeypatch.setenv("DATA_ROOT", str(Path("elsewhere").absolute()))
    launch(defs, orders)
    assert published("id", "bronze_shop_orders") == ["7"]


def test_a_resource_whose_settings_came_too_late_is_refused():
    assets = build_contract_assets("p/shop/bronze/orders.yaml")
    with pytest.raises(dg.Failure, match="loaded with"):
        dg.materialize([assets], resources={"lake": LakeResource(environment="prod")}, run_config=QUIET)


def test_a_missing_placeholder_or_environment_is_named(monkeypatch):
    assert "Did you mean 'prod'" in str(faults(environment="prd"))
    monkeypatch.delenv("LAKELOGIC_ENV")
    assert "{limit} has no value" in str(faults(placeholders={"root": "."}))


def test_without_an_environment_a_project_loads_and_only_reading_its_source_is_refused(monkeypatch):
    monkeypatch.delenv("LAKELOGIC_ENV")
    defs = build_contract_definitions("p", lake=LakeResource(placeholders={"limit": "1"}))
    assert defs.resolve_assets_def("bronze_shop_orders")
    processor = DataProcessor(load_contract("p/shop/bronze/orders.yaml", placeholders={"limit": "5"}))
    assert column(processor.run_source("p/shop/data/shop/a.jsonl").good, "id") == ["1"]
    with pytest.raises(LakeLogicError, match=r"\{root\} has no value. To give it one, choose an environment"):
        processor.run_source()


@pytest.mark.parametrize(
    ("old", "new", "line", "mentions"),
    [
        ("max_ratio: 0.8", "max_ratoi: 0.8", 8, "Did you mean 'max_ratio'"),
        ("server:", "sever:", 9, "Did you mean 'server'"),
        ("system: shop", "system: shop\nenabeld: false", 3, "Did you mean 'enabled'"),
        ("depends_on: [orders,", "depends_on: [odrers,", 12, "no contract 'odrers'"),
        ("contracts:", "contracts:\n  - {path: gone.yaml}", 13, "gone.yaml"),
        ("enabled: false}", "enabled: false, retries: 3}", 15, "unknown key 'retries'"),
    ],
)
def test_a_fault_in_a_projects_file_is_reported_there_once(old, new, line, mentions):
    write("p/shop/_system.yaml", SYSTEM.replace(old, new))
    (fault,) = faults()
    assert (fault.file, fault.line) == ("p/shop/_system.yaml", line)
    assert mentions in fault.message


def test_a_table_that_is_not_expected_is_refused():
    write("p/shop/_system.yaml", SYSTEM.replace("finance.rates", "finance.other"))
    assert "no contract here makes the table 'rates'" in str(faults())
