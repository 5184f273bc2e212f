"""What keeps the start short, guarded by counting modules and not by timing."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import contract_of, published, rows, table, write

from lakelogic_dagster import DataProcessor

# PyArrow imports pandas wherever that is installed.
ENGINES = {"polars", "duckdb", "pyspark"}
LISTING = """
import atexit, json, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.json").write_text(json.dumps(list(sys.modules))))
"""
COMMAND = "from lakelogic_dagster.cli import main; main()"
WITHOUT_PANDAS = """
class Uninstalled:
    def find_spec(name, *_):
        if name in ("pandas", "numpy"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Uninstalled)
"""
RUN = ("run", "--contract", "c.yaml")


def imported(script, *words):
    done = subprocess.run([sys.executable, "-c", LISTING + script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names = json.loads(Path("modules.json").read_text())
    return {name.removeprefix("lakelogic_dagster.") for name in names}


def contract(**keys):
    write("c.yaml", contract_of({"id": {"type": "integer", "min": 1}}, source={"path": "in.csv"}, **keys))


@pytest.fixture(autouse=True)
def _sample(_own_folder):
    write("in.csv", "id\n1\n0\n")
    contract()


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["quarantine", "--help"]])
def test_help_imports_no_engine(words):
    assert not imported(COMMAND, *words) & {*ENGINES, "pandas", "pyarrow", "sqlglot", "dagster", "contract"}


def test_a_run_imports_only_its_own_engine_and_reader():
    modules = imported(COMMAND, *RUN, "--materialize")
    assert modules & ENGINES == {"polars"}
    assert not modules & {"dagster", "openpyxl", "jinja2", "authoring.generation", "sources.json.reader"}
    assert published("id") == [1]


def test_nanoseconds_are_read_without_pandas_as_with_it():
    values = [1_500, 86_400 * 10**9, -1_000]
    columns = {
        "id": [1, 2, 3],
        "span": pa.array(values, pa.duration("ns")),
        "spans": pa.array([[{"of": one}] for one in values], pa.list_(pa.struct({"of": pa.duration("ns")}))),
        "clock": pa.array([1_500, 0, None], pa.time64("ns")),
        "seen": pa.array([[("at", 1_500)], [], None], pa.map_(pa.string(), pa.timestamp("ns"))),
    }
    pq.write_table(pa.table(columns), "in.parquet")
    imported(WITHOUT_PANDAS + COMMAND, *RUN, "--source", "in.parquet", "--materialize")
    assert table() == rows(DataProcessor("c.yaml").run("in.parquet").good)
    assert [row["span"] for row in table()] == list(map(str, columns["span"].to_pandas()))


@pytest.mark.slow
def test_an_asset_is_materialized_without_other_engines():
    script = """
import dagster, lakelogic_dagster as ll
dagster.materialize([ll.build_contract_assets("c.yaml")], resources={"lake": ll.LakeResource(root="lake")})
"""
    assert imported(script) & ENGINES == {"polars"}
    assert published("id") == [1]


def test_the_settings_of_the_process_stay_as_they_were():
    script = """
import gc, os, sys, dagster, duckdb, polars, pandas
def settings():
    return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), list(sys.meta_path), dict(os.environ)
before = settings()
from lakelogic_dagster.cli import main
main(standalone_mode=False)
assert settings() == before
"""
    imported(script, *RUN, "--materialize")
