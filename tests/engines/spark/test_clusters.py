"""Spark in other processes: a standalone cluster and a Spark Connect server, both on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest
from support import QUICK_JVM, contract_of, require_java, stored, write

from lakelogic_dagster import DataProcessor

HOST = "127.0.0.1"
FILES = 70

pytestmark = pytest.mark.slow


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts one of Spark's main classes, and waits until it listens."""
    require_java()
    from pyspark.find_spark_home import _find_spark_home

    settings = {
        "spark.driver.host": HOST,
        "spark.ui.enabled": "false",
        "spark.executor.memory": "600m",
        "spark.sql.shuffle.partitions": "2",
        "spark.master.rest.enabled": "false",
    }
    write("conf/spark-defaults.conf", "".join(f"{key} {value}\n" for key, value in settings.items()))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path / "conf"))
    monkeypatch.setenv("SPARK_HOME", home := _find_spark_home())
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", QUICK_JVM)

    with contextlib.ExitStack() as running:

        def start(name, port, *arguments):
            log = Path(f"{port}.log")
            command = [Path(home, "bin", "spark-class"), f"org.apache.spark.{name}", *map(str, arguments)]
            with log.open("wb") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
            running.callback(process.wait)
            running.callback(kill_group, process)
            for _ in range(1200):
                with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
                    return
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            pytest.fail(log.read_text())

        yield start


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def run_on(url):
    """Compares a run there with one on Polars, and returns the folders in which tasks failed."""
    for day in range(FILES):
        lines = [f"{day}1,2024-03-10 02:30:00,1.50", f"{day}2,never,2", f"{day}3,2024-01-01,-1", 'a,b,c,"d"']
        write(f"landing/{day:02}.csv", "\n".join(["id,seen,amount", *lines, ""]))
    fields = {"id": "integer!", "seen": "timestamp", "amount": "decimal(8,2)"}
    source = {"type": "landing", "path": "landing/*.csv"}
    write("orders.yaml", contract_of(fields, {"positive": "amount > 0"}, source=source))
    write("regular.csv", "id,amount\n1,1\n2,-1\n3,1\n")
    pl.select(id=1).write_parquet(broken := Path("broken.parquet"))
    write(broken, b"PAR1" + b"\xff" * 9 + broken.read_bytes()[13:])

    script = Path(__file__).with_name("clustered_run.py")
    run = subprocess.run([sys.executable, script, url], capture_output=True, text=True, timeout=400)
    assert run.returncode == 0, run.stderr[-4000:]
    assert json.loads(Path("found.json").read_text()) == {
        "counts": {"source": 4 * FILES, "added": 0, "good": FILES, "quarantined": 3 * FILES, "removed": 0},
        "loaded": FILES,
        "regular": {"source": 3, "added": 0, "good": 2, "quarantined": 1, "removed": 0},
        "broken": "broken.parquet",
        "ids": list(range(30_000)),
        "misplaced": 0,
        "sent": 1,
        "views": 0,
    }
    DataProcessor("orders.yaml", "polars").run_source(materialize=True)
    for name in ("sample", "sample_quarantine"):
        assert stored(f"spark_lake/{name}") == stored(f"lake/{name}")
    return {attempt.read_text() for attempt in Path("attempts").iterdir()}


def test_a_standalone_cluster_on_which_every_task_is_retried(start, tmp_path):
    port = free_port()
    url = f"spark://{HOST}:{port}"
    start("deploy.master.Master", port, "--host", HOST, "--port", port, "--webui-port", free_port())
    for worker in ("one", "two"):
        port = free_port()
        place = ("--host", HOST, "--port", port, "--webui-port", free_port(), "--work-dir", tmp_path / worker)
        start("deploy.worker.Worker", port, *place, "--cores", 1, "--memory", "1g", url)
    assert {Path(folder).relative_to(tmp_path).parts[0] for folder in run_on(url)} == {"one", "two"}


def test_through_spark_connect(start):
    port = free_port()
    binding = "spark.connect.grpc.binding"
    start(
        "deploy.SparkSubmit",
        port,
        *(
            "--master",
            "local[2,2]",
            "--conf",
            f"{binding}.address={HOST}",
            "--conf",
            f"{binding}.port={port}",
        ),
        *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
    )
    assert run_on(f"sc://{HOST}:{port}")
