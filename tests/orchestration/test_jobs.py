"""The jobs that undo, apply and erase, and what the assets' pages show afterwards."""

import re
from urllib.parse import unquote_plus

import dagster as dg
import pytest
import yaml
from support import contract_of, published, write
from support.deliveries import ORDER, POSITIVE, land
from support.orchestration import QUIET, definitions, launch

from lakelogic_dagster import apply_changes

LANDING = {"type": "landing", "path": "../in"}
JOBS = {"undo": "undo_load", "apply": "apply_changes", "erase": "erase_values"}
PERSON = {"id": "integer", "email": {"type": "string", "pii": True}, "amount": "integer"}
DAYS = {**LANDING, "partition": {"start_date": "2024-03-01", "format": "%Y-%m-%d"}}


@pytest.fixture
def instance():
    return dg.DagsterInstance.ephemeral()


def orders(rules=POSITIVE, fields=ORDER, source=LANDING, **keys):
    return contract_of(fields, rules, source=source, **keys)


def start(defs, instance, op, **config):
    config = {**QUIET, "ops": {op: {"config": config}}}
    return defs.resolve_job_def(JOBS[op]).execute_in_process(config, raise_on_error=False, instance=instance)


def follow(defs, instance, markdown, text, edit=None):
    """Launches the job that a link leads to, with the config that it fills in."""
    job, config = re.search(
        rf"\[{text}\]\(\.\./guess/(\w+)/playground/setup\?config=(.*?)\)", markdown
    ).groups()
    config = yaml.safe_load((edit or str)(unquote_plus(config)))
    return defs.resolve_job_def(job).execute_in_process(
        {**QUIET, **config}, raise_on_error=False, instance=instance
    )


def shown(instance, asset="sample"):
    event = instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization
    return {name: one.value for name, one in event.metadata.items()}


def loads(instance):
    names = ("delivery", "source", "state", "good", "quarantined")
    return [tuple(map(one.data.get, names)) for one in shown(instance)["latest_loads"].records]


def checks(result):
    return {one.check_name: one for one in result.get_asset_check_evaluations()}


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_a_load_is_undone_from_the_assets_page_and_counts_checks_and_downstream_follow(instance):
    below = contract_of(dataset="below", source={"path": "table:sample"}, schedule="upstream")
    defs = definitions(orders(), below)
    for name, records in {"a": ["1,5"], "b": ["2,5", "3,-1"]}.items():
        land(name, *records)
        loaded = launch(defs, instance=instance)
    assert not loaded.checks["sample", "positive"].passed
    assert loads(instance) == [(2, "b.csv", "in force", "1", "1"), (1, "a.csv", "in force", "1", "0")]
    idle = dg.evaluate_automation_conditions(defs, instance)

    assert "Give a reason" in failure(follow(defs, instance, shown(instance)["jobs"], "Undo a load"))
    done = follow(
        defs, instance, shown(instance)["jobs"], "Undo a load", lambda one: one.replace("''", "bad")
    )
    assert [shown(instance, one)["dagster/row_count"] for one in ("sample", "sample_quarantine")] == [1, 0]
    assert loads(instance)[0][2] == "undone"
    assert checks(done)["positive"].passed and checks(done)["up_to_date"].passed
    due = dg.evaluate_automation_conditions(defs, instance, cursor=idle.cursor)
    assert due.get_num_requested(dg.AssetKey("below")) == 1
    assert launch(defs, instance=instance).checks["sample", "positive"].passed
    assert published("id", "below") == [1]


def test_a_check_keeps_failing_while_its_rows_are_there(instance):
    defs = definitions(orders())
    land("a", "1,-5")
    land("b", "2,5")
    launch(defs, instance=instance)
    assert not checks(start(defs, instance, "undo", contract="sample", source="b.csv", reason="x"))[
        "positive"
    ].passed
    assert checks(start(defs, instance, "undo", contract="sample", source="a.csv", reason="x"))[
        "positive"
    ].passed


def test_a_gate_stays_as_the_latest_run_left_it(instance):
    defs = definitions(orders(quarantine={"max_ratio": 0.5}))
    for name, record in {"a": "1,5", "b": "2,5", "c": "3,-5"}.items():
        land(name, record)
        gate = launch(defs, instance=instance).checks["sample", "gate"]
        if name != "a":
            undone = start(defs, instance, "undo", contract="sample", delivery=1 + (name == "c"), reason="x")
            assert checks(undone)["gate"].passed == gate.passed == (name == "b")


def test_a_failed_up_to_date_names_the_job_that_mends_it(instance):
    land("a", "1,5", "2,900")
    below = contract_of(dataset="below", source={"path": "table:sample"})
    launch(definitions(orders(), below), instance=instance)
    defs = definitions(orders({"small": "amount < 100"}), below)
    check = launch(defs, instance=instance).checks["sample", "up_to_date"]
    assert not check.passed and "a.csv" in check.description and "job apply_changes" in check.description
    assert follow(defs, instance, check.metadata["jobs"].value, "See what changes").success
    assert published("id") == [1, 2]
    done = follow(defs, instance, check.metadata["jobs"].value, "Apply")
    found = {
        (one.asset_key.path[0], one.check_name): one.passed for one in done.get_asset_check_evaluations()
    }
    assert (found["sample", "up_to_date"], found["sample", "small"]) == (True, False)
    counts = [shown(instance, one)["dagster/row_count"] for one in ("sample", "sample_quarantine", "below")]
    assert counts == [1, 1, 1]


def test_the_job_turns_the_check_green_after_the_command_line_has_applied(instance):
    land("a", "1,5")
    launch(definitions(orders()), instance=instance)
    defs = definitions(orders({"small": "amount < 100"}))
    apply_changes("contracts")
    assert checks(start(defs, instance, "apply"))["up_to_date"].passed


def test_each_partition_is_reported(instance):
    for day in ("2024-03-01", "2024-03-02"):
        land("a", "1,5", f"2,90{day[-1]}", folder=f"in/{day}")
        launch(definitions(orders(source=DAYS)), instance=instance, partition=day)
    done = start(definitions(orders({"small": "amount < 100"}, source=DAYS)), instance, "apply")
    days = {one.partition for one in done.get_asset_materialization_events()}
    assert (days, shown(instance)["dagster/row_count"]) == ({"2024-03-01", "2024-03-02"}, 2)
    assert all(one.passed for one in done.get_asset_check_evaluations() if one.check_name == "up_to_date")


def test_an_erasure_leaves_no_value_in_dagster(instance, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "for the tests")
    defs = definitions(orders(fields=PERSON))
    land("a", "1,kim@example.com,5", "2,lee@example.com,5", "1,kim@example.com,-1", header="id,email,amount")
    launch(defs, instance=instance)
    write("requests.txt", "kim@example.com\n")
    done = start(defs, instance, "erase", field="email", values_file="requests.txt", reason="request 17")
    assert [shown(instance, one)["dagster/row_count"] for one in ("sample", "sample_quarantine")] == [1, 0]
    recorded = str([done.dagster_run, *instance.all_logs(done.run_id)])
    assert "Erased 1 value of email" in recorded and "a.csv" in recorded and "kim@" not in recorded


def test_a_row_is_corrected_from_the_quarantines_page_which_then_says_what_became_of_each(instance):
    defs = definitions(orders(fields=PERSON))
    land("a", "1,kim@example.com,-1", "2,lee@example.com,five", header="id,email,amount")
    launch(defs, instance=instance)
    (line,) = (
        one for one in shown(instance, "sample_quarantine")["sample"].splitlines() if "positive" in one
    )
    assert "example.com" not in unquote_plus(line)
    personal = follow(defs, instance, line, r"[\w-]+", lambda one: one.replace("amount:", "email:"))
    assert "'email' is personal" in failure(personal)
    assert follow(defs, instance, line, r"[\w-]+", lambda one: one.replace("'-1'", "'5'")).success
    assert published("amount") == [5]

    def edit(config):
        return config.replace("row_ids: []", "rule: Type Mismatch").replace("''", "a test order")

    assert follow(defs, instance, shown(instance, "sample_quarantine")["jobs"], "Discard rows", edit).success
    ended = [one.data for one in shown(instance, "sample_quarantine")["released_or_discarded"].records]
    assert sorted((one["state"], one["rows"]) for one in ended) == [("discarded", 1), ("released", 1)]
    assert "a test order" in {one["why"] for one in ended}


def test_the_ops_clash_with_none_of_the_users():
    @dg.asset
    def apply():
        pass

    defs = dg.Definitions.merge(definitions(orders()), dg.Definitions([apply]))
    dg.Definitions.validate_loadable(defs)
    assert defs.resolve_job_def("apply_changes").graph.node_names() == ["apply"]
