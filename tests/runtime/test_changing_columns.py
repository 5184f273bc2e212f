"""Columns that are renamed, come, go and change their types from one delivery to the next."""

import json

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support import column, reasons, rows, stored, write
from support.deliveries import INCREMENTAL, LANDING, ORDER, Table, files_of_lake, land, remove

from lakelogic_dagster import ContractError, SourceError

ALIASED = {"id": "integer!", "amount": {"type": "integer", "aliases": ["Total Due"]}}
MASKED = {"id": "integer!", "email": {"type": "string", "masking": "redact"}}
ID = {"id": "integer"}


def deliver(name, *records):
    write(f"in/{name}.jsonl", "".join(f"{json.dumps(one)}\n" for one in records))


@pytest.mark.parametrize("policy", ["allow", "drop", "quarantine"])
@pytest.mark.parametrize("is_one_run", [False, True])
def test_a_likely_rename_closes_a_gate_until_it_is_an_alias(policy, is_one_run):
    orders = Table(source=INCREMENTAL, primary_key=["id"], schema_policy={"unknown_fields": policy})
    land("a", "1,5")
    before = [] if is_one_run else orders.run().rows()
    land("b", "1,6", header="id,total_due")
    orders.refuses(r"b\.csv lacks 'amount' and has the new column 'total_due'.* aliases")
    assert (orders.rows(), orders.held()) == (before, [])
    assert "total_due" in orders.problems
    assert (orders.edit(fields=ALIASED).run().rows(), orders.problems) == ([(1, 6)], "")


@pytest.mark.parametrize(
    "edit", [{"fields": {**ORDER, "note": "string"}}, {"transformations": [{"drop": {"columns": ["note"]}}]}]
)
def test_a_new_column_that_is_no_rename_is_declared_or_dropped(edit):
    orders = Table()
    land("a", "1,5")
    orders.run()
    land("b", "2,x", header="id,note")
    orders.refuses("rename").edit(**edit).run()
    land("c", "3,7")
    assert orders.run().rows() == [(1, 5), (2, None), (3, 7)]


def test_a_column_that_only_comes_or_only_goes_is_no_rename():
    orders = Table()
    for name, record, header in [
        ("a", "1,5", "id,amount"),
        ("b", "2,6,x", "id,amount,note"),
        ("c", "3,y", "id,note"),
    ]:
        land(name, record, header=header)
        orders.run()
    assert orders.rows() == [(1, 5), (2, 6), (3, None)]


def test_a_rename_of_a_column_that_a_step_uses_closes_the_gate():
    orders = Table(transformations=[{"derive": {"field": "amount", "sql": "CAST(cents AS BIGINT)"}}])
    land("a", "1,5", header="id,cents")
    orders.run()
    land("b", "2,6", header="id,pence")
    orders.refuses("lacks 'cents' and has the new column 'pence'")
    land("b", "2", header="id")
    assert "'cents' is absent" in json.dumps(orders.run().report)


def test_an_overwritten_table_remembers_its_columns():
    orders = Table(materialization={"strategy": "overwrite"})
    land("a", "1,5")
    orders.run()
    land("a", "1,6", header="id,total")
    assert orders.refuses("rename").refuses("rename", full_refresh=True).rows() == [(1, 5)]


def test_a_renamed_personal_column_is_shown_nowhere(engine):
    people = Table(fields=MASKED, engine=engine)
    land("a", "1,kim@example.com", ",lee@example.com", header="id,email_address")
    people.refuses("email_address")
    assert not any(b"example.com" in content for content in files_of_lake().values())
    processor = people.processor
    good, bad = processor.run_source()
    assert "example.com" not in repr((rows(good), rows(bad), processor.last_report))
    assert "email_address" in processor.last_report["gates"][0]


def test_an_alias_is_read_as_its_field(processor):
    fields = {"amount": {"type": "decimal(6,2)", "aliases": "total"}, "id": "integer"}
    good, _ = processor(fields).run(write("in.csv", "TOTAL;id\n1,50;1\n"))
    assert [str(one) for one in column(good, "amount")] == ["1.50"]
    with pytest.raises(SourceError, match="both match"):
        processor(fields).run(write("in.csv", "total,amount\n1,1\n"))


def test_an_alias_stands_for_one_field():
    with pytest.raises(ContractError, match="already stands for the field 'id'"):
        Table(fields={"id": "integer", "key": {"type": "integer", "aliases": ["ID"]}}).run()


def test_an_alias_that_comes_after_its_column_needs_a_refresh():
    land("a", "1,5", header="id,total_due")
    orders = Table().run()
    assert "before 'Total Due' was an alias" in orders.edit(fields=ALIASED).run().problems
    assert (orders.run(full_refresh=True).rows(), orders.problems) == ([(1, 5)], "")


MOVES = [
    [[], [1], [2.5]],
    [None, 4, None],
    [7, 3.5, "x"],
    [{"kg": 7}, {"kg": 3.5, "unit": None}, {"unit": True}],
    [True, [1], {"a": 1}],
    [[None], [{"a": []}], [{"a": [1]}]],
    [2**53 + 1, 1.5],
    [{"url": "a"}, {"URL": "b"}],
]


@pytest.mark.slow
@pytest.mark.parametrize("values", MOVES, ids=map(json.dumps, MOVES))
@pytest.mark.parametrize("key", [[], ["id"]], ids=["append", "merge"])
def test_an_undeclared_column_gets_the_type_of_one_run(values, key):
    daily, fresh = (Table(name, ID, source=INCREMENTAL, primary_key=key) for name in ("daily", "fresh"))
    for number, value in enumerate(values):
        deliver(number, {"id": number, "x": value})
        assert daily.run().problems == ""
    fresh.run()
    assert stored("lake/daily") == stored("lake/fresh")


@pytest.mark.parametrize("cells", [("12345", "01234"), ("1.50", "x"), ("", "4"), ("TRUE", "1.50")])
def test_without_a_model_a_cell_is_as_in_one_run(cells):
    daily = Table("daily", None)
    for number, cell in enumerate(cells):
        land(number, f"{number},{cell}")
        daily.run()
    Table("fresh", None).run()
    assert stored("lake/daily") == stored("lake/fresh")


def test_types_move_alike_on_every_engine(engine):
    events = Table(fields=ID, engine=engine, source=INCREMENTAL, primary_key=["id"])
    deliver("a", {"id": 1, "tags": [], "code": 5})
    events.run()
    deliver("b", {"id": 2, "tags": [1], "code": "x"})
    assert events.run().rows("id", "tags", "code") == [(1, [], "5"), (2, [1], "x")]


def test_a_spelling_that_is_lost_with_its_file_is_reported():
    orders = Table(fields=None)
    land("a", "1,1.50")
    orders.run()
    remove("a")
    land("b", "2,x")
    assert orders.run().rows() == [(1, "1.5"), (2, "x")]
    assert "amount became text" in orders.run().problems


def test_a_column_of_another_tools_table_keeps_its_type():
    write_deltalake("lake/sample", pa.table({"id": [1], "amount": [5]}))
    orders = Table(fields=None)
    land("a", "2,6")
    orders.run()
    land("b", "3,x")
    orders.refuses("'amount' changing from integer to string")


LINES = {"id": "integer", "lines": "array<struct<sku: string, qty: integer>>"}
ORDERS = [
    {"id": 1, "lines": [{"sku": "A", "qty": 1}]},
    {"id": 2, "lines": [{"sku": "B", "qty": 2, "gift": True}]},
]


def as_file(kind, records):
    if kind == "jsonl":
        return write("in.jsonl", "\n".join(map(json.dumps, records)))
    cells = (f"{one['id']}\t{json.dumps(one['lines'])}\n" for one in records)
    return write("in.tsv", "id\tlines\n" + "".join(cells))


@pytest.mark.parametrize("kind", ["jsonl", "tsv"])
def test_an_undeclared_member_follows_unknown_fields(processor, kind):
    def run(policy):
        return processor(LINES, schema_policy={"unknown_fields": policy}).run(as_file(kind, ORDERS))

    assert column(run("allow").good, "lines") == [[{"sku": "A", "qty": 1, "gift": None}], ORDERS[1]["lines"]]
    assert column(run("drop").good, "lines") == [ORDERS[0]["lines"], [{"sku": "B", "qty": 2}]]
    good, bad = run("quarantine")
    assert (column(good, "id"), reasons(bad)) == ([1], [["Unknown fields present: lines.gift"]])


@pytest.mark.parametrize("kind", ["jsonl", "tsv"])
def test_a_mismatch_names_the_member(processor, kind):
    records = [{"id": 1, "lines": [{"sku": "A", "qty": 1}, {"sku": "B", "qty": "two"}]}]
    assert "(lines.qty does not fit)" in reasons(processor(LINES).run(as_file(kind, records)).bad)[0][0]


def test_an_undeclared_member_never_stops_a_table():
    orders = Table(fields={"id": "integer", "size": "struct<kg: integer>"})
    for number, size in enumerate([{"kg": 1}, {"kg": 2, "tag": 7}, {"kg": 3, "tag": "x"}, {"kg": 4}]):
        deliver(number, {"id": number, "size": size})
        orders.run()
    assert [size["tag"] for _, size in orders.rows("id", "size")] == [None, "7", "x", None]


def test_a_member_keeps_its_stored_spelling():
    orders = Table(fields={"id": "integer", "size": "struct<kg: integer>"})
    for number, size in enumerate([{"kg": 1, "url": "a"}, {"kg": 2, "URL": "b"}]):
        deliver(number, {"id": number, "size": size})
        orders.run()
    assert [size["url"] for _, size in orders.rows("id", "size")] == ["a", "b"]


@pytest.mark.parametrize("absent", [{"before": None}, {}])
def test_a_change_feed_may_lack_either_image(absent):
    feed = {
        **LANDING,
        "load_mode": "cdc",
        "flatten_nested": True,
        "cdc_op_field": "op",
        "cdc_delete_values": "d",
    }
    steps = [
        {"coalesce": {"field": "id", "sources": ["after_id", "before_id"]}},
        {"rename": {"from": "after_amount", "to": "amount"}},
    ]
    orders = Table(source=feed, primary_key=["id"], transformations=steps)
    inserts = [{"op": "c", "after": {"id": key, "amount": 5}, **absent} for key in (1, 2, 3)]
    deliver("a", *inserts[:2])
    assert orders.run().rows() == [(1, 5), (2, 5)]
    deliver("b", {"op": "d", "before": {"id": 1, "amount": 5}, "after": None})
    orders.run()
    deliver("c", inserts[2])
    assert orders.run().rows() == [(2, 5), (3, 5)]
    assert "before" not in [one["name"] for one in stored("lake/sample")[0]["fields"]]
