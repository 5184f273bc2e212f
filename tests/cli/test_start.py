"""What keeps the start short, guarded by counting modules and not by timing."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import contract_of, published, rows, table, write

from lakelogic_dagster import DataProcessor

ENGINES = {"polars", "duckdb", "pyspark", "pandas"}
LISTING = """
import atexit, json, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.json").write_text(json.dumps(list(sys.modules))))
"""
COMMAND = "from lakelogic_dagster.cli import main; main()"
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
    assert not imported(COMMAND, *words) & {*ENGINES, "pyarrow", "sqlglot", "dagster", "contract"}


def test_validating_a_csv_file_imports_nothing_that_it_does_not_use():
    modules = imported(COMMAND, *RUN)
    assert modules & ENGINES == {"polars"}
    libraries = {
        "numpy",
        "deltalake",
        "dagster",
        "rich",
        "openpyxl",
        "jinja2",
        "urllib.request",
        "pyarrow.parquet",
    }
    own = {
        "authoring",
        "governance",
        "operations.quarantine",
        "storage.commit.committer",
        "sources.json.reader",
    }
    tables = {"storage.ledger", "storage.tables.table", "sources.tables.delta", "sources.databases.driver"}
    assert not modules & {*libraries, *own, *tables, "cli.app"}


def test_validators_are_built_only_for_the_steps_that_a_contract_has():
    contract(transformations=[{"filter": "id > 0"}])
    script = """
import lakelogic_dagster as ll
loaded = ll.load_contract("c.yaml")
built = str([one.__pydantic_core_schema__ for one in (loaded, *loaded.transformations)])
assert "name_template" not in built and not ll.contract.sections.steps.Pivot.__pydantic_complete__
"""
    imported(script)


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_publishing_imports_no_pandas(engine):
    assert imported(COMMAND, *RUN, "--materialize", "--engine", engine) & {*ENGINES, "numpy"} == {engine}
    assert published("id") == [1]


@pytest.mark.parametrize(("keys", "words"), [({"engine": "pandas"}, []), ({}, ["--engine", "Pandas"])])
def test_the_pandas_engine_has_pandas(keys, words):
    contract(**keys)
    assert "pandas" in imported(COMMAND, *RUN, *words)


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
    assert "pandas" not in imported(COMMAND, *RUN, "--source", "in.parquet", "--materialize")
    assert table() == rows(DataProcessor("c.yaml").run("in.parquet").good)
    assert [row["span"] for row in table()] == list(map(str, columns["span"].to_pandas()))


def test_external_logic_has_pandas():
    write("logic.py", "def run(good, **_):\n    return good.to_pandas().assign(id=7)\n")
    contract(external_logic={"type": "python", "path": "logic.py"})
    imported(COMMAND, *RUN, "--materialize")
    assert published("id") == [7]


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_the_library_appends_plain_files_without_pandas(engine):
    pl.DataFrame({"id": [2, 0]}).write_parquet("in.parquet")
    script = f"""
from lakelogic_dagster import DataProcessor
for file in ("in.csv", "in.parquet"):
    DataProcessor("c.yaml", "{engine}").run_source(file, materialize=True)
"""
    assert imported(script) & ENGINES == {engine}
    assert published("id") == [1, 2]


def test_an_asset_is_materialized_without_other_engines():
    script = """
import dagster, lakelogic_dagster as ll
dagster.materialize([ll.build_contract_assets("c.yaml")], resources={"lake": ll.LakeResource(root="lake")})
"""
    assert imported(script) & ENGINES == {"polars"}
    assert published("id") == [1]


def test_a_program_that_embeds_the_library_keeps_pandas():
    script = "import lakelogic_dagster as ll; ll.DataProcessor('c.yaml').run_source().good.to_pandas()"
    assert "pandas" in imported(script)
