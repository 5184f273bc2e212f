"""Dagster's real daemon, with its own processes for the code and for each run."""

import contextlib
import datetime
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dagster as dg
import pytest
from support import published, quarantined, write
from support.automation import reading

DEFINITIONS = """
import dagster as dg
from lakelogic_dagster import build_contract_definitions

defs = build_contract_definitions("contracts")
defs = dg.Definitions.merge(defs, dg.Definitions(executor=dg.in_process_executor))
"""
INSTANCE = {"telemetry": {"enabled": False}, "run_queue": {"dequeue_interval_seconds": 1}}
PATIENCE = 400

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def daemon(folder):
    write("definitions.py", DEFINITIONS)
    write("home/dagster.yaml", INSTANCE)
    command = [Path(sys.executable).with_name("dagster-daemon"), "run", "--python-file", "definitions.py"]
    home = str(folder / "home")
    environment = {**os.environ, "DAGSTER_HOME": home, "DAGSTER_GRPC_TIMEOUT_SECONDS": str(PATIENCE)}
    with dg.DagsterInstance.from_config(home) as instance, Path("daemon.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            yield instance
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def test_the_daemon_fires_a_schedule_and_a_sensor_whose_partitions_run_side_by_side(tmp_path):
    for number, day in enumerate(["2025-03-01", "2025-03-02"]):
        write(f"contracts/days/{day}/1.csv", f"id,at\n{number},{day}\n{number + 10},never\n")
    by_day = {"format": "%Y-%m-%d", "start_date": "2025-03-01"}
    write("contracts/a.yaml", reading("a", "days", partition=by_day, schedule="new_files"))
    # A tick runs the day before, and midnight may pass.
    today = datetime.datetime.now(datetime.UTC).date()
    write("contracts/in/1.csv", f"id,at\n1,{today - datetime.timedelta(days=1)}\n1,{today}\n")
    each_minute = {"cron": "* * * * *", "timezone": "Asia/Tokyo"}
    by_date = {"field": "at", "start_date": "2025-03-01"}
    write("contracts/b.yaml", reading("b", "in", partition=by_date, schedule=each_minute))
    with daemon(tmp_path) as instance:
        deadline, sensed, scheduled = time.monotonic() + PATIENCE, [], []
        while sum(sensed) < 2 or not any(scheduled):
            time.sleep(1)
            runs = [record.dagster_run for record in instance.get_run_records()]
            sensed = [run.is_success for run in runs if "dagster/sensor_name" in run.tags]
            scheduled = [run.is_success for run in runs if "dagster/schedule_name" in run.tags]
            has_failed = any(run.is_failure for run in runs)
            assert time.monotonic() < deadline and not has_failed, Path("daemon.log").read_text()
        for run in (run for run in runs if run.is_success):
            assert instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    assert (len(sensed), published("id", "a"), quarantined("id", "a")) == (2, [0, 1], [10, 11])
    assert set(published("id", "b")) == {1}
