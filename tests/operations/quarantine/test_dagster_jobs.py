import dagster as dg
import pytest
from support import contract_of, published, write
from support.orchestration import QUIET, definitions, launch
from support.quarantine import Shop

from lakelogic_dagster import DataProcessor, LakeResource, contract_asset

DAY = "2024-03-04"


def start(defs, verb, instance=None, **config):
    job = defs.resolve_job_def(f"{verb}_quarantine")
    run_config = {**QUIET, "ops": {verb: {"config": {"contract": "sample", **config}}}}
    return job.execute_in_process(run_config, raise_on_error=False, instance=instance)


def counts(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return [(one.asset_key.path[0], one.partition, one.metadata["dagster/row_count"].value) for one in events]


def test_counts_follow_a_replay_and_a_discard_and_downstream_follows_too():
    shop = Shop(source={"path": "../in"}).deliver("a", "1,1", "2,x", "3,-1")
    below = contract_of(dataset="below", source={"path": "table:sample"}, schedule="upstream")
    defs, instance = definitions(shop.contract, below), dg.DagsterInstance.ephemeral()
    launch(defs, instance=instance)
    idle = dg.evaluate_automation_conditions(defs, instance)
    write("contracts/fix.csv", f"_lakelogic_row_id,qty\n{shop.ids[2]},2\n")
    result = start(defs, "replay", instance, corrections="fix.csv")
    assert counts(result) == [("sample_quarantine", None, 1), ("sample", None, 2)]
    assert shop.quarantine.list(state="released")[0]["resolved_by"] == result.run_id
    due = dg.evaluate_automation_conditions(defs, instance, cursor=idle.cursor)
    assert [one.get_num_requested(dg.AssetKey("below")) for one in (idle, due)] == [0, 1]
    assert counts(start(defs, "replay", instance)) == [("sample_quarantine", None, 1)]
    assert counts(start(defs, "discard", rule="enough", reason="a return")) == [
        ("sample_quarantine", None, 0)
    ]
    assert published("id") == [1, 2]


@pytest.mark.parametrize(("verb", "config"), [("replay", {}), ("discard", {"reason": "No use"})])
def test_the_assets_stay_synced_and_keep_their_columns(verb, config):
    def latest():
        keys = map(dg.AssetKey, ("sample", "sample_quarantine"))
        return [instance.get_latest_materialization_event(key).asset_materialization for key in keys]

    def inputs(event):
        return {name: one for name, one in event.tags.items() if "input_" in name or "code_" in name}

    shop = Shop(source={"path": "../in"}).deliver("a", "1,1", "2,x", "3,-1")
    defs, instance = definitions(shop.contract), dg.DagsterInstance.ephemeral()
    launch(defs, instance=instance)
    before = latest()
    assert start(defs, verb, instance, rule="enough", **config).success
    after = latest()
    assert list(map(inputs, after)) == list(map(inputs, before)) and len(inputs(after[1])) > 1
    assert after[1] != before[1] and after[1].metadata["dagster/column_schema"].value.columns[0].name == "id"
    assert ("a.csv:3" in after[1].metadata["sample"].value) == (verb == "replay")


def test_a_replay_materializes_the_partition_of_its_rows():
    source = {"path": "in", "partition": {"start_date": "2024-03-01", "format": "%Y-%m-%d"}}
    write(f"in/{DAY}/a.csv", "id,qty\n1,1\n2,-1\n")
    Shop(source=source).run(partition=DAY)
    defs = definitions(Shop(source={**source, "path": "../in"}).with_least(-5).contract)
    assert counts(start(defs, "replay", dry_run=True)) == []
    assert counts(start(defs, "replay", partition=DAY)) == [("sample_quarantine", DAY, 0), ("sample", DAY, 2)]


def test_a_correction_stays_in_its_partition_of_a_decorated_asset():
    file = write("c.yaml", contract_of({"id": "integer", "qty": {"type": "integer", "min": 0}})).absolute()

    @contract_asset(file, partitions_def=dg.StaticPartitionsDefinition(["north", "south"]))
    def sample():
        return [{"id": 1, "qty": 1}, {"id": 2, "qty": -1}]

    def run_both():
        for key in ("south", "north"):
            dg.materialize([sample], partition_key=key, resources={"lake": LakeResource()}, run_config=QUIET)

    run_both()
    quarantine = DataProcessor(file).quarantine
    quarantine.replay({quarantine.list(partition="north")[0]["row_id"]: {"qty": 2}})
    run_both()
    assert (published("qty"), [row["partition"] for row in quarantine.list()]) == ([1, 1, 2], ["south"])


def test_a_mistake_in_the_config_fails_the_run_with_its_message():
    result = start(definitions(Shop().contract), "replay", contract="smaple")
    assert "Did you mean 'sample'" in result.failure_data_for_node("replay").user_failure_data.description
