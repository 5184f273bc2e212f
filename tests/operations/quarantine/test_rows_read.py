"""A run reads the quarantined rows of its own batch, however many others there are."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support.orchestration import definitions, launch
from support.quarantine import Shop

MANY = 500


@pytest.fixture
def rows_read(monkeypatch):
    """Of each read of a quarantine's file: how many rows the file has."""
    sizes = []

    def counting(read):
        def counted(file, *args, **keys):
            if "quarantine_state" in file.schema_arrow.names:
                sizes.append(file.metadata.num_rows)
            return read(file, *args, **keys)

        return counted

    for name in ("read", "read_row_group", "read_row_groups", "iter_batches"):
        monkeypatch.setattr(pq.ParquetFile, name, counting(getattr(pq.ParquetFile, name)))
    return sizes


def crowded(engine="polars"):
    return Shop(engine).deliver("a" * 80, "0,1", "0,-1", *(f"{at},-9" for at in range(1, MANY)))


@pytest.mark.parametrize("decision", ["replay", "discard"])
def test_an_append_after_a_decision_reads_no_earlier_row(decision, engine, rows_read):
    shop = crowded(engine)
    shop.run()
    if decision == "replay":
        shop.with_least(-1).quarantine.replay()
    else:
        shop.quarantine.discard(row_ids=[shop.ids[2]], reason="a test order")
    assert MANY in rows_read
    rows_read.clear()
    shop.deliver("b", "1,1", "2,-9").run()
    shop.deliver("b", "1,1", "2,-9", "3,-9").run()
    assert sum(rows_read) < 10
    assert shop.states.count("active") == MANY + 1


def test_dagsters_metadata_reads_each_row_once(rows_read):
    def shown():
        found = launch(definitions({**shop.contract, "source": {"path": "../in"}})).assets[
            "sample_quarantine"
        ]
        reasons = [tuple(one.data.values()) for one in found["active_reasons"].records]
        return found["dagster/row_count"], reasons, found["active_since"]

    shop = crowded()
    *_, since = shown()
    assert MANY in rows_read
    rows_read.clear()
    shop.deliver("b", "1,1", "2,-9", "3,secret,x")
    assert shown() == (MANY + 2, [(MANY + 1, "enough"), (1, "Malformed record")], since)
    assert 0 < sum(rows_read) < 10
    shop.quarantine.discard(row_ids=[shop.ids[9]], reason="a test order")
    for name in ("after_a_discard", "with_damaged_counts"):
        shop.deliver(name, f"{len(name)},1")
        assert shown() == (MANY + 1, [(MANY, "enough"), (1, "Malformed record")], since)
        Path("lake/sample_quarantine/_lakelogic/active.json").write_text('{"format": 1, "fi')
