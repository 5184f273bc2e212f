import csv
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from support import contract_of, published, quarantined, write
from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app

POSITIVE = {"id": {"type": "integer", "min": 1}}
COMMAND = [sys.executable, "-m", "lakelogic_dagster"]


def run(*words):
    return CliRunner().invoke(app, ["run", "--contract", *words], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _sample(_own_folder):
    write("in.csv", "id\n1\n0\n")
    write("c.yaml", contract_of(POSITIVE, source={"path": "in.csv"}))


def test_quarantined_rows_exit_0_and_nothing_is_published_unless_asked(engine):
    done = run("c.yaml", "--engine", engine)
    assert (done.exit_code, done.stdout.splitlines()[0]) == (0, "sample: 2 source = 1 good + 1 quarantined")
    assert not Path("lake").exists()
    report = json.loads(run("c.yaml", "--engine", engine, "--materialize", "--json").stdout)
    assert (report["engine"], report["published"], published("id"), quarantined("id")) == (
        engine,
        True,
        [1],
        [0],
    )
    assert "no new input" in run("c.yaml", "--materialize").stdout


@pytest.mark.parametrize(
    ("ending", "read"),
    [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("jsonl", pl.read_ndjson), ("json", pl.read_json)],
)
def test_the_output_format_follows_the_ending(ending, read):
    assert (
        run("c.yaml", "--output-good", f"out/good.{ending}", "--output-bad", f"bad.{ending}").exit_code == 0
    )
    assert (read(f"out/good.{ending}")["id"].to_list(), read(f"bad.{ending}")["id"].to_list()) == ([1], [0])


def test_lists_are_json_in_csv(engine):
    run("c.yaml", "--engine", engine, "--output-bad", "bad.csv")
    (row,) = csv.DictReader(Path("bad.csv").read_text().splitlines())
    assert json.loads(row["_lakelogic_errors"]) == ['Rule failed: id_range ("id" >= 1)']


def test_no_cell_of_the_bad_rows_starts_a_formula():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1.5", "007", "a;=1"]
    write("odd.csv", "id,=head\n" + "".join(f'-1,"{cell}"\n' for cell in cells))
    run("c.yaml", "--source", "odd.csv", "--output-bad", "bad.csv")
    found = list(csv.DictReader(Path("bad.csv").read_text().splitlines()))
    assert [row["'=head"] for row in found] == [*(f"'{cell}" for cell in cells[:6]), *cells[6:]]
    assert found[0]["id"] == "-1" and '"a;=1"' in Path("bad.csv").read_text()


@pytest.mark.parametrize("flags", [[], ["--materialize"]])
def test_a_gate_exits_1_and_still_reports(flags):
    write("c.yaml", contract_of(POSITIVE, quarantine={"fail_on_quarantine": True}))
    done = run("c.yaml", "--source", "in.csv", "--json", "--output-bad", "bad.csv", *flags)
    assert (done.exit_code, len(json.loads(done.stdout)["gates"]), published("id")) == (1, 1, [])
    assert pl.read_csv("bad.csv").height == 1


def reading(name, path):
    return contract_of(dataset=name, source={"path": path})


@pytest.mark.parametrize(
    ("files", "words", "mentions"),
    [
        ({"c.yaml": "version: 1\nmodle: {}"}, ["c.yaml"], "c.yaml:2: modle"),
        ({}, ["gone.yaml"], "gone.yaml"),
        ({}, ["c.yaml", "--source", "gone.csv"], "gone.csv"),
        ({"x.parquet": "PAR1"}, ["c.yaml", "--source", "x.parquet"], "x.parquet"),
        ({}, ["c.yaml", "--source", "table:gone"], "table:gone"),
        ({}, ["c.yaml", "--engine", "polar"], "Did you mean 'polars'"),
        ({}, ["c.yaml", "--output-good", "good.xyz"], "good.xyz"),
        ({}, ["c.yaml", "--output-good", "in.csv"], "is an input"),
        (
            {"p/a.yaml": reading("a", "../in.csv"), "p/b.yaml": reading("a", "../in.csv")},
            ["p"],
            "also used by",
        ),
        ({"p/a.yaml": reading("a", "../in.csv"), "p/b.yaml": reading("b", "table:z")}, ["p"], "table 'z'"),
        ({"p/a.yaml": reading("a", "../in.csv"), "p/b.yaml": reading("b", "gone.csv")}, ["p"], "gone.csv"),
        ({"p/a.yaml": reading("a", "table:b"), "p/b.yaml": reading("b", "table:a")}, ["p"], "cycle"),
        ({"p/a.yaml": reading("a", "table:b"), "p/b.yaml": reading("b", "table:a")}, ["p/a.yaml"], "cycle"),
    ],
)
def test_bad_input_is_one_message_and_exit_2_with_nothing_written(files, words, mentions):
    for name, content in files.items():
        write(name, content)
    done = run(*words, "--materialize")
    assert (done.exit_code, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert mentions in done.stderr
    assert not Path("lake").exists()


def test_a_folder_runs_in_dependency_order():
    write("p/a.yaml", reading("a", "table:b"))
    write("p/b.yaml", reading("b", "../in.csv"))
    reports = json.loads(run("p", "--materialize", "--json").stdout)
    assert ([report["dataset"] for report in reports], published("id", "a")) == (["b", "a"], [0, 1])


def test_help_imports_no_engine():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"polars", "duckdb", "pyarrow", "dagster"}


def test_progress_shows_on_a_terminal_and_leaves_standard_output_alone():
    screen, terminal = pty.openpty()
    words = [*COMMAND, "run", "--contract", "c.yaml", "--json"]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    assert b"2 rows read" in os.read(screen, 1 << 16)
    assert json.loads(done.stdout)["counts"]["source"] == 2
