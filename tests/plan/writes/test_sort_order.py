"""Rows are ordered by what their text spells, never by how it is spelled."""

import datetime
import itertools
import random
from decimal import Decimal

import pytest
from support import column, reasons, rows, write
from support.deliveries import INCREMENTAL, Table, land

from lakelogic_dagster import ContractError

LATEST = [{"deduplicate": {"on": ["id"], "sort_by": ["rev"]}}]
VALUE = {"id": "integer", "v": "string"}
FEED = {"type": "landing", "path": "in", "load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": ["d"]}


def changes(position="pos", types=None, **keys):
    fields = {**VALUE, "op": "string", **(types or {"pos": "string"})}
    return Table(fields=fields, source={**FEED, "cdc_timestamp_field": position}, primary_key=["id"], **keys)


def history(position="pos", types=None, **keys):
    return changes(position, types, materialization={"strategy": "scd2"}, **keys)


def test_an_undeclared_sort_column_is_sorted_as_what_it_spells(processor):
    pairs = [
        ("9", "10"),
        ("-10", "-9"),
        ("-0.5", "0"),
        ("999", "1.0e3"),
        ("N/A", "-1"),
        (" 9.50", "9.6 "),
        ("2024-3-9", "2024-3-10"),
        ("2024-03-04T12:00:00+05:00", "2024-03-04T08:00:00Z"),
        ("20240304", "2024-03-05"),
        ("20240131", "20240132"),
        ("00ff", "0100"),
        ("apple", "pear"),
        ("0100", "0a00"),
        ("2024-03-05 10:00", "20240306"),
        ("0/FFFFF8", "0/1000028"),
        ("1.9.0", "1.10.0"),
        ("-", "1"),
        ("unknown", "1"),
    ]
    lines = (f"{key},new,{new}\n{key},old,{old}\n" for key, (old, new) in enumerate(pairs))
    good, _ = processor(VALUE, transformations=LATEST).run(write("in.csv", "id,v,rev\n" + "".join(lines)))
    assert column(good, "v") == ["new"] * len(pairs)


def test_numbers_of_any_length_sort_as_decimals_do(processor):
    chance = random.Random(1)

    def number():
        whole, fraction = ("".join(chance.choices("019", k=chance.choice([0, 1, 2, 45]))) for _ in range(2))
        return f"{chance.choice(['', '-', '+'])}{whole or 0}.{fraction}"

    groups = [[number() for _ in range(4)] for _ in range(100)]
    given = [{"id": key, "rev": one} for key, group in enumerate(groups) for one in group]
    good, _ = processor({"id": "integer"}, transformations=LATEST).run(given)
    assert list(map(Decimal, column(good, "rev"))) == [max(map(Decimal, group)) for group in groups]


@pytest.mark.parametrize("old, new", [("9", "10"), ("2024-3-9", "2024-3-10"), ("MX", "NA")])
def test_sql_sorts_an_undeclared_column_alike(processor, old, new):
    file = write("in.csv", f"id,v,rev\n1,new,{new}\n1,old,{old}\n1,none,N/A\n")
    sql = """
        WITH latest AS (
            SELECT * FROM source QUALIFY row_number() OVER (PARTITION BY id ORDER BY rev DESC) = 1
        )
        SELECT id, arg_max(v, rev) AS v, min(rev) AS least, max(rev) AS most, any_value(top) AS top
        FROM source JOIN (SELECT id, v AS top FROM latest) USING (id) GROUP BY id
    """
    (row,) = rows(processor(VALUE, sql=sql).run(file).good)
    assert row == {"id": 1, "v": "new", "least": old, "most": new, "top": "new"}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM (SELECT * FROM source) ORDER BY rev DESC LIMIT 1",
        "SELECT DISTINCT id, rev FROM source ORDER BY rev DESC LIMIT 1",
        "SELECT DISTINCT ON (id) id, rev FROM source ORDER BY id, 2 DESC",
        "SELECT rev FROM source GROUP BY rev ORDER BY rev DESC LIMIT 1",
    ],
)
def test_a_query_is_ordered_as_an_undeclared_column_spells(sql):
    land("a", "1,10", "1,9", header="id,rev")
    assert Table(fields={"id": "integer"}, sql=sql).run().rows("rev") == ["10"]


def test_undeclared_columns_are_compared_as_what_they_spell():
    land("a", "1,9,10", "2,10,9", header="id,low,high")
    steps = [{"derive": {"field": "most", "sql": "greatest(low, high)"}}]
    orders = Table(fields={"id": "integer"}, rules={"in_order": "low <= high"}, transformations=steps).run()
    assert (orders.rows("id", "most"), orders.held()) == ([(1, "10")], [2])


def test_a_field_that_is_declared_as_text_sorts_as_text(processor):
    given = [{"id": 1, "rev": "9"}, {"id": 1, "rev": "10"}]
    good, _ = processor({"id": "integer", "rev": "string"}, transformations=LATEST).run(given)
    assert column(good, "rev") == ["9"]


@pytest.mark.parametrize(
    "written",
    [
        "12/31/2023 10:00",
        "31.12.2023",
        "3 Feb 2024",
        "1,200",
        "9:05",
        "$9",
        "2024-03-04 01:00 PM",
        "Mon, 04 Mar 2024 10:00:00 GMT",
        "Dec 2023",
    ],
)
@pytest.mark.parametrize("steps", [LATEST, [{"sql": "SELECT * FROM source ORDER BY rev DESC LIMIT 1"}]])
def test_a_spelling_with_no_known_order_asks_for_a_type(written, steps):
    land("a", f'1,x,"{written}"', header="id,v,rev")
    _, bad = Table(fields=VALUE, transformations=steps).processor.run_source()
    assert "declare it as a field" in reasons(bad)[0][0]


def test_duplicates_of_other_deliveries_are_sorted_alike(engine):
    orders = Table(fields=VALUE, transformations=LATEST, engine=engine)
    land("a", "1,new,10", "2,old,9", header="id,v,rev")
    orders.run()
    land("b", "1,old,9", "2,new,10", header="id,v,rev")
    assert orders.run().rows("v") == ["new", "new"]


POSITIONS = {
    "log": ("0/FFFFF8", "0/1000028", "1/0"),
    "decimals": ("9" * 40, "1" + "0" * 40 + ".0000000001", "1" + "0" * 40 + ".0000000002"),
    "like dates": ("19991231", "19991232", "20000101"),
    "hex": ("00001e10", "00002000", "0000A000"),
    "hex in parts": ("00000025:000000f8:0003", "00000025:00000448:0001", "00000026:00000001:0001"),
    "times": ("2024-03-04T12:00:00+05:00", "2024-03-04 08:00:00", "2024-3-10"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", POSITIONS)
@pytest.mark.parametrize("make", [changes, history])
def test_a_position_in_text_is_ordered_as_what_it_spells(kind, make):
    first, second, third = POSITIONS[kind]
    table = make()
    land("a", f"1,c,u,{third}", f"1,a,u,{first}", f"2,,d,{second}", header="id,v,op,pos")
    table.run()
    land("b", f"1,b,u,{second}", f"2,a,u,{first}", header="id,v,op,pos")
    if make is changes:
        assert table.run().rows("id", "v") == [(1, "c")]
    else:
        versions = table.run().rows("id", "_version", "v", "is_current")
        assert versions == [(1, 1, "a", False), (1, 2, "b", False), (1, 3, "c", True), (2, 1, "a", False)]


def test_positions_are_ordered_alike_on_every_engine(engine):
    land("a", "1,b,u,0/1000028,2", "1,c,u,0/1000028,10", "1,a,u,0/FFFFF8,99", header="id,v,op,pos,n")
    table = history(["pos", "n"], {"pos": "string", "n": "integer"}, engine=engine)
    assert table.run().rows("_version", "v") == [(1, "a"), (2, "b"), (3, "c")]


@pytest.mark.parametrize("pair", [("12/31/2023 10:00", "01/02/2024 10:00"), ("ff", "100"), ("7", "0/A")])
def test_a_position_with_no_known_order_closes_a_gate(pair):
    land("a", *(f"1,x,u,{one}" for one in pair), header="id,v,op,pos")
    assert changes().refuses("'pos' is text whose order is not known").rows("v") == []


def test_a_position_of_another_kind_than_the_stored_ones_closes_a_gate():
    table = changes()
    land("a", "1,x,u,0/A", header="id,v,op,pos")
    table.run()
    land("b", "1,y,u,2024-03-04", header="id,v,op,pos")
    assert table.refuses("order is not known").rows("v") == ["x"]


def test_a_merge_is_ordered_by_several_columns():
    land("a", "1,new,u,7,2", "1,old,u,7,1", "1,older,u,6,9", header="id,v,op,tx,n")
    assert changes(["tx", "n"], {"tx": "integer", "n": "integer"}).run().rows("v") == ["new"]


@pytest.mark.slow
def test_a_history_by_an_integer_is_the_same_in_any_order_of_arrival():
    files = {
        "2024-03-01": ["1,a,u,1", "1,b,u,9"],
        "2024-03-02": ["1,b,u,10", "1,,d,11"],
        "2024-03-03": ["1,a,u,12"],
    }
    day = datetime.datetime
    for number, order in enumerate(itertools.permutations(files)):
        table = history(types={"pos": "integer"}, name=f"t{number}")
        table.edit(source={**FEED, "path": table.name, "cdc_timestamp_field": "pos"})
        keys = {}
        for name in order:
            land(name, *files[name], header="id,v,op,pos", folder=table.name)
            assert all(keys.setdefault(key, v) == v for key, v in table.run().rows("_sk", "v"))
        assert len(set(table.rows("_sk"))) == 3
        assert table.rows("pos", "v", "effective_from", "effective_to") == [
            (1, "a", day(1900, 1, 1), day(2024, 3, 1)),
            (9, "b", day(2024, 3, 1), day(2024, 3, 2)),
            (12, "a", day(2024, 3, 3), day(9999, 12, 31)),
        ]


def test_changes_at_one_time_are_all_versions_where_a_second_column_orders_them():
    land("a", "1,b,u,2024-03-04,2", "1,a,u,2024-03-04,1", header="id,v,op,at,n")
    table = history(["at", "n"], {"at": "timestamp", "n": "integer"}).run()
    assert table.rows("v", "effective_to") == [
        ("a", datetime.datetime(2024, 3, 4)),
        ("b", datetime.datetime(9999, 12, 31)),
    ]


@pytest.mark.parametrize("positions", [("at", "n"), ("n", "at")])
def test_another_kind_of_position_leaves_the_stored_versions_alone(positions):
    types = {"at": "timestamp", "n": "integer"}
    land("a", "1,a,u,2024-03-04,1", "1,b,u,2024-03-05,1", header="id,v,op,at,n")
    before = history(positions[0], types).run().rows("v", "_sk")
    land("b", "1,c,u,2024-03-06,3", header="id,v,op,at,n")
    assert history(positions[1], types).refuses("another kind").rows("v", "_sk") == before


def test_keys_cannot_leave_a_history_that_has_no_times():
    land("a", "1,5")
    how = {"strategy": "scd2", "on_missing": "delete", "scd2": {"timestamp_field": "amount"}}
    Table(source=INCREMENTAL, primary_key=["id"], materialization=how).refuses("Name a single time")


@pytest.mark.parametrize("sql", ["upper(v)", "v", "'true'", "current_date"])
def test_a_value_that_is_not_boolean_is_no_condition(sql):
    for keys in ({"rules": {"named": sql}}, {"transformations": [{"filter": {"sql": sql}}]}):
        with pytest.raises(ContractError, match="must be true or false"):
            Table(fields=VALUE, **keys).processor.run([{"id": 1, "v": "x"}])


def test_an_undeclared_column_may_spell_true_and_false():
    land("a", "1,true", "2,no", header="id,active")
    assert Table(fields={"id": "integer"}, rules={"is_active": "active"}).run().rows("id") == [1]
