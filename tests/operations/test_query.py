"""`lakelogic sql`."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from support.deliveries import Table, files_of_lake, folder_of, land, reading, run
from typer.testing import CliRunner

from lakelogic_dagster import query_project
from lakelogic_dagster.cli.app import app

PEOPLE = {"id": "integer!", "email": {"type": "string", "pii": True}, "city": "string"}


@pytest.fixture
def sql():
    records = ["1,ann@example.com,Oslo", "2,,Rome\x1b[2J", "3,cy@example.com,Oslo", "x,Oslo,di@example.com"]
    land("a", *records, header="id,email,city")
    folder = folder_of(Table("people", PEOPLE).run(), Table("later"))
    return lambda *words: CliRunner().invoke(
        app, ["sql", "--contract", folder, *words], catch_exceptions=False
    )


def test_it_prints_a_table_and_writes_nothing(sql):
    before = files_of_lake()

    done = sql("SELECT city, count(email) AS n FROM People GROUP BY ALL ORDER BY n DESC")

    assert done.output.splitlines() == [
        "city         n",
        "-----------  -",
        "Oslo         2",
        r"Rome\x1b[2J  0",
        "(2 rows)",
    ]
    assert "3 rows, of which 1 are shown" in sql("FROM people", "--limit", "1").output
    assert [row["table"] for row in json.loads(sql("--json").stdout)] == ["people", "people_quarantine"]
    assert files_of_lake() == before


def test_every_engine_gives_the_same_rows(sql, engine):
    query = "SELECT p.id, count(q.city) AS bad FROM people p CROSS JOIN people_quarantine q GROUP BY ALL"

    assert query_project(".", query, engine=engine).rows.to_pydict() == {"id": [1, 2, 3], "bad": [1, 1, 1]}


def test_personal_values_are_hidden_unless_asked_for(sql):
    queries = [
        "SELECT * FROM people",
        "WITH people AS (SELECT upper(email) AS contact FROM people) SELECT list(contact) FROM people",
        "SELECT city FROM people UNION ALL SELECT (SELECT max(email) FROM people)",
        "SELECT * FROM people_quarantine",
    ]
    for query in queries:
        done = sql(query, "--json")
        assert "example" not in done.output.lower() and "--show-personal" in done.stderr, query
        assert "example" in sql(query, "--json", "--show-personal").output.lower()

    assert sql("SELECT * FROM people WHERE email LIKE 'ann%'", "--output", "out.parquet").exit_code == 0
    assert pl.read_parquet("out.parquet").rows() == [(1, "[hidden]", "Oslo")]


def test_a_mistake_says_what_to_do(sql):
    mistakes = {
        "SELECT * FROM peple": "Did you mean 'people'",
        "SELECT cty FROM people": "Did you mean 'city'",
        "SELECT * FROM later": "no table 'later' yet",
        "DELETE FROM people": "it can only read",
        "COPY people TO 'out.csv'": "it can only read",
        "SELECT * FROM read_csv('in/a.csv')": "cannot read from",
    }
    for query, said in mistakes.items():
        done = sql(query)
        assert done.exit_code == 2 and said in " ".join(done.stderr.split()), query
    assert not Path("out.csv").exists()


def test_what_the_list_of_a_quarantine_hides_is_hidden_in_any_expression():
    fields = {
        "name": {"type": "string", "pii": True},
        "plan": {"type": "string", "accepted_values": ["plus"]},
    }
    land("a", "plus,Yan Blip", "Wim,wim@example.org", header="name,plan")
    folder = folder_of(Table("people", fields).run())
    found = query_project(folder, "SELECT plan, [plan] AS several, lower(plan) AS low FROM people_quarantine")
    assert not re.search("(?i)yan|wim", str(found.rows.to_pylist())) and "several" in found.hidden


def test_a_field_that_is_marked_later_is_hidden_downstream():
    table = Table("people", {"id": "integer", "phone": "string"})
    below = reading(
        table, fields={"id": "integer"}, transformations=[{"rename": {"from": "phone", "to": "tel"}}]
    )
    land("a", "1,call me", header="id,phone")
    run(table, below)
    table.edit(fields={"id": "integer", "phone": {"type": "string", "pii": True}})
    assert query_project(folder_of(table, below), "FROM next").hidden == ("tel",)


def test_a_loaded_file_is_not_overwritten(sql):
    assert "is an input of a contract" in sql("SELECT 1 AS x", "--output", "in/a.csv").output
