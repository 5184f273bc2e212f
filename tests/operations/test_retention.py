"""`quarantine.retention` and `materialization.retention`, which a run enforces."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import table as stored_rows
from support.deliveries import INCREMENTAL, LANDING, POSITIVE, Table, land, remove

from lakelogic_dagster import ContractError, GateError, list_loads, undo_load

AT_ONCE = {"retention": "0s"}


def logged():
    files = Path("lake/sample/_lakelogic/changes").iterdir()
    rows = (row for file in files for row in pq.read_table(file).to_pylist())
    return sorted((row["id"], row["amount"]) for row in rows if "amount" in row)


def test_old_quarantined_rows_go_but_a_decision_stays_as_long_as_its_file():
    table = Table(rules=POSITIVE, quarantine={"retention": "30d"})
    land("a", "1,-1", "2,-1", "3,5")
    table.run().quarantine.discard("a test", row_ids=[table.quarantine.list()[0]["row_id"]])
    assert table.run().held() == [2]
    land("b", "4,-1")
    assert (
        "Deleted from quarantine, being older than 0s: 1."
        in table.edit(quarantine=AT_ONCE).processor.run_source(materialize=True).summary()
    )
    assert sorted(row["id"] for row in stored_rows("sample_quarantine")) == [1, 4]
    remove("a")
    assert (table.run().rows("id"), stored_rows("sample_quarantine")) == ([3], [])
    assert [(one.kind, one.rows) for one in list_loads(table.contract)[0].operations] == [
        ("retention", 1),
        ("retention", 2),
    ]


@pytest.mark.parametrize(
    "keys",
    [{"primary_key": "id"}, {"transformations": [{"deduplicate": {"on": "id", "sort_by": "amount"}}]}],
    ids=["merge", "deduplicated"],
)
def test_the_change_log_keeps_what_a_later_undo_needs_and_no_more(keys, engine):
    table = Table(source=INCREMENTAL, materialization=AT_ONCE, engine=engine, **keys)
    for name, records in {"a": ["1,1", "2,1"], "b": ["1,2"], "c": ["1,3"]}.items():
        land(name, *records)
        table.run()
    assert logged() == [(1, 2), (1, 3), (2, 1)]
    with pytest.raises(GateError, match=r"past materialization\.retention"):
        undo_load(table.contract, source="b.csv", reason="too late")
    undo_load(table.contract, source="c.csv", reason="in time")
    assert table.rows() == [(1, 2), (2, 1)]


def test_an_expired_delete_still_beats_an_older_change():
    feed = {
        **LANDING,
        "load_mode": "cdc",
        "cdc_op_field": "op",
        "cdc_delete_values": ["D"],
        "cdc_timestamp_field": "at",
    }
    table = Table(primary_key="id", source=feed, materialization=AT_ONCE)
    for name, record in {"a": "1,,D,10", "b": "1,5,U,9", "c": "2,5,U,1", "d": "1,6,U,8"}.items():
        land(name, record, header="id,amount,op,at")
        table.run()
    assert table.rows() == [(2, 5)]


@pytest.mark.parametrize(
    "keys",
    [
        {"materialization": AT_ONCE},
        {"materialization": {**AT_ONCE, "strategy": "scd2"}, "primary_key": "id"},
        {"quarantine": {**AT_ONCE, "enabled": False}},
        {"quarantine": {"retention": "a while"}},
    ],
)
def test_a_retention_that_cannot_be_kept_is_refused(keys):
    with pytest.raises(ContractError, match="retention"):
        Table(**keys).run()
