import csv
import json
import re
from pathlib import Path

import openpyxl
import pytest
from support import published, table, write
from support.quarantine import Shop
from typer.testing import CliRunner

from lakelogic_dagster import LakeLogicError, SourceError
from lakelogic_dagster.cli.app import app

AWKWARD = [
    *("=1+1", "+1", "-1-1", "@SUM(A1)", "\t=1", " =1", "007", "12345678901234567890", "1e5", "1.50", "1-2"),
    *(
        "TRUE",
        "Mar 4",
        "'=1",
        "'",
        "'s-Gravenhage",
        "#N/A",
        'a,"b";\r\nc',
        "_x000D_",
        "\x01",
        "é" * 40_000,
        "",
    ),
]


def lakelogic(verb, *options):
    return CliRunner().invoke(app, ["quarantine", verb, "--contract", "c.yaml", *options])


@pytest.fixture
def shop():
    shop = Shop()
    shop.deliver("a", "1,1", "2,-1", "3,x").run()
    shop.deliver("b", "4,-1", "5,\x1b[2J,5").run()
    write("c.yaml", shop.contract)
    return shop


@pytest.fixture
def awkward():
    shop = Shop(fields={"note": "string"})
    rows = [{"id": at, "qty": -1, "note": note, "=A1": "x"} for at, note in enumerate(AWKWARD)]
    shop.processor.run(rows, materialize=True)
    return shop.with_least(-5)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_an_export_comes_back_unchanged(awkward, ending):
    assert awkward.quarantine.export(f"rows.{ending}") == len(AWKWARD)
    report = awkward.quarantine.replay(f"rows.{ending}")
    assert (report.released, report.corrected) == (len(AWKWARD), 0)
    assert published("note") == sorted(AWKWARD)


@pytest.mark.parametrize("typed", ["=1+1", "#DIV/0!"])
def test_a_cell_without_a_value_is_no_correction(awkward, typed):
    awkward.quarantine.export("rows.xlsx")
    book = openpyxl.load_workbook("rows.xlsx")
    book.active["D3"] = typed
    book.save("rows.xlsx")
    with pytest.raises(SourceError, match="the formula in D3 has no value"):
        awkward.quarantine.replay("rows.xlsx")


def test_a_spreadsheet_takes_every_cell_of_an_export_as_text(awkward):
    awkward.quarantine.export("rows.xlsx")
    cells = [cell for row in openpyxl.load_workbook("rows.xlsx").active for cell in row]
    assert {(cell.data_type, cell.number_format) for cell in cells if cell.value} == {("s", "@")}
    assert {"=1+1", "007", "=A1"} <= {cell.value for cell in cells}
    awkward.quarantine.export("rows.csv")
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["note"] for row in rows[:14]] == [f"'{note}" for note in AWKWARD[:14]]
    assert (rows[15]["note"], rows[1]["id"], rows[0]["qty"], rows[0]["'=A1"]) == (AWKWARD[15], "1", "-1", "x")


def test_an_export_that_a_spreadsheet_saved_its_own_way_is_read():
    shop = Shop(fields={"note": "string"}, header="id,qty,note")
    shop.deliver("a", "1,1,a", "2,x,007", "3,x,=1+1", "4,x,é").run()
    shop.quarantine.export("rows.csv")
    rows = list(csv.reader(Path("rows.csv").read_text("utf-8-sig").splitlines()))
    with Path("rows.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [cell if cell != "x" else "5" for cell in row] for row in rows
        )
    assert shop.quarantine.replay("rows.csv").released == 3
    assert published("note") == ["007", "=1+1", "a", "é"]


def test_from_list_to_export_to_replay_to_discard(shop):
    listing = lakelogic("list", "--limit", "1").output
    assert listing.startswith(
        "4 active rows\n  2  enough\n  1  Type Mismatch: qty cannot be cast to integer\n"
    )
    assert '{"id": "2", "qty": "-1"}\n\n3 more.' in listing
    assert "\x1b" not in lakelogic("list").output
    assert (
        lakelogic("export", "--output", "fix.xlsx", "--source", "a.csv").output
        == "Saved 2 rows to fix.xlsx.\n"
    )
    book = openpyxl.load_workbook("fix.xlsx")
    book.active["D3"] = 3
    book.save("fix.xlsx")
    assert lakelogic("replay", "--corrections", "fix.xlsx").output == (
        "sample: 2 selected = 1 released + 1 still failing\n"
        "  1  released: published\n"
        "  1  failing: enough\n"
        "  Corrected records: 1.\n"
    )
    assert lakelogic("discard", "--rule", "enough", "--reason", "returns").output == "Discarded 2 rows.\n"
    discarded = json.loads(lakelogic("list", "--state", "discarded", "--json").output)
    assert [(row["record"]["id"], row["resolution"]) for row in discarded] == [
        ("2", "returns"),
        ("4", "returns"),
    ]
    assert json.loads(lakelogic("replay", "--json", "--engine", "duckdb").output)["counts"]["selected"] == 1
    assert shop.good == [(1, 1), (3, 3)]


def test_filters(shop):
    def found(**filters):
        return [(Path(row["source"]).stem, row["row"]) for row in shop.quarantine.list(**filters)]

    first, *_, last = shop.quarantine.list()
    assert found(rule="enough", source="b*") == [("b", 1)]
    assert (found(source="i*"), len(found(source="i*/*"))) == ([], 4)
    assert (found(rule="enoug"), found(rule="type mismatch: qty")) == ([], [("a", 3)])
    assert found(category="schema") == [("a", 3), ("b", 2)]
    assert found(run_id=last["run_id"]) == found(source="in/b.csv") == [("b", 1), ("b", 2)]
    assert found(before=last["quarantined_at"]) == [("a", 2), ("a", 3)]
    assert (found(row_ids=[first["row_id"]]), found(row_ids=[])) == ([("a", 2)], [])
    with pytest.raises(LakeLogicError, match="Did you mean 'rule'"):
        found(rules="enough")


# The arguments, the file of corrections, and the message.
BAD_USAGE = [
    ("discard --reason x", "", "Give filters, or else ask for all rows"),
    ("discard --reason x --rule=", "", "the filter 'rule' is empty"),
    ("discard --reason= --all-rows", "", "Give a reason"),
    ("discard --reason x --row-id nope", "", "no quarantined row has the id 'nope'"),
    ("list --state gone", "", "is not a state"),
    ("list --before soon", "", "is not a date or a time"),
    ("export --output rows.txt", "", "cannot tell the format"),
    ("replay --corrections none.csv", "", "there is no such file"),
    ("replay --corrections fix.csv", "id,qty\n2,2\n", "every row needs its _lakelogic_row_id"),
    (
        "replay --corrections fix.csv",
        "_lakelogic_row_id,qyt\nID,2\n",
        "no column 'qyt' .* Did you mean 'qty'",
    ),
    ("replay --corrections fix.csv", "_lakelogic_row_id,qty\nID,2\nID,3\n", "two values for 'qty'"),
    ("replay --corrections fix.csv", "_lakelogic_row_id,qty\nID,2\nID,2,2\n", "row 2 cannot be read"),
    ("replay --corrections fix.csv", "_lakelogic_row_id,qty\nID,2\nold-1,3\n", "has the id 'old-1'"),
    ("replay --corrections fix.xlsx", "no workbook", "it is not a whole .xlsx workbook"),
    ("replay --corrections fix.jsonl", "[1]", "line 1 is not a JSON object"),
]


def test_bad_usage_changes_nothing():
    shop = Shop()
    shop.processor.run([{"id": 2, "qty": -1}], materialize=True)
    write("c.yaml", shop.contract)
    before, key = table("sample_quarantine"), shop.ids[1]
    for arguments, corrections, message in BAD_USAGE:
        if corrections:
            write(arguments.split()[-1], corrections.replace("ID", key))
        result = lakelogic(*arguments.split())
        assert re.search(message, result.output), arguments
        assert (result.exit_code, table("sample_quarantine")) == (2, before), arguments
    for corrections in ({key: "2"}, [{"_lakelogic_row_id": key, "qty": 2}]):
        with pytest.raises(LakeLogicError, match="give a file, or"):
            shop.quarantine.replay(corrections)


def test_a_lake_without_the_quarantine_is_an_error():
    write("c.yaml", Shop().contract)
    assert "there is no quarantine here" in lakelogic("list").output
    assert not Path("lake").exists()


def test_the_quarantine_of_another_target():
    shop = Shop().deliver("a", "1,1", "2,-1")
    shop.run(materialize_target="lake/other")
    shop.with_least(-5).quarantine.of_target("lake/other").replay()
    assert published("id", of="other") == [1, 2]
