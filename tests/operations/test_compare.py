"""`lakelogic compare`."""

import json
from pathlib import Path

import pytest
from support import ENGINES, contract_of, write
from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app
from lakelogic_dagster.engines.polars.lowerings import LOWERINGS

_PEOPLE = (
    "id,email,code\n1,ann@example.org,AB\n2,bob@example.org,cd\nx,cy@example.org,ef\n2,bob@example.org,cd\n"
)
_FIELDS = {"id": "integer", "email": {"type": "string", "pii": True}, "code": "string"}


def compared(contract, engines, *options, rows=_PEOPLE):
    files = ["--contract", write("contract.yaml", contract), "--source", write("rows.csv", rows)]
    return CliRunner().invoke(app, ["compare", *map(str, files), "--engines", engines, *options])


@pytest.fixture
def broken_polars(monkeypatch):
    """Polars with a fault: lower() changes nothing."""
    monkeypatch.setitem(LOWERINGS, "lower", lambda _, text: text)


def test_engines_agree_also_on_the_clock_and_the_run_id(engine):
    contract = contract_of(
        _FIELDS, sql="SELECT *, now() AS seen, [id] AS ids FROM source", lineage={"enabled": True}
    )

    result = compared(contract, f"{engine},{'polars' if engine == 'duckdb' else 'duckdb'}")

    assert result.exit_code == 0, result.output
    assert "the engines agree" in result.stdout
    assert f"{engine}: 4 source = 3 good + 1 quarantined" in result.stdout
    assert not Path("lake").exists()


@pytest.mark.skipif("spark" not in ENGINES, reason="TEST_ENGINES leaves Spark out")
def test_it_finds_the_last_digits_that_spark_computes_differently(spark):
    contract = contract_of({"x": "double"}, sql="SELECT x, power(x, 1.37) AS y FROM source")
    rows = "x\n" + "".join(f"{n / 7}\n" for n in range(1, 2000))

    result = compared(contract, "polars,spark", "--json", rows=rows)

    ours, theirs = json.loads(result.stdout)["rows"]
    assert result.exit_code == 1
    assert (ours["engine"], theirs["engine"], ours["columns"]) == ("polars", "spark", ["y"])
    assert 0 < ours["count"] == theirs["count"] < 1999


@pytest.mark.usefixtures("broken_polars")
def test_it_names_the_record_with_another_verdict():
    result = compared(contract_of(_FIELDS, {"small": "code = lower(code)"}), "polars,duckdb", "--json")

    found = json.loads(result.stdout)
    good, quarantined = found["rows"]
    assert (result.exit_code, found["agree"]) == (1, False)
    assert {"name": "rows that fail small", "values": {"polars": 0, "duckdb": 1}} in found["figures"]
    assert (good["engine"], good["rows"]) == ("polars", [{"id": 1, "email": "(personal data)", "code": "AB"}])
    assert (quarantined["engine"], quarantined["rows"][0]["_lakelogic_row"]) == ("duckdb", 1)
    assert quarantined["rows"][0]["_lakelogic_errors"] == ["Rule failed: small (code = lower(code))"]


@pytest.mark.usefixtures("broken_polars")
@pytest.mark.parametrize("options", [(), ("--json",)])
def test_it_shows_nothing_that_is_made_from_personal_data(options):
    sql = "SELECT *, lower(upper(email)) AS mailbox FROM source"

    result = compared(contract_of(_FIELDS, {"few": "id < 2"}, sql), "polars,duckdb", *options)

    assert result.exit_code == 1
    assert "mailbox" in result.output
    assert "example.org" not in result.output.lower()


@pytest.mark.usefixtures("broken_polars")
def test_it_names_the_step_that_removed_a_row():
    contract = contract_of(_FIELDS, transformations=[{"filter": {"sql": "code = lower(code)"}}])

    result = compared(contract, "polars,duckdb")

    assert "removed rows on duckdb but not on polars: 1" in result.stdout
    assert '"_lakelogic_removed_by": "filter' in result.stdout
    assert "example.org" not in result.output


@pytest.mark.usefixtures("broken_polars")
def test_a_warning_that_differs_is_a_difference():
    rule = {"name": "small", "sql": "code = lower(code)", "severity": "warning"}

    result = compared(contract_of(_FIELDS, quality={"row_rules": [rule]}), "polars,duckdb")

    assert result.exit_code == 1
    assert "small (warning, kept): 0 on polars, 1 on duckdb" in result.stdout


@pytest.mark.parametrize(
    ("engines", "message"),
    [("polars", "two or more"), ("polars,Polars", "two or more"), ("polars,sprak", "'spark'")],
)
def test_it_needs_two_known_engines(engines, message):
    result = compared(contract_of(_FIELDS), engines)

    assert result.exit_code == 2
    assert message in result.stderr
