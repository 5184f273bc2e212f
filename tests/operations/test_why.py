"""`why`."""

from pathlib import Path

import pytest
from support.commands import lakelogic
from support.deliveries import (
    INCREMENTAL,
    LANDING,
    ORDER,
    POSITIVE,
    Table,
    files_of_lake,
    folder_of,
    land,
    reading,
    remove,
    run,
)

from lakelogic_dagster import undo_load, why
from lakelogic_dagster.storage.tables import scanning


def fates(contracts, value, field="id", **how):
    found = why(contracts, field, value, **how).tables
    return {
        name: [(one.state, one.place, one.detail.partition(" (row id")[0]) for one in own]
        for name, own in found.items()
    }


def test_a_key_is_followed_through_the_project_under_its_new_name(engine):
    first = Table(rules=POSITIVE)
    steps = [{"rename": {"from": "id", "to": "number"}}, {"filter": "amount > 10"}]
    large = reading(first, "large", fields={"number": "integer", "amount": "integer"}, transformations=steps)
    totals = reading(
        large, "totals", fields={"total": "integer"}, sql="SELECT sum(amount) AS total FROM source"
    )
    land("a", "1,5", "2,-1", "3,50")
    run(first, large, totals)
    folder, before = folder_of(first, large, totals), files_of_lake()
    assert fates(folder, 1, engine=engine) == {
        "sample": [("published", "a.csv, record 1", "")],
        "large": [("filtered out", "table:sample", "by the step filter (amount > 10)")],
        "totals": [],
    }
    assert fates(folder, 2)["sample"] == [("quarantined", "a.csv, record 2", "positive")]
    assert [own[0][0] for own in fates(folder, 3, "number").values()] == [
        "published",
        "published",
        "combined",
    ]
    assert files_of_lake() == before


def test_rows_that_are_not_loaded_yet_or_were_undone():
    first = Table(rules=POSITIVE)
    second = reading(first)
    land("a", "9,5")
    run(first, second)
    land("b", "1,5"), land("c", "1,6")
    undo_load(first.run().contract, source="c.csv", reason="wrong")
    land("d", "1,-7")
    assert fates(folder_of(first, second), 1) == {
        "sample": [
            ("published", "b.csv, record 1", ""),
            ("undone", "c.csv, record 1", ""),
            ("not yet loaded", "d.csv, record 1", "would be quarantined positive"),
        ],
        "next": [("not yet loaded", "table:sample", "would be published")],
    }


@pytest.mark.parametrize(
    ("keys", "first"),
    [
        ({"primary_key": "id"}, ("replaced", "by b.csv, record 2")),
        (
            {"primary_key": "id", "materialization": {"strategy": "scd2"}},
            ("replaced", "by b.csv, record 2, and kept as an earlier version"),
        ),
        (
            {"transformations": [{"deduplicate": {"on": "id", "sort_by": "amount"}}]},
            ("filtered out", "as a duplicate of b.csv, record 2"),
        ),
    ],
    ids=["merge", "scd2", "deduplicated"],
)
def test_what_replaced_a_row_is_named_with_the_files_gone(keys, first):
    table = Table(source=INCREMENTAL, **keys)
    for name, records in {"a": ["1,5"], "b": ["2,5", "1,6"]}.items():
        land(name, *records)
        table.run()
        remove(name)
    earlier = (first[0], "a.csv, record 1", first[1])
    assert fates(table.contract, 1)["sample"] == [earlier, ("published", "b.csv, record 2", "")]
    assert earlier in fates(table.contract, 5, "amount")["sample"]


def test_a_deleted_key():
    feed = {**LANDING, "load_mode": "cdc", "cdc_op_field": "op", "cdc_delete_values": ["D"]}
    land("a", "1,5,I", "1,,D", header="id,amount,op")
    assert fates(Table(primary_key="id", source=feed).run().contract, 1)["sample"][0] == (
        "deleted",
        "a.csv, record 1",
        "by a.csv, record 2",
    )


def test_a_malformed_record_and_a_discarded_one():
    table = Table(rules=POSITIVE)
    land("a", "1,5,5", "1,-1", "2,1,1")
    table.run().quarantine.discard("a test order", rule="positive")
    assert [one[:2] for one in fates(table.contract, 1)["sample"]] == [
        ("quarantined", "a.csv, record 1"),
        ("discarded", "a.csv, record 2"),
    ]


def test_a_personal_value_is_found_by_its_hash_and_not_shown(monkeypatch):
    monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", "for the tests")
    table = Table(fields={**ORDER, "email": {"type": "string", "pii": True, "masking": "hash"}})
    land("a", "1,5,kim@example.com", header="id,amount,email")
    folder = folder_of(table.run())
    remove("a")
    for form in ([], ["--json"]):
        shown = lakelogic("why", "--contract", folder, "email=Kim@example.com", *form)
        assert "published" in shown and "a.csv" in shown and "example" not in shown


def test_files_are_skipped_by_their_statistics(monkeypatch):
    table, read, original = Table(), [], scanning.row_groups
    for day in range(4):
        land(day, f"{day}0,5", f"{day}9,5")
        table.run()

    def counting(place, *args, **keys):
        for rows in original(place, *args, **keys):
            read.append(Path(str(place)).name)
            yield rows

    monkeypatch.setattr("lakelogic_dagster.operations.why.matching.row_groups", counting)
    assert (fates(table.contract, 29)["sample"], len(read)) == ([("published", "2.csv, record 2", "")], 1)


def test_an_unknown_field_lists_the_known():
    shown = lakelogic("why", "--contract", folder_of(Table()), "idd=1", exit_code=2)
    assert "Did you mean 'id'? The fields are id, amount" in shown


def test_only_what_is_stored_is_called_quarantined():
    table = Table(rules=POSITIVE, quarantine={"retention": "0s"})
    land("a", "1,50", "2,-1")
    table.run().run().edit(rules={**POSITIVE, "small": "amount < 10"})
    states = [[state for state, *_ in fates(table.contract, key)["sample"]] for key in (1, 2)]
    assert states == [["published"], ["deleted"]]
