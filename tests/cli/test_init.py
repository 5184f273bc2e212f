import runpy
from decimal import Decimal
from pathlib import Path

import dagster as dg
from support import published, quarantined, write
from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app


def lakelogic(*arguments):
    return CliRunner().invoke(app, arguments)


def assert_the_starter_has_run():
    assert published("revenue", "gold_daily_revenue") == [Decimal("72.25"), Decimal("136.90")]
    assert quarantined("order_id", "bronze_orders") == [1004]
    assert quarantined("order_id", "silver_orders") == [1006, 1007]


def test_the_starter_runs_from_the_command_line(monkeypatch):
    assert "cd 'my data'" in lakelogic("init", "my data").stdout
    monkeypatch.chdir("my data")
    assert lakelogic("run", "--contract", "contracts", "--materialize").exit_code == 0
    assert_the_starter_has_run()


def test_the_starter_runs_in_dagster():
    lakelogic("init")
    defs = runpy.run_path("definitions.py")["defs"]
    job = defs.resolve_job_def(defs.schedules[0].job_name)
    assert job.execute_in_process(instance=dg.DagsterInstance.ephemeral()).success
    assert_the_starter_has_run()


def test_nothing_is_written_where_a_file_is_in_the_way():
    write("definitions.py", "mine")
    done = lakelogic("init")
    assert (done.exit_code, "definitions.py: already there" in done.stderr) == (2, True)
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("definitions.py", "mine")]


def test_a_repositorys_own_readme_stays():
    write("README.md", "mine")
    assert lakelogic("init").exit_code == 0
    assert (Path("README.md").read_text(), Path(".gitignore").exists()) == ("mine", True)


def test_a_file_is_no_folder():
    write("taken", "")
    done = lakelogic("init", "taken")
    assert (done.exit_code, "cannot be written" in done.stderr) == (2, True)
