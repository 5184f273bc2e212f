import dagster as dg
import pytest
from support import published, write
from support.automation import Daemon, reading
from support.orchestration import definitions

from lakelogic_dagster import LakeResource, build_contract_definitions

DAILY = {"field": "at", "start_date": "2025-03-01"}
HOURLY = {**DAILY, "grain": "hourly"}


def assets_of(defs, job):
    keys = defs.resolve_job_def(job).asset_layer.executable_asset_keys
    return {key.to_user_string() for key in keys if not key.path[-1].endswith("_quarantine")}


def test_a_schedule_is_its_cron_and_its_zone_and_runs_in_dependency_order():
    berlin = {"cron": "0 6 * * *", "timezone": "Europe/Berlin"}
    write("contracts/in/a.csv", "id\n1\n")
    defs = definitions(
        reading("z", "in", schedule=berlin),
        reading("a", "table:z", schedule=berlin),
        reading("utc", "in", schedule="0 6 * * *"),
        reading("never", "in", schedule="manual"),
    )
    assert {
        one.job_name: (one.execution_timezone, assets_of(defs, one.job_name)) for one in defs.schedules
    } == {
        "contracts_0_6_x_x_x_europe_berlin": ("Europe/Berlin", {"z", "a"}),
        "contracts_0_6_x_x_x": ("UTC", {"utc"}),
    }
    daemon, job = Daemon(defs), "contracts_0_6_x_x_x_europe_berlin"
    (request,) = daemon.schedule(f"{job}_schedule", "2025-03-04T06:00")
    assert daemon.execute(request, job).success
    assert published("id", "a") == [1]
    assert (
        defs.resolve_schedule_def(f"{job}_schedule").evaluate_tick(dg.build_schedule_context()).run_requests
    )


def test_runs_do_not_pile_up_behind_one_that_is_unfinished(tmp_path):
    defs = definitions(
        reading("a", "in", schedule="daily"), reading("b", "in", partition=DAILY, schedule="hourly")
    )
    daemon = Daemon(defs, dg.DagsterInstance.local_temp(str(tmp_path)))
    for schedule in defs.schedules:
        job = defs.resolve_job_def(schedule.job_name)
        (request,) = daemon.schedule(schedule.name, "2025-03-04T00:00")
        tags = {"dagster/partition": request.partition_key} if request.partition_key else {}
        daemon.instance.add_run(dg.DagsterRun(job.name, tags=tags))
        assert daemon.schedule(schedule.name, "2025-03-04T01:00") == []
    (next_day,) = daemon.schedule(schedule.name, "2025-03-05T00:00")
    assert next_day.partition_key == "2025-03-04"


def test_two_projects_keep_their_jobs_and_sensors_apart():
    keys = {"service_levels": {"freshness": "1h"}, "notifications": [{"target": "env:HOOK"}]}
    write("p/a.yaml", reading("a", "in", schedule={"cron": "daily", "trigger": "new_files"}, **keys))
    write("p/b.yaml", reading("b", "table:a", schedule="upstream"))
    both = [build_contract_definitions("p", lake=LakeResource(root=name), key_prefix=name) for name in "xy"]
    defs = dg.Definitions.merge(*both)
    dg.Definitions.validate_loadable(defs)
    assert (len(defs.schedules), len(defs.sensors)) == (2, 8)
    assert assets_of(defs, "y__a_new_files") == {"y/a"}


@pytest.mark.parametrize(
    ("partition", "schedule", "at", "keys"),
    [
        (DAILY, "0 6 * * *", "2025-03-04T06:00", ["2025-03-03"]),
        (DAILY, "daily", "2025-03-04T00:00", ["2025-03-03"]),
        (DAILY, "hourly", "2025-03-04T15:00", ["2025-03-03"]),
        (DAILY, "0 6 * * mon-fri", "2025-03-10T06:00", ["2025-03-07", "2025-03-08", "2025-03-09"]),
        (DAILY, "0 6 2 * *", "2025-03-02T06:00", ["2025-03-01"]),
        (DAILY, "daily", "2025-03-01T00:00", []),
        ({**DAILY, "end_date": "2025-03-02"}, "daily", "2025-03-04T00:00", []),
        (DAILY, {"cron": "0 6 * * *", "timezone": "Asia/Tokyo"}, "2025-03-04T06:00", ["2025-03-02"]),
        ({**DAILY, "grain": "monthly"}, "0 6 3 * *", "2025-05-03T06:00", ["2025-04-01"]),
        (HOURLY, "30 */2 * * *", "2025-03-04T04:30", ["2025-03-04-02:00", "2025-03-04-03:00"]),
        (
            {**HOURLY, "timezone": "Europe/Berlin"},
            "0 */2 * * *",
            "2025-10-26T02:00",
            ["2025-10-26-02:00", "2025-10-26-02:00+0100"],
        ),
    ],
)
def test_a_tick_runs_the_partitions_that_ended_since_the_last(partition, schedule, at, keys):
    defs = definitions(reading("a", "in", partition=partition, schedule=schedule))
    assert [one.partition_key for one in Daemon(defs).schedule(defs.schedules[0].name, at)] == keys


def test_contracts_with_and_without_partitions_share_a_job_also_before_the_first_partition():
    write("contracts/in/a.csv", "id,at\n1,2025-03-02\n2,2025-03-03\n")
    defs = definitions(
        reading("raw", "in", schedule="daily"),
        reading("days", "table:raw", partition=DAILY, schedule="daily"),
        reading("all", "table:days", schedule="daily"),
    )
    daemon, (schedule,) = Daemon(defs), defs.schedules
    (request,) = daemon.schedule(schedule.name, "2025-03-04T00:00")
    assert daemon.execute(request, schedule.job_name).success
    assert [published("id", name) for name in ("raw", "days", "all")] == [[1, 2], [2], [2]]
    (early,) = daemon.schedule(schedule.name, "2025-02-01T00:00")
    assert early.partition_key is None
    assert daemon.execute(early, schedule.job_name).success


def test_contracts_of_different_grains_follow_each_other():
    write("contracts/in/a.csv", "id,at\n1,2025-03-03 22:30\n2,2025-03-03 23:30\n")
    cron = "0 */2 * * *"
    defs = definitions(
        reading("raw", "in", schedule=cron),
        reading("hours", "table:raw", partition=HOURLY, schedule=cron),
        reading("days", "table:hours", partition=DAILY, schedule=cron),
    )
    daemon, (schedule,), (relay,) = Daemon(defs), defs.schedules, defs.sensors
    (first,) = daemon.schedule(schedule.name, "2025-03-04T00:00")
    assert daemon.sense(relay.name).run_requests == []
    daemon.execute(first, schedule.job_name)
    hours = daemon.sense(relay.name).run_requests
    assert [one.partition_key for one in hours] == ["2025-03-03-22:00", "2025-03-03-23:00"]
    daemon.execute(hours[0])
    assert daemon.sense(relay.name).run_requests == []
    daemon.execute(hours[1])
    (day,) = daemon.sense(relay.name).run_requests
    daemon.execute(day)
    assert (day.partition_key, published("id", "days")) == ("2025-03-03", [1, 2])
    assert daemon.sense(relay.name).run_requests == []
