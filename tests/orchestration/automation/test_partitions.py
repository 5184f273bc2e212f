import pytest
from support import published, quarantined, write
from support.automation import Daemon, reading
from support.orchestration import definitions

FOLDERS = {"format": "%Y-%m-%d", "field": "at", "start_date": "2025-03-01"}


def checks_of(result):
    return {one.check_name: one for one in result.get_asset_check_evaluations()}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"end_date": "2025-03-02"}, ["2025-03-01", "2025-03-02"]),
        ({"grain": "monthly", "end_date": "2025-04-10"}, ["2025-03-01", "2025-04-01"]),
        (
            {"grain": "hourly", "timezone": "Asia/Kolkata", "end_date": "2025-03-01 01:00"},
            ["2025-03-01-00:00", "2025-03-01-01:00"],
        ),
    ],
)
def test_both_assets_have_the_contracts_partitions(keys, expected):
    defs = definitions(reading("a", "in", partition={"field": "at", "start_date": "2025-03-01", **keys}))
    for name in ("a", "a_quarantine"):
        assert defs.resolve_assets_def(name).partitions_def.get_partition_keys() == expected


def test_running_a_partition_again_replaces_that_slice_of_both_tables():
    write("contracts/in/2025-03-01/1.csv", "id,at\n1,2025-03-01\n2,2025-03-09\n")
    second = write("contracts/in/2025-03-02/1.csv", "id,at\n3,2025-03-02\n4,never\n")
    daemon = Daemon(
        definitions(reading("a", "in", partition=FOLDERS, service_levels={"row_count": {"min_rows": 1}}))
    )
    for day in ("2025-03-01", "2025-03-02", "2025-03-02"):
        result = daemon.materialize("a", partition=day)
        assert [event.partition for event in result.get_asset_materialization_events()] == [day, day]
    assert (published("id", "a"), quarantined("id", "a")) == ([1, 3], [2, 4])
    assert checks_of(result)["service_level_row_count"].passed
    write(second, "id,at\n")
    for empty in ("2025-03-02", "2025-03-05"):
        result = daemon.materialize("a", partition=empty)
        assert result.success
        assert not checks_of(result)["service_level_row_count"].passed
    assert (published("id", "a"), quarantined("id", "a")) == ([1], [2])


def test_a_tick_also_runs_the_partitions_of_late_files_and_missed_ticks():
    def tick(day):
        requests = daemon.schedule("contracts_0_2_x_x_x_schedule", f"2025-03-0{day} 02:00")
        return [one.partition_key[-1] for one in requests if daemon.execute(one).success]

    for day in (1, 2, 3, 4, 5):
        write(f"contracts/in/2025-03-0{day}/1.csv", f"id,at\n{day},2025-03-0{day}\n")
    daemon = Daemon(definitions(reading("a", "in", partition=FOLDERS, schedule="0 2 * * *")))
    assert tick(3) == ["2"]
    write("contracts/in/2025-03-02/late.csv", "id,at\n22,2025-03-02\n")
    assert [tick(5), tick(6)] == [["4", "2", "3"], ["5"]]
    assert published("id", "a") == [2, 3, 4, 5, 22]


def test_a_run_without_a_partition_says_so():
    result = Daemon(definitions(reading("a", "in", partition=FOLDERS))).materialize("a")
    assert "Choose a partition" in result.get_step_failure_events()[0].step_failure_data.error.message


@pytest.mark.filterwarnings("ignore::dagster.PreviewWarning")
@pytest.mark.parametrize("opted_in", [False, True])
def test_checks_are_kept_by_partition_on_request(opted_in):
    write("contracts/in/2025-03-01/1.csv", "id,at\n1,2025-03-01\n")
    defs = definitions(reading("a", "in", partition={**FOLDERS, "checks": opted_in}))
    result = Daemon(defs).materialize("a", partition="2025-03-01")
    assert {one.partition for one in checks_of(result).values()} == {"2025-03-01" if opted_in else None}
