import datetime
import json
import time

import pytest
from support import contract_of, published, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataProcessor, GateError
from lakelogic_dagster.cli.app import app
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.ledger import manifests

FIELDS = {"id": "integer!", "at": "timestamp", "email": {"type": "string", "pii": True}}
WITHIN_A_DAY = {"freshness": {"threshold": "24h", "field": "at"}}


def ago(**length):
    return (datetime.datetime.now(datetime.UTC) - datetime.timedelta(**length)).isoformat()


def levels(processor):
    return {one["name"]: one for one in processor.last_report["service_levels"]}


def verdicts(processor):
    return {name: one["passed"] for name, one in levels(processor).items()}


def on_polars(fields=FIELDS, **keys):
    return DataProcessor(contract_of(fields, **keys))


def test_every_level_is_judged_on_the_good_rows_and_holds_nothing_back(processor):
    wanted = {
        **WITHIN_A_DAY,
        "row_count": {"min_rows": 3},
        "availability": {"threshold": 75, "field": "email"},
    }
    run = processor(FIELDS, service_levels=wanted, quality={"fail_pipeline_on_dataset_error": True})
    rows = [
        {"id": 1, "at": ago(hours=30), "email": "a@example.com"},
        {"id": 2, "at": ago(days=-400), "email": None},
        {"id": None, "at": ago(hours=1), "email": "c@example.com"},
    ]
    good, bad = run.run(rows)
    on_batch = levels(run)
    run.materialize(good, bad)
    for found in (on_batch, levels(run)):
        assert [one["passed"] for one in found.values()] == [False] * 3
        assert found["freshness"]["value"] == pytest.approx(30 * 3600, abs=900)
        assert found["freshness"]["detail"] == "the newest at is 1d 6h old, and may be 24h"
        assert (found["row_count"]["value"], found["availability"]["value"]) == (2, 0.5)
    assert (published("id"), run.last_report["dataset_rules"]) == ([1, 2], [])


def test_freshness_is_the_tables_whatever_the_batch():
    run = on_polars(service_levels=WITHIN_A_DAY, quarantine={"fail_on_quarantine": True})
    run.run([{"id": 1, "at": ago(days=3)}], materialize=True)
    with pytest.raises(GateError):
        run.run([{"id": 2, "at": ago(hours=1)}, {"id": None, "at": None}], materialize=True)
    assert verdicts(run) == {"freshness": False}
    run.run([{"id": 3, "at": ago(hours=1)}], materialize=True)
    assert verdicts(run) == {"freshness": True}
    for number in range(17):
        run.run([{"id": number, "at": ago(days=9)}], materialize=True)
    assert verdicts(run) == {"freshness": True}


def test_a_stale_table_is_noticed_without_new_input_and_the_command_line_says_so():
    write("in/a.csv", f"id,at\n1,{ago(hours=50)}\n")
    wanted = {**WITHIN_A_DAY, "row_count": {"min_rows": 1}}
    write("c.yaml", contract_of(FIELDS, source={"path": "in"}, service_levels=wanted))
    command = ["run", "--contract", "c.yaml", "--materialize"]
    first = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert [(one["name"], one["passed"]) for one in first["service_levels"]] == [
        ("freshness", False),
        ("row_count", True),
    ]
    second = CliRunner().invoke(app, command)
    assert second.exit_code == 0
    assert "no new input" in second.stdout
    assert "Service level missed: freshness (the newest at is 2d 2h old, and may be 24h)" in second.stdout
    assert "row_count" not in second.stdout


def test_without_a_field_only_a_load_of_good_rows_makes_a_table_fresh(monkeypatch):
    run = on_polars(service_levels={"freshness": "1h"})
    run.run([{"id": 1}])
    assert verdicts(run) == {}
    run.run([{"id": 1}], materialize=True)
    loaded = time.time()
    assert verdicts(run) == {"freshness": True}
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: loaded + 7200.5)
        run.run([{"id": None}], materialize=True)
    assert levels(run)["freshness"]["value"] > 7200
    assert levels(run)["freshness"]["detail"] == "the last load of rows is 2h old, and may be 1h"


@pytest.mark.parametrize(
    ("kind", "value", "passed"),
    [
        ("date", ago(days=1)[:10], True),
        ("date", ago(days=3)[:10], False),
        ("string", ago(hours=2), True),
        ("string", "yesterday", False),
        ("timestamp", None, False),
        ("timestamp", ago(minutes=-50), True),
        ("timestamp", ago(days=-2), False),
    ],
    # The values differ between the processes that share the tests.
    ids=["yesterday", "old day", "text", "no time", "null", "a little ahead", "far ahead"],
)
def test_which_times_count(kind, value, passed):
    run = on_polars({"id": "integer", "at": kind}, service_levels=WITHIN_A_DAY)
    for materialize in (False, True):
        run.run([{"id": 1, "at": value}], materialize=materialize)
        assert verdicts(run) == {"freshness": passed}


@pytest.mark.parametrize("format", ["delta", "parquet", "csv"])
def test_freshness_on_a_column_that_the_write_adds(format):
    wanted = {"freshness": {"threshold": "1h", "field": "_lakelogic_processed_at"}}
    run = on_polars(service_levels=wanted, lineage={"enabled": True}, materialization={"format": format})
    run.run([{"id": 1}], materialize=True)
    assert verdicts(run) == {"freshness": True}


def test_the_age_of_a_personal_time_is_not_shown():
    run = on_polars({"at": {"type": "timestamp", "pii": True}}, service_levels=WITHIN_A_DAY)
    for materialize in (False, True):
        run.run([{"at": ago(hours=30)}], materialize=materialize)
        found = levels(run)["freshness"]
        assert (found["passed"], found["value"]) == (False, None)
        assert "1d" not in found["detail"]


def test_a_misspelt_field_stops_the_run_before_anything_is_written():
    run = on_polars(service_levels={"freshness": {"threshold": "1h", "field": "att"}})
    with pytest.raises(ContractError, match=r"service_levels.freshness.field: .*'at'"):
        run.run([{"id": 1, "at": ago(hours=1)}], materialize=True)
    assert published("id") == []


@pytest.mark.parametrize(
    ("counted", "rows"), [("counts_good", 2), ("counts_source", 3), ("counts_quarantined", 1)]
)
def test_which_rows_are_counted(counted, rows):
    run = on_polars(service_levels={"row_count": {"min_rows": 2, "max_rows": 2, "check_field": counted}})
    run.run([{"id": 1}, {"id": 2}, {"id": None}])
    assert (levels(run)["row_count"]["value"], verdicts(run)) == (rows, {"row_count": rows == 2})


def test_an_empty_file_misses_its_row_count_and_uptime_only_describes():
    run = on_polars(service_levels={"row_count": {"min_rows": 1}, "availability": 99.9})
    run.run(write("empty.csv", "id\n"), materialize=True)
    assert verdicts(run) == {"row_count": False}
    assert run.contract.descriptive_keys()["service_levels"]["availability"] == {"threshold": "99.9"}


def test_overwriting_with_the_same_file_does_not_make_a_table_fresh():
    how = {"source": {"path": "a.csv"}, "materialization": {"strategy": "overwrite"}}
    run = on_polars(service_levels={"freshness": "1h"}, **how)
    loaded_at = []
    for text in ("id\n1\n", "id\n1\n", "id\n2\n"):
        write("a.csv", text)
        run.run_source(materialize=True)
        loaded_at.append(manifests.read(Lake.at().targets(run.contract).good.open()).facts.loaded_at)
    assert loaded_at[0] == loaded_at[1] < loaded_at[2]
