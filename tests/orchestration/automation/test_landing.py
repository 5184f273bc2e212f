import datetime
import os
import shutil
from pathlib import Path

import dagster as dg
import pytest
from support import published, write
from support.automation import Daemon, later, reading
from support.orchestration import definitions

SENSOR, JOB = "a_new_files_sensor", "a_new_files"


def watching(**keys):
    return definitions(reading("a", "in", schedule="new_files", **keys))


def tick(daemon):
    """Whether each run that it asked for succeeded."""
    return [daemon.execute(request, JOB).success for request in daemon.sense(SENSOR).run_requests]


def test_the_sensors_read_a_duckdb_target():
    write("contracts/in/1.csv", "id,at\n1,2025-03-01\n")
    stale = {"freshness": {"threshold": "1h", "field": "at"}}
    daemon = Daemon(watching(materialization={"format": "duckdb"}, service_levels=stale))
    assert [tick(daemon), tick(daemon)] == [[True], []]
    (check,) = daemon.sense("contracts_freshness_sensor").asset_events
    assert (check.passed, check.description[:13]) == (False, "The newest at")


@pytest.mark.parametrize("strategy", ["append", "overwrite"])
def test_each_new_file_starts_one_run(strategy):
    daemon = Daemon(watching(materialization={"strategy": strategy}))
    Path("contracts/in").mkdir()
    assert tick(daemon) == []
    write("contracts/in/1.csv", "id\n1\n")
    assert [tick(daemon), tick(daemon)] == [[True], []]
    os.utime(write("contracts/in/0.csv", "id\n0\n"), (0, 0))
    assert [tick(daemon), tick(daemon)] == [[True], []]
    Path("contracts/in/1.csv").touch()
    assert (tick(daemon), published("id", "a")) == ([], [0, 1])


def test_a_merged_file_that_is_put_back_as_it_was_is_loaded_again():
    daemon = Daemon(watching(primary_key=["id"], fields={"id": "integer!", "price": "integer"}))
    for price in (1, 22, 1):
        write("contracts/in/1.csv", f"id,price\n1,{price}\n")
        assert (tick(daemon), published("price", "a")) == ([True], [price])
    assert daemon.sense(SENSOR).skip_message == "No new files."


def test_a_file_whose_run_failed_is_tried_again_after_growing_waits(monkeypatch):
    write("contracts/in/1.csv", "id\n1\n")
    daemon = Daemon(watching(links=[{"name": "codes", "path": "codes.csv"}]))
    (first,) = daemon.sense(SENSOR).run_requests
    assert not daemon.execute(first, JOB).success
    assert "tried again in" in daemon.sense(SENSOR).skip_message
    later(monkeypatch, 61)
    (second,) = daemon.sense(SENSOR).run_requests
    assert second.run_key != first.run_key
    assert not daemon.execute(second, JOB).success
    write("contracts/codes.csv", "code\n1\n")
    assert tick(daemon) == []
    later(monkeypatch, 121)
    assert (tick(daemon), published("id", "a")) == ([True], [1])


@pytest.mark.parametrize("gate", [{"max_ratio": 0.1}, {"enabled": False}])
def test_a_gated_file_rests_until_something_changes(monkeypatch, gate):
    write("contracts/in/1.csv", "id\n1\nx\n")
    daemon = Daemon(watching(quarantine=gate))
    assert tick(daemon) == [False]
    later(monkeypatch, 30 * 86_400)
    assert "A gate blocked these files" in daemon.sense(SENSOR).skip_message
    write("contracts/in/2.csv", "id\n2\n")
    assert [tick(daemon), tick(daemon)] == [[False], []]
    daemon.defs = watching(quarantine={"max_ratio": 0.5})
    assert (tick(daemon), published("id", "a")) == ([True], [1, 2])


@pytest.mark.parametrize("gate", [{"max_ratio": 0.1}, {"enabled": False}])
def test_withdrawing_a_gated_file_starts_one_run_that_opens_the_gate(gate):
    bad = write("contracts/in/1.csv", "id\nx\n")
    daemon = Daemon(watching(quarantine=gate))
    assert tick(daemon) == [False]
    bad.unlink()
    assert [tick(daemon), tick(daemon)] == [[True], []]


def test_no_run_starts_while_another_of_the_contract_is_unfinished(monkeypatch):
    write("contracts/in/1.csv", "id\n1\n")
    defs = definitions(reading("a", "in", schedule={"trigger": "new_files", "cron": "daily"}))
    daemon = Daemon(defs)
    daemon.instance.create_run_for_job(defs.resolve_job_def(defs.schedules[0].job_name))
    assert "under way" in daemon.sense(SENSOR).skip_message
    later(monkeypatch, 7 * 3600)
    assert tick(daemon) == [True]


def test_a_table_that_was_deleted_is_loaded_again(monkeypatch):
    write("contracts/in/1.csv", "id\n1\n")
    daemon = Daemon(watching())
    assert tick(daemon) == [True]
    shutil.rmtree("lake")
    later(monkeypatch, 61)
    assert (tick(daemon), published("id", "a")) == ([True], [1])


def test_files_start_their_own_partitions_a_few_at_a_time_and_only_once_those_have_ended():
    today = datetime.datetime.now(datetime.UTC).date() + datetime.timedelta(days=1)
    for day in (*(f"2025-03-{day:02}" for day in range(1, 13)), today):
        write(f"contracts/in/{day}/1.csv", "id\n1\n")
    daemon = Daemon(watching(partition={"format": "%Y-%m-%d", "start_date": "2025-03-01"}))
    requests = daemon.sense(SENSOR).run_requests
    assert [one.partition_key for one in requests] == [f"2025-03-{day:02}" for day in range(1, 11)]
    for day in range(2, 13):
        shutil.rmtree(f"contracts/in/2025-03-{day:02}")
    assert tick(daemon) == [True]
    assert daemon.sense(SENSOR).skip_message == "Files wait for their partition to end."
    write("contracts/in/2025-03-01/late.csv", "id\n2\n")
    assert (tick(daemon), published("id", "a")) == ([True], [1, 2])


def test_a_source_that_cannot_be_listed_fails_the_tick_with_its_message():
    defs = definitions(reading("a", "${NO_SUCH_FOLDER}/in", schedule="new_files"))
    with pytest.raises(dg.Failure, match="NO_SUCH_FOLDER is not set"):
        Daemon(defs).sense(SENSOR)
