import shutil
from pathlib import Path

import pytest
from support import contract_of, published, quarantined, write

from lakelogic_dagster import DataProcessor, GateError, load_contract
from lakelogic_dagster.engines.registry import create_engine
from lakelogic_dagster.runtime import runner
from lakelogic_dagster.runtime.run import Run
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.storage.lake import Lake

POSITIVE = {"id": {"type": "integer", "min": 1}}


def load(name, text, fields=None, **keys):
    write(f"in/{name}.csv", text)
    DataProcessor(contract_of(fields, source={"path": "in"}, **keys)).run_source(materialize=True)


def test_another_target_has_a_quarantine_of_its_own():
    load("a", "id\n1\n-1\n", POSITIVE)
    write("in/a.csv", "id\n1\n-1\n-2\n")
    sample = DataProcessor(contract_of(POSITIVE, source={"path": "in"}))
    sample.run_source(materialize=True, materialize_target="lake/other")
    sample.run_source(materialize=True)
    assert quarantined("id") == quarantined("id", of="other") == [-2, -1]


@pytest.mark.parametrize("values", [(1, 1.5), (1.5, 2**53)])
def test_integers_and_floats_share_a_column(values):
    for name, value in zip("ab", values, strict=True):
        load(name, f"a\n{value}\n")
    assert published("a") == list(values)


@pytest.mark.parametrize("values", [(-(2**53) - 1, 1.5), (1.5, 2**53 + 1)])
def test_an_integer_that_a_float_would_round_is_never_stored_as_one(values):
    for name, value in zip("ab", values, strict=True):
        load(name, f"a\n{value}\n")
    assert published("a") == sorted(map(str, values))


def test_a_declared_integer_that_a_float_would_round_closes_the_gate():
    load("a", f"a\n{2**53 + 1}\n", {"a": "integer"})
    with pytest.raises(GateError, match="'a' changing"):
        load("b", "a\n1.5\n", {"a": "float"})


def test_text_that_looks_like_a_number_stays_as_written_in_a_text_column():
    load("a", "a\nx\n")
    load("b", "a\n1.50\n")
    assert published("a") == ["1.50", "x"]


def test_validating_against_a_table_finds_what_it_would_refuse():
    load("a", "id\n1\n", POSITIVE)
    contract = load_contract(contract_of({"id": "string"}))
    run = Run(contract, create_engine("polars"), [frame_input([{"id": "x"}])], {})
    (gate,) = runner.validate(run, keep_rows=False, against=Lake.at().targets(contract)).report.gates
    assert "'id' changing from integer to string" in gate


def test_a_gated_row_is_active_once_after_the_project_moves(monkeypatch):
    Path("before").mkdir()
    monkeypatch.chdir("before")
    with pytest.raises(GateError):
        load("a", "id\n1\n-1\n", POSITIVE, quarantine={"fail_on_quarantine": True})
    shutil.copytree(".", "../after")
    monkeypatch.chdir("../after")
    load("a", "id\n1\n-1\n", POSITIVE)
    assert (published("id"), quarantined("id")) == ([1], [-1])
