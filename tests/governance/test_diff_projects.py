"""Folders, revisions, whom a change reaches, and real rows."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from support import contract_of, write
from typer.testing import CliRunner

from lakelogic_dagster.cli.app import app

FIELDS = {"id": "integer!", "qty": {"type": "integer", "min": 1}, "price": "double", "state": "string"}
WITHOUT_RANGE = {**FIELDS, "qty": "integer"}


def orders(folder, fields=FIELDS, **keys):
    return write(f"{folder}/orders.yaml", contract_of(fields, dataset="orders", **keys))


def consumer(folder, name, consumes, *fields):
    said = {"consumes": consumes, "owner": f"{name}@example.com", "model": {"fields": list(fields)}}
    write(f"{folder}/consumers/{name}.yaml", said)


def chain(folder):
    """orders -> lines -> revenue, and a consumer of the last."""
    write(f"{folder}/_system.yaml", "landing: ./in\n")
    orders(folder, source={"path": "{landing}/*.csv"})
    steps = [{"filter": "state <> 'void'"}, {"derive": {"field": "total", "sql": "qty * price"}}]
    lines = contract_of(dataset="lines", source={"path": "table:orders"}, transformations=steps)
    write(f"{folder}/lines.yaml", lines)
    sql = "SELECT sum(total) AS revenue, count(*) AS n FROM source"
    revenue = contract_of({"revenue": "double", "n": "integer"}, sql=sql, dataset="revenue")
    write(f"{folder}/revenue.yaml", {**revenue, "source": {"path": "table:lines"}})
    consumer(folder, "board", "revenue", {"name": "revenue", "min": 0})


def edit(path, old, new):
    assert old in Path(path).read_text()
    write(path, Path(path).read_text().replace(old, new))


def run(*words):
    return CliRunner().invoke(app, ["diff", *map(str, words)], catch_exceptions=False)


def report(*words):
    done = run(*words, "--json")
    assert done.exit_code < 2, done.stderr
    found = json.loads(done.stdout)
    assert done.exit_code == (0 if found["passed"] else 1)
    return found


def git(*words):
    person = ["-c", "user.name=Data", "-c", "user.email=data@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *person, *words], check=True, capture_output=True)


def commit():
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "Contracts")


@pytest.mark.parametrize("files", [("old", "new"), ("old/orders.yaml", "new/orders.yaml")])
@pytest.mark.parametrize(
    ("old", "new", "reached"),
    [
        ("double", "int", {"lines": ["price", "total"], "revenue": ["revenue"], "board": ["revenue"]}),
        ("type: string", "type: string\n    max_length: 4", {"lines": ["state"]}),
        ("type: string", "type: string\n    description: New.", {}),
    ],
)  # fmt: skip
def test_a_change_reaches_downstream_through_column_lineage(files, old, new, reached):
    chain("old")
    chain("new")
    edit("new/orders.yaml", old, new)
    (change,) = [one for one in report(*files)["changes"] if one["contract"] == "orders"]
    assert {one["name"]: one["columns"] for one in change["reaches"]} == reached


def test_a_column_that_is_only_filtered_on_or_looked_up_is_reached():
    for folder, fields in (("old", FIELDS), ("new", {**FIELDS, "state": "integer"})):
        orders(folder, fields)
        sql = "SELECT id FROM source WHERE state = '1'"
        write(f"{folder}/a.yaml", contract_of(sql=sql, dataset="a", source={"path": "table:orders"}))
        lookup = {"field": "how", "reference": "o", "on": "k", "key": "id", "value": "state"}
        links = [{"name": "o", "table": "orders"}]
        write(f"{folder}/b.yaml", contract_of(dataset="b", links=links, transformations=[{"lookup": lookup}]))
    change = next(one for one in report("old", "new")["changes"] if one["contract"] == "orders")
    assert {one["name"]: one["columns"] for one in change["reaches"]} == {"a": [], "b": ["how"]}


@pytest.mark.parametrize(
    ("theirs", "downstream", "level"),
    [
        (None, [], "major"),
        ("price", [], "minor"),
        ({"name": "qty", "type": "integer"}, [], "minor"),
        ({"name": "qty", "required": True}, [], "minor"),
        ({"name": "qty", "min": 0}, [], "major"),
        (None, [{"columns_used": ["price"]}], "minor"),
        (None, [{"columns_used": ["qty"]}], "major"),
        ("price", [{}], "major"),
    ],
)
def test_removing_a_rule_is_minor_only_if_no_declared_consumer_relies_on_it(theirs, downstream, level):
    entries = [{"type": "report", "name": "weekly", **entry} for entry in downstream]
    for folder, fields in (("old", FIELDS), ("new", WITHOUT_RANGE)):
        orders(folder, fields, downstream=entries)
        if theirs:
            consumer(folder, "finance", "orders", theirs)
    assert report("old", "new")["level"] == level


def test_a_rule_may_be_loosened_as_far_as_its_consumer_allows():
    for folder, least in (("old", 1), ("near", 0), ("far", -1)):
        orders(folder, {**FIELDS, "qty": {"type": "integer", "min": least}})
        consumer(folder, "finance", "orders", {"name": "qty", "min": 0})
    assert report("old", "near")["level"] == "minor"
    assert report("old", "far")["changes"][0]["description"].endswith("Relied on by finance.")


def test_a_consumer_that_lies_where_a_run_would_refuse_it_is_still_reached():
    for folder, fields in (("old", FIELDS), ("new", WITHOUT_RANGE)):
        orders(f"{folder}/silver", fields)
        consumer(f"{folder}/teams", "finance", "orders", {"name": "qty", "min": 0})
    assert [one["name"] for one in report("old", "new")["changes"][0]["reaches"]] == ["finance"]


def test_a_consumer_further_down_or_one_that_was_just_removed_still_counts():
    chain("old")
    consumer("old", "finance", "orders", "id")
    shutil.copytree("old", "new")
    Path("new/consumers/board.yaml").unlink()
    edit("new/orders.yaml", "min: 1", "description: Any.")
    said = [change["description"] for change in report("old", "new")["changes"]]
    assert (
        said[0].endswith("Relied on by board.") and "The contract of the consumer board was removed." in said
    )


def test_the_text_and_the_markdown_name_whom_a_removed_field_breaks():
    orders("old")
    orders("new", {"id": "integer!", "a|<b>": "date", "qty": FIELDS["qty"], "state": "string"})
    for folder in ("old", "new"):
        consumer(folder, "finance", "orders", "price")
    done = run("old", "new")
    assert (done.exit_code, done.stdout.splitlines()) == (
        1,
        [
            "orders 1.0.0: major",
            "  major  The field price was removed.",
            "         Reaches the consumer finance (price), contact finance@example.com",
            "  minor  The field a|<b> was added (date).",
            "         Warning: This can reject rows that pass today.",
            "  Will not load: new/consumers/finance.yaml:5: model.fields[0]: orders does not offer the field "
            "'price'. The consumer finance depends on this. Contact finance@example.com.",
            "  The version is still 1.0.0, and a major change needs at least 2.0.0.",
        ],
    )
    assert (
        r"| minor | The field a\|\<b\> was added (date). **This can" in run("old", "new", "--markdown").stdout
    )


def test_no_version_makes_up_for_a_broken_consumer():
    orders("old")
    orders("new", {"id": "integer!"}, version="2.0.0")
    assert report("old", "new")["passed"]
    for folder in ("old", "new"):
        consumer(folder, "finance", "orders", "price")
    assert not report("old", "new")["passed"]


@pytest.mark.parametrize(
    ("now", "keys", "said"),
    [
        ([], {}, " No longer allowed: “void”."),
        (["gone"], {}, " No longer allowed: “void”. Newly allowed: “gone”."),
        (["void", "gone"], {}, " Newly allowed: “gone”."),
        ([], {"pii": True}, "41 listed values."),
    ],
)
def test_allowed_values_that_go_or_come_are_named_unless_personal(now, keys, said):
    usual = [f"state {number}" for number in range(40)]
    for folder, values in (("old", ["void"]), ("new", now)):
        orders(folder, {"state": {"type": "string", "accepted_values": [*usual, *values], **keys}})
    assert report("old", "new")["changes"][0]["description"].endswith(said)


def test_contracts_come_go_and_are_renamed():
    write("old/gone.yaml", contract_of(dataset="gone", info={"status": "deprecated"}))
    write("old/a.yaml", contract_of(dataset="before"))
    write("new/a.yaml", contract_of(dataset="after", version="2.0.0"))
    write("new/fresh.yaml", contract_of(dataset="fresh"))
    orders("old")
    orders("new/moved")
    found = report("old", "new")
    levels = {one["name"]: one["level"] for one in found["contracts"]}
    assert found["passed"] and levels == {"after": "major", "fresh": "minor", "gone": "major"}
    assert "status 'deprecated'" in report("new", "old")["contracts"][-1]["problem"]


def test_a_revision_is_read_with_its_defaults_links_and_code(monkeypatch):
    chain("contracts")
    write("contracts/code/clean.py", "def run(rows, **more):\n    return rows\n")
    write(
        "contracts/x.yaml",
        contract_of(dataset="x", external_logic={"type": "python", "path": "code/clean.py"}),
    )
    write("elsewhere/y.txt", contract_of(dataset="y"))
    Path("contracts/y.yaml").symlink_to("../elsewhere/y.txt")
    commit()
    assert run("main").stdout == "No change.\n"
    edit("contracts/code/clean.py", "return rows", "return rows.head(1)")
    edit("contracts/orders.yaml", "min: 1", "min: 2")
    write("contracts/z.yaml", contract_of(dataset="z"))
    assert {one["name"] for one in report("HEAD", "contracts")["contracts"]} == {"orders", "x", "z"}
    assert report("main", "contracts/z.yaml")["level"] == "minor"
    commit()
    assert len(report("HEAD~1", "HEAD")["contracts"]) == 3
    monkeypatch.chdir("contracts")
    for old in ("HEAD~1", "HEAD~1:contracts/orders.yaml", "HEAD~1:./orders.yaml"):
        assert [change["level"] for change in report(old, "orders.yaml")["changes"]] == ["patch"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["nowhere", "contracts"], "'nowhere' is no file, no folder and no revision"),
        (["--", "--output=made", "contracts"], "no revision"),
        (["main; touch made", "contracts"], "no revision"),
        (["main:typo", "contracts"], "has no contracts at"),
        (["contracts/orders.yaml", "contracts"], "two of a kind"),
        (["main", "contracts"], "main:contracts/orders.yaml:"),
        (["contracts", "contracts", "--json", "--markdown"], "Choose one"),
    ],
)
def test_bad_usage_exits_2(words, said):
    orders("contracts", nonsense=1)
    commit()
    orders("contracts")
    done = run(*words)
    assert (done.exit_code, Path("made").exists()) == (2, False) and said in done.stderr


def test_real_rows_show_which_verdicts_change_and_no_value(engine):
    write("in.csv", "id,qty,state\n1,1,ok\n2,0,ok\n3,7,ok\n4,2,void\n5,secret,ok\n")
    write("contracts/states.csv", "state\nok\nvoid\n")
    known = {"referential_integrity": {"field": "state", "reference": "states", "key": "state"}}
    keys = {"links": [{"name": "states", "path": "states.csv"}], "quality": {"row_rules": [known]}}
    orders("contracts", **keys)
    commit()
    keys["quality"]["dataset_rules"] = [{"row_count_between": {"min": 3}}]
    fields = {**FIELDS, "qty": {"type": "integer", "max": 5}}
    orders("contracts", fields, transformations=[{"filter": "state <> 'void'"}], **keys)
    found = report("main", "--source", "in.csv", "--engine", engine)["verdicts"]
    assert [
        (one["was"], one["now"], one["first_records"][0]["row"], [*one["reasons"]])
        for one in found["changed"]
    ] == [
        ("good", "quarantined", 3, ["qty_range"]),
        ("good", "removed", 4, ["filter"]),
        ("quarantined", "good", 2, ["qty_range"]),
    ]
    assert found["dataset_rules"] == [{"name": "row_count_between", "old_passed": None, "new_passed": False}]
    assert "secret" not in json.dumps(found) and not Path("lake").exists()


def test_real_rows_in_words():
    write("in.csv", "id,qty\n1,0\n2,1\n")
    done = run(orders("old", WITHOUT_RANGE), orders("new"), "--source", "in.csv")
    assert "  1 good would be quarantined (qty_range: 1): in.csv record 1\n" in done.stdout
