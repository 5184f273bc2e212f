"""Anomaly rules over days of loads."""

import datetime
import itertools
from pathlib import Path

import dagster as dg
import pytest
from support import contract_of, write
from support.deliveries import DATABASE, LANDING, REPLACED, Table, folder_of, in_database, land, reading
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataProcessor, LakeResource, build_contract_assets, undo_load
from lakelogic_dagster.cli.app import app

MONDAY = datetime.date(2024, 1, 1)
IDS = itertools.count()


def watching(*rules, gate=False):
    anomalies = [{"anomaly": one if isinstance(one, dict) else {"of": one}} for one in rules]
    return {"quality": {"dataset_rules": anomalies, "fail_pipeline_on_dataset_error": gate}}


def arrive(day, rows, amount=5, bad=0):
    """A number is a day from `MONDAY`, and text is a file's name."""
    name = day if isinstance(day, str) else f"orders_{MONDAY + datetime.timedelta(day)}"
    land(name, *(f"{next(IDS)},{'x' if at < bad else amount}" for at in range(rows)))


def learned(table, days=range(14)):
    for day in days:
        arrive(day, 40 + day % 3)
    return table.run()


def said(table):
    return " ".join(one["detail"] for one in table.report["dataset_rules"])


@pytest.mark.slow
def test_it_learns_for_seven_loads_and_then_shows_its_range(engine):
    average = {"of": {"sql": "avg(amount)"}}
    table = Table(engine=engine, **watching("source_rows", "good_rows", "quarantine_ratio", average))
    for load in range(7):
        arrive(f"part{load}", 40 + load % 3)
        assert table.run().rules_passed == [True] * 4
        assert f"still learning, with {load} of the 7" in said(table)

    arrive("part7", 41, amount=50, bad=30)

    assert table.run().rules_passed == [True, False, False, False]
    assert table.report["dataset_rules"][1] == {
        "name": "good_rows_anomaly",
        "value": 11,
        "passed": False,
        "severity": "error",
        "detail": "the number of good rows is 11, and 28 to 60 was expected",
        "expected_min": 28,
        "expected_max": 60,
    }


def test_a_new_rule_learns_from_the_ledger_and_knows_weekends_by_the_files_names():
    for day in range(21):
        arrive(day, 12 if day % 7 > 4 else 40)
    table = Table().run().edit(**watching("good_rows"))

    for day, rows in ((21, 12), (26, 12), (27, 40)):
        arrive(day, rows)
        assert table.run().rules_passed == [day == 26]


def test_catching_up_and_backfills_are_no_anomalies_and_do_not_move_the_level():
    table = learned(Table(**watching("good_rows")))
    for day in (14, 15, 16):
        arrive(day, 40)
    assert table.run().rules_passed == [True]
    for day in range(-400, -380):
        arrive(day, 4)
    assert table.run().rules_passed == [True]

    for day, rows in ((17, 40), (18, 4), (19, 40)):
        arrive(day, rows)

    assert table.run().rules_passed == [False]
    assert "good rows in orders_2024-01-19.csv is 4" in said(table)


@pytest.mark.slow
def test_undone_and_corrected_loads_are_forgotten():
    table = learned(Table(source=REPLACED, **watching("good_rows")))
    for day in range(14, 20):
        arrive(day, 4)
    run = table.run().report["run_id"]
    undo_load(folder_of(table), run_id=run, reason="a broken export")

    arrive(20, 4)
    assert table.run().rules_passed == [False]
    arrive(20, 40)
    assert table.run().rules_passed == [True]


@pytest.mark.slow
def test_a_gate_stays_closed_until_a_person_accepts_the_change():
    table = learned(Table(**watching("good_rows", gate=True)))
    for day in (14, 15, 16, 17):
        arrive(day, 100)
        table.refuses("good_rows_anomaly failed")
    table.refuses("like 3 other loads here.*severity at warning")

    arrive(18, 100)

    table.refuses("like 3 other loads here")
    since = {"of": "good_rows", "since": MONDAY + datetime.timedelta(14)}
    assert table.edit(**watching(since, gate=True)).run().report["counts"]["good"] == 500


def test_a_change_that_is_caught_up_on_in_one_run_alarms_once():
    table = learned(Table(**watching("good_rows")))
    for day in range(14, 20):
        arrive(day, 10)
    assert table.run().rules_passed == [False]
    arrive(20, 10)
    assert table.run().rules_passed == [True]


def test_a_batch_that_another_gate_holds_back_is_not_called_usual():
    table = learned(Table(**watching("good_rows")))
    arrive(13, 3)
    assert table.refuses("on_rewrite").rules_passed == []


def test_late_rows_of_a_dated_file_count_with_its_day():
    table = learned(Table(**watching("good_rows", gate=True)))
    with Path(f"in/orders_{MONDAY + datetime.timedelta(13)}.csv").open("a") as file:
        file.write("900001,5\n900002,5\n")
    assert table.run().rules_passed == [True] and "is 43" in said(table)


def test_since_starts_the_learning_again_and_direction_watches_one_side():
    table = learned(
        Table(
            **watching({"of": "good_rows", "direction": "down"}, {"of": "good_rows", "since": "2024-01-13"})
        )
    )

    arrive(14, 400)

    assert table.run().rules_passed == [True, True]
    assert "at least 28 was expected" in said(table) and "with 2 of the 7" in said(table)


@pytest.mark.slow
def test_a_table_that_reads_all_files_again_judges_the_new_one_and_a_rerun_stays_failed():
    table = learned(
        Table(primary_key=["id"], source={**LANDING, "load_mode": "full"}, **watching("good_rows"))
    )
    arrive(14, 4)

    assert table.run().rules_passed == table.run().rules_passed == [False]
    assert table.run(full_refresh=True).rules_passed == [False] and "no new load" in said(table)


def test_runs_that_publish_nothing_compare_and_learn_nothing():
    table = learned(Table(**watching("source_rows", "good_rows")))
    arrive(14, 4)

    assert table.run(dry_run=True).rules_passed == [False, False]
    assert table.run(materialize=False).rules_passed == [False]
    assert "good_rows_anomaly was not checked" in table.report["notes"][0]
    assert table.run([{"id": 1}], materialize=False).rules_passed == [False, False]
    assert table.run(sample=3, materialize=False).rules_passed == []


@pytest.mark.slow
def test_snapshots_of_a_database():
    table = Table(source=DATABASE, **watching("good_rows", gate=True))
    for load in range(8):
        in_database(*((at, load) for at in range(50 + load)))
        table.run()

    in_database((1, 1))

    table.refuses("good rows is 1, and")
    assert len(table.rows()) == 57


@pytest.mark.slow
def test_a_table_downstream_is_not_alarmed_when_it_reads_everything_again():
    upstream = Table("orders")
    table = reading(
        upstream, load_mode="incremental", materialization={"strategy": "append"}, **watching("good_rows")
    )
    for day in range(9):
        arrive(day, 40)
        upstream.run(), table.run()
    undo_load(folder_of(upstream, table), source="orders_2024-01-02.csv", reason="wrong")

    assert table.run().rules_passed == [True] and table.report["counts"]["good"] > 200
    arrive(9, 4)
    upstream.run()
    assert table.run().rules_passed == [False]


@pytest.mark.slow
def test_partitions_in_any_order():
    sizes = {MONDAY + datetime.timedelta(day): 4 if day == 9 else 40 for day in range(10)}
    land("all", *(f"{next(IDS)},{day}" for day, rows in sizes.items() for _ in range(rows)), header="id,day")
    source = {**LANDING, "partition": {"field": "day", "start_date": str(MONDAY)}}
    table = Table(fields={"id": "integer", "day": "date"}, source=source, **watching("good_rows"))
    days = [str(day) for day in sizes]

    verdicts = [table.run(partition=day).rules_passed for day in (*days[7::-1], days[9], days[8], days[9])]

    assert verdicts == [[True]] * 8 + [[False], [True], [False]]


@pytest.mark.slow
def test_a_partition_for_which_nothing_arrived():
    source = {**LANDING, "partition": {"format": "%Y-%m-%d", "start_date": str(MONDAY)}}
    table = Table(source=source, **watching("good_rows"))
    for day in range(1, 8):
        land("a", *(f"{next(IDS)},5" for _ in range(40)), folder=f"in/2024-01-0{day}")
        table.run(partition=f"2024-01-0{day}")

    assert table.run(partition="2024-01-08").rules_passed == [False] and "good rows is 0" in said(table)


@pytest.mark.slow
def test_the_check_in_dagster_shows_the_range_and_stays_failed_without_new_input():
    table = learned(Table(**watching("good_rows")))
    arrive(14, 4)
    assets = build_contract_assets(write("sample.yaml", table.contract))

    def check():
        result = dg.materialize([assets], resources={"lake": LakeResource(root="lake")}, instance=instance)
        return next(one for one in result.get_asset_check_evaluations() if "anomaly" in one.check_name)

    with dg.DagsterInstance.ephemeral() as instance:
        first, second = check(), check()

    figures = [first.metadata[key].value for key in ("value", "expected_min", "expected_max")]
    assert (first.passed, second.passed, figures) == (False, False, [4, 28, 60])


def test_the_review_pages_draw_it():
    table = learned(Table(**watching("good_rows")))
    arrive(14, 4)
    write("contracts/sample.yaml", table.run().contract)

    done = CliRunner().invoke(app, ["docs", "contracts", "--output", "site", "--lake", "lake"])

    page = next(Path("site").rglob("sample.html")).read_text()
    assert done.exit_code == 0 and "The number of good rows in a load is in the range" in page
    assert [page.count(f'<circle class="{kind}"') for kind in ("usual", "anomaly")] == [14, 1]
    assert page.count('<rect class="expected"') == 1


@pytest.mark.parametrize(
    ("of", "message"),
    [
        ("good_row", "Did you mean 'good_rows'"),
        ({"query": "1"}, "a query as in"),
        ({"sql": "count(*) > 0"}, "follows a number"),
        ({"sql": "max(salary)"}, "cannot be made from 'salary'"),
    ],
)
def test_a_figure_that_cannot_be_followed_is_refused(of, message):
    with pytest.raises(ContractError, match=message):
        DataProcessor(contract_of({"salary": {"type": "integer", "pii": True}}, **watching({"of": of})))
