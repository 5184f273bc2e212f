import functools
import importlib.util
import sys
import types
from pathlib import Path
from unittest import mock

import dagster as dg
import duckdb
import pandas as pd
import polars as pl
import pytest
from support import contract_of, published, quarantined, write
from support.orchestration import QUIET, definitions, failure_of, launch

from lakelogic_dagster import (
    ContractError,
    LakeLogicError,
    LakeResource,
    build_contract_definitions,
    contract_asset,
)

ORDERS = contract_of({"id": "integer!"}, {"positive": "id > 0"}, dataset="orders")


class Api(dg.ConfigurableResource):
    first: int


class Batch(dg.Config):
    last: int = 3


def alone(*assets, **resources):
    return dg.Definitions(assets=assets, resources={"lake": LakeResource(root="lake"), **resources})


@pytest.mark.parametrize(
    "frame",
    [
        lambda: pl.LazyFrame({"id": [1, -2]}),
        lambda: pd.DataFrame({"id": [1, -2]}),
        lambda: duckdb.sql("SELECT unnest([1, -2]) AS id"),
        lambda: (yield from [dg.AssetObservation("api"), dg.Output(pl.DataFrame({"id": [1, -2]}))]),
    ],
)
def test_a_frame_of_any_library_is_validated_and_published(frame):
    run = launch(alone(contract_asset(ORDERS)(frame)))
    assert (published("id", "orders"), quarantined("id", "orders")) == ([1], [-2])
    assert run.checks["orders", "positive"].description == "1 of 2 rows quarantined."


def test_the_function_gets_its_context_config_resources_and_upstream_assets():
    @dg.asset
    def extra() -> list[int]:
        return [7]

    @dg.asset(key=["raw", "more"])
    def more() -> list[int]:
        return [8]

    @dg.asset
    def before() -> None:
        write("ready", "")

    @contract_asset(
        ORDERS,
        ins={"other": dg.AssetIn(["raw", "more"], metadata={"columns": ["id"]})},
        deps=[before],
        required_resource_keys={"bonus"},
    )
    async def orders(
        context: dg.AssetExecutionContext, config: Batch, api: Api, extra: list[int], other: list[int]
    ):
        """Orders from the shop's API."""
        ids = [*range(api.first, config.last), *extra, *other, context.resources.bonus]
        context.add_output_metadata({"key": context.asset_key.to_user_string()})
        context.add_asset_metadata({"calls": 2})
        return dg.MaterializeResult(value=pl.DataFrame({"id": ids}), metadata={"pages": 1})

    defs = alone(extra, more, before, orders, api=Api(first=1), bonus=9)
    run = launch(defs, ops={"orders": {"last": 4}})
    assert published("id", "orders") == [1, 2, 3, 7, 8, 9]
    assert [run.assets["orders"][key] for key in ("pages", "key", "calls")] == [1, "orders", 2]
    spec = orders.get_asset_spec(dg.AssetKey("orders"))
    assert {dep.asset_key.to_user_string() for dep in spec.deps} == {"extra", "raw/more", "before"}
    assert spec.description.startswith("Orders from the shop's API.")

    launch(defs, ops={"orders": {"last": 2, "full_refresh": True}})
    assert published("id", "orders") == [1, 7, 8, 9]


def test_the_path_is_relative_to_the_functions_file():
    write("code/contracts/orders.yaml", ORDERS)
    source = "from lakelogic_dagster import contract_asset\n"
    source += "@contract_asset('contracts/orders.yaml')\ndef orders():\n    return [{'id': 1}]\n"
    found = importlib.util.spec_from_file_location(
        "orders_module", write("code/assets.py", source).absolute()
    )
    module = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    links = (
        module.orders.get_asset_spec(dg.AssetKey("orders"))
        .metadata["dagster/code_references"]
        .code_references
    )
    assert [(one.file_path.rpartition("code/")[2], one.line_number) for one in links] == [
        ("contracts/orders.yaml", 1),
        ("assets.py", 2),
    ]


@pytest.fixture
def fails_once_after_publishing(monkeypatch):
    execution = sys.modules["lakelogic_dagster.orchestration.execution.step"]
    real, failures = execution.written_assets, [RuntimeError("lost the connection")]

    def written_assets(*args):
        if failures:
            raise failures.pop()
        return real(*args)

    monkeypatch.setattr(execution, "written_assets", written_assets)


@pytest.mark.usefixtures("fails_once_after_publishing")
def test_a_retry_appends_nothing_twice_and_a_new_run_appends():
    defs = alone(contract_asset(ORDERS, retry_policy=dg.RetryPolicy(1))(lambda: [{"id": 1}, {"id": -2}]))
    run = launch(defs)
    assert run.result.success
    assert any(event.is_step_up_for_retry for event in run.result.all_events)
    assert (published("id", "orders"), quarantined("id", "orders")) == ([1], [-2])
    launch(defs)
    assert published("id", "orders") == [1, 1]


def retried_job():
    defs = alone(contract_asset(ORDERS)(lambda: [{"id": 1}]))
    job = dg.define_asset_job("orders_job", executor_def=dg.in_process_executor)
    return dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("orders_job")


@pytest.mark.usefixtures("fails_once_after_publishing")
def test_a_run_that_resumes_a_failed_one_appends_nothing_twice():
    job = dg.build_reconstructable_job(__name__, "retried_job")
    with dg.instance_for_test() as instance:
        first = dg.execute_job(job, instance, QUIET)
        again = dg.ReexecutionOptions.from_failure(first.run_id, instance)
        assert (first.success, dg.execute_job(job, instance, reexecution_options=again).success) == (
            False,
            True,
        )
    assert published("id", "orders") == [1]


@pytest.mark.parametrize(
    ("keys", "partitions", "first", "second"),
    [
        ({"source": {"partition": {"start_date": "2025-03-01"}}}, None, "2025-03-01", "2025-03-02"),
        ({}, dg.StaticPartitionsDefinition(["eu", "us west/2"]), "eu", "us west/2"),
    ],
)
def test_running_a_partition_again_replaces_its_rows(keys, partitions, first, second):
    rows = {first: [1, -1], second: [2, -2]}

    @contract_asset({**ORDERS, **keys}, partitions_def=partitions)
    def orders(context):
        return pl.DataFrame({"id": rows[context.partition_key]})

    @dg.asset(partitions_def=orders.partitions_def)
    def report(orders: pl.LazyFrame, orders_quarantine: pl.DataFrame):
        return [*orders.collect()["id"], *orders_quarantine["id"]]

    defs = alone(orders, report)
    for key in (first, second):
        assert launch(defs, partition=key).result.output_for_node("report") == rows[key]
    rows[first] = [3, -3]
    launch(defs, partition=first)
    assert (published("id", "orders"), quarantined("id", "orders")) == ([2, 3], [-3, -2])


def test_a_partition_can_read_the_one_before_it():
    before = dg.AssetIn(
        "orders", partition_mapping=dg.TimeWindowPartitionMapping(start_offset=-1, end_offset=-1)
    )

    @contract_asset(ORDERS, partitions_def=dg.DailyPartitionsDefinition("2025-03-01"), ins={"last": before})
    def orders(last):
        return [{"id": 1}] if last is None else last.select(pl.col("id") * 2)

    assert all(launch(alone(orders), partition=day).result.success for day in ("2025-03-01", "2025-03-02"))
    assert published("id", "orders") == [1, 2]


def test_a_personal_column_of_an_upstream_contract_stays_out_of_the_sample():
    people = contract_of({"id": "integer", "email": {"type": "string", "pii": True}}, dataset="people")
    upstream = contract_asset(people)(lambda: [{"id": -7, "email": "kim@example.com"}])
    sample = launch(alone(upstream, contract_asset(ORDERS)(lambda people: people))).assets[
        "orders_quarantine"
    ]["sample"]
    assert "-7" in sample
    assert "kim" not in sample


def test_a_personal_column_that_the_function_renames_stays_out_of_the_sample():
    people = contract_of({"id": "integer", "email": {"type": "string", "pii": True}}, dataset="people")
    upstream = contract_asset(people)(lambda: [{"id": -7, "email": "kim@example.com"}])

    @contract_asset(contract_of({"id": "integer", "contact": "string", "age": "integer"}, dataset="orders"))
    def orders(people):
        return people.select("id", contact="email", age="email", loud=pl.col("email") + "!")

    sample = launch(alone(upstream, orders)).assets["orders_quarantine"]["sample"]
    assert "-7" in sample
    assert "kim" not in sample
    assert "undeclared: contact, age, loud." in sample


def test_a_change_that_the_contract_cannot_follow_is_refused_before_a_write():
    orders = contract_asset(ORDERS)(lambda: [{"id": 1}])
    grouped = orders.map_asset_specs(lambda spec: spec.replace_attributes(group_name="mine"))
    with pytest.raises(ContractError, match="changed after they were made"):
        definitions(contract_of(source={"path": "in"}), options={"assets": [grouped]})
    module = types.ModuleType("assets")
    module.orders = orders
    run = launch(alone(*dg.load_assets_from_modules([module], key_prefix="shop")))
    assert "changed after they were made" in failure_of(run)
    assert not Path("lake").exists()


def test_a_decorated_contract_joins_its_folders_project():
    file = write("contracts/orders.yaml", {**ORDERS, "schedule": "daily"}).absolute()
    write("contracts/big.yaml", contract_of(dataset="big", source={"path": "table:orders"}, schedule="daily"))
    orders = contract_asset(file, pool="api")(lambda: [{"id": 1}])
    defs = build_contract_definitions("contracts", assets=[orders], key_prefix="shop", pool="lake")
    job = defs.resolve_job_def(defs.schedules[0].job_name)
    assert job.execute_in_process(QUIET).success
    assert published("id", "big") == [1]
    assert {one.op.name: one.op.pool for one in defs.assets} == {"shop__orders": "api", "shop__big": "lake"}
    with pytest.raises(ContractError, match="another function"):
        build_contract_definitions("contracts", assets=[orders, contract_asset(file)(lambda: [])])


def test_a_contract_that_is_decorated_elsewhere_cannot_take_a_projects_name():
    with pytest.raises(ContractError, match="also used by contracts/orders"):
        definitions(
            {**ORDERS, "source": {"path": "in"}}, options={"assets": [contract_asset(ORDERS)(lambda: [])]}
        )


@pytest.mark.parametrize("given", [functools.partial(list, []), list, mock.Mock(spec=[])])
def test_only_a_function_can_be_decorated(given):
    with pytest.raises(LakeLogicError, match="takes a function"):
        contract_asset(ORDERS)(given)


@pytest.mark.parametrize(
    ("option", "value"), [("sample_rows", "3"), ("sample_rows", 2.5), ("sample_rows", None), ("lake_key", 3)]
)
def test_an_option_of_the_wrong_type_is_refused_by_name(option, value):
    with pytest.raises(LakeLogicError, match=f"{option} is {value!r}. Give"):
        contract_asset(ORDERS, **{option: value})


def test_what_cannot_work_is_refused():
    with pytest.raises(ContractError, match="decorated function gives"):
        contract_asset({**ORDERS, "source": {"path": "in.csv"}})(lambda: [])
    with pytest.raises(LakeLogicError, match="name the contract"):
        contract_asset(lambda: [])
    with pytest.raises(LakeLogicError, match="Did you mean 'key_prefix'"):
        contract_asset(ORDERS, keyprefix="shop")
    assert "function:orders gave None" in failure_of(launch(alone(contract_asset(ORDERS)(lambda: None))))
