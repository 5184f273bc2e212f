"""What `orchestration.dagster_internals` takes for granted of Dagster, shown without a contract."""

import dagster as dg
import pytest

from lakelogic_dagster.orchestration import dagster_internals as internals

pytestmark = pytest.mark.filterwarnings("ignore::dagster.BetaWarning")


@dg.asset(code_version="7")
def parent():
    return dg.Output(1, data_version=dg.DataVersion("first"))


@dg.asset(deps=[parent], code_version="8")
def named():
    pass


@dg.asset
def loading(parent):
    raise dg.Failure("no", metadata={"why": "a gate"})


def test_a_failed_step_gives_its_metadata():
    with dg.instance_for_test() as instance:
        run = dg.materialize([parent, loading], instance=instance, raise_on_error=False).dagster_run
        assert internals.failed_steps(instance, run) == {"loading": {"why": "a gate"}}


def test_an_asset_names_the_last_run_that_planned_it():
    with dg.instance_for_test() as instance:
        first = dg.materialize([parent, loading], instance=instance, raise_on_error=False).dagster_run
        dg.materialize([parent], instance=instance)
        assert internals.last_planned_by(instance, first, [parent.key, loading.key]) == {loading.key}


def test_deps_are_told_from_arguments():
    spec = dg.AssetsDefinition(specs=[dg.AssetSpec("outside", deps=[parent])])
    assert list(map(internals.has_unloaded_deps, [named, loading, spec])) == [True, False, False]


def test_versions_are_kept_in_these_tags():
    with dg.instance_for_test() as instance:
        dg.materialize([parent, named], instance=instance)
        tags = instance.get_latest_materialization_event(parent.key).asset_materialization.tags
        assert (tags[internals.CODE_VERSION_TAG], tags[internals.DATA_VERSION_TAG]) == ("7", "first")
        kept = internals.version_tags(instance, named.get_asset_spec(), None)
        assert (kept["dagster/input_data_version/parent"], kept[internals.CODE_VERSION_TAG]) == ("first", "8")


def test_a_context_can_stand_for_one_asset_of_two():
    metadata, seen = {}, []

    @dg.multi_asset(specs=[dg.AssetSpec("good"), dg.AssetSpec("bad")], config_schema={"flag": bool})
    def both(context):
        own = internals.GoodAssetContext(context, dg.AssetKey("good"), metadata)
        own.add_output_metadata({"rows": 1})
        seen.extend([own.asset_key, own.run.run_id, own.op_execution_context.op_config])

    result = dg.materialize([both], run_config={"ops": {"both": {"config": {"flag": True}}}})
    assert (seen, metadata) == ([dg.AssetKey("good"), result.run_id, {"flag": True}], {"rows": 1})


def test_an_op_can_report_a_check_of_an_asset():
    @dg.op
    def mend(context):
        result = dg.AssetCheckResult(passed=True, asset_key=parent.key, check_name="whole")
        internals.report_check(context, result, None)

    with dg.instance_for_test() as instance:
        dg.GraphDefinition("mending", node_defs=[mend]).execute_in_process(instance=instance)
        stored = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(parent.key, "whole"))
        assert stored.status.value == "SUCCEEDED"
