from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from support import contract_of, published, quarantined, write

from lakelogic_dagster import DataProcessor, GateError, SourceError

FIELDS = {"id": "integer!", "n": "integer"}
SOURCE = {"path": "table:up", "load_mode": "incremental"}


def add(*ids, mode="append", n=1, **options):
    rows = pa.table({"id": pa.array(ids, pa.int64()), "n": pa.array([n] * len(ids), pa.int64())})
    write_deltalake("lake/up", rows, mode=mode, **options)


def load(engine="polars", fields=FIELDS, **keys):
    processor = DataProcessor(contract_of(fields, **{"source": SOURCE, **keys}), engine=engine)
    processor.run_source(materialize=True)
    return processor.last_report


def vacuum(name):
    DeltaTable(f"lake/{name}").vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def clean_log(name):
    stored = DeltaTable(f"lake/{name}")
    stored.create_checkpoint()
    for commit in Path("lake", name, "_delta_log").glob("*.json"):
        if int(commit.stem) < stored.version():
            commit.unlink()


def test_only_the_rows_of_later_appends_are_read(engine):
    add(1, None, partition_by="n")
    load(engine)
    add(1, 2, n=2)
    add(None, n=3)
    assert load(engine)["counts"]["source"] == 3
    assert load(engine)["inputs"] == []
    assert (published("id"), published("n")) == ([1, 1, 2], [1, 2, 2])
    assert quarantined("_lakelogic_row") == [2, 5]


def test_compaction_is_no_change():
    add(1, partition_by="n"), add(2)
    load()
    DeltaTable("lake/up").optimize.compact()
    vacuum("up")
    assert load()["inputs"] == []
    add(3)
    DeltaTable("lake/up").optimize.compact()
    report = load()
    assert (report["counts"]["source"], report["notes"]) == (1, [])
    assert (published("id"), published("n")) == ([1, 2, 3], [1, 1, 1])


def vacuumed():
    add(3)
    DeltaTable("lake/up").optimize.compact()
    vacuum("up")


def replaced():
    Path("lake/up").rename("lake/old")
    add(1), add(2), add(3)


DECLARED = {"materialization": {"strategy": "append"}}


@pytest.mark.parametrize(
    ("change", "why", "history"),
    [
        (lambda: add(2, 3, mode="overwrite"), "had rows replaced", [1, 2, 2, 3]),
        (
            lambda: DeltaTable("lake/up").update({"id": "7"}, predicate="id IS NULL"),
            "in version 1",
            [1, 1, 2, 2, 7],
        ),
        (replaced, "was replaced", [1, 1, 2, 2, 3]),
    ],
)
def test_a_table_that_was_rewritten_is_appended_again_only_if_the_contract_says_so(change, why, history):
    add(1, 2, None)
    load()
    change()
    with pytest.raises(GateError, match=f"{why}.*strategy to append to keep every snapshot"):
        load()
    assert (published("id"), quarantined("id")) == ([1, 2], [None])
    load(**DECLARED), load(**DECLARED)
    assert (published("id"), quarantined("id")) == (history, [])
    add(9)
    assert load()["counts"]["source"] == 1


@pytest.mark.parametrize(
    ("change", "why"),
    [(vacuumed, "vacuumed"), (lambda: (add(3), add(4), clean_log("up")), "no longer has version 1")],
)
def test_where_nothing_says_what_happened_to_a_table_nothing_is_guessed(change, why):
    add(1, 2)
    load(**DECLARED)
    change()
    with pytest.raises(GateError, match=f"{why}.*full refresh"):
        load(**DECLARED)
    assert published("id") == [1, 2]


def test_a_history_outlasts_a_table_that_is_emptied_and_filled_again():
    DataProcessor(contract_of(FIELDS)).run(write("old.csv", "id\n0\n"), materialize=True)
    add(1)
    load(**DECLARED)
    add(mode="overwrite")
    load(**DECLARED)
    assert published("id") == [0, 1]
    add(2)
    load(**DECLARED)
    assert published("id") == [0, 1, 2]


def test_rows_that_expire_upstream_stay_in_an_append():
    add(1, 2)
    load()
    add(3)
    DeltaTable("lake/up").delete("id = 1")
    load()
    assert published("id") == [1, 2, 3]
    load(materialization={"strategy": "overwrite"})
    assert published("id") == [2, 3]


def test_rows_of_unknown_origin_are_not_appended_to():
    add(1)
    write_deltalake("lake/sample", pa.table({"id": [1]}))
    with pytest.raises(SourceError, match="no record of which"):
        load()


def test_a_merge_takes_new_rows_and_all_again_after_a_rewrite():
    add(1, 2)
    load(primary_key="id")
    add(2, n=2)
    assert load(primary_key="id")["counts"]["source"] == 1
    add(3, mode="overwrite")
    assert "read in full" in load(primary_key="id")["notes"][0]
    assert (published("id"), published("n")) == ([1, 2, 3], [1, 1, 2])


@pytest.mark.parametrize("keys", [{"primary_key": "id"}, {"materialization": {"strategy": "overwrite"}}])
def test_totals_that_replace_others_are_of_all_rows(keys):
    keys = {"sql": "SELECT id, sum(n) AS n FROM source GROUP BY id", **keys}
    add(1)
    load(**keys)
    add(1)
    load(**keys)
    assert published("n") == [2]
    assert load(**keys)["inputs"] == []


def test_a_gated_increment_is_taken_again_with_the_next():
    add(1)
    load()
    add(2, None)
    with pytest.raises(GateError):
        load(quarantine={"fail_on_quarantine": True})
    add(3)
    load()
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [None])


def test_a_table_without_a_log_is_taken_as_rewritten_when_it_changes():
    write("c/_system.yaml", "{}")
    up = write("c/up.yaml", contract_of(FIELDS, dataset="up", materialization={"format": "duckdb"}))
    down = write("c/down.yaml", contract_of(FIELDS, source=SOURCE))
    for number in (1, 2):
        DataProcessor(up).run([{"id": number}], materialize=True)
        DataProcessor(down).run_source(materialize=True)
    assert published("id") == [1, 2]
    assert DataProcessor(down).run_source(materialize=True).summary().endswith("(1 already loaded)")


@pytest.mark.parametrize(
    "source",
    [SOURCE, {**SOURCE, "watermark_field": "n"}, {"path": "landing"}],
    ids=["version", "mark", "files"],
)
def test_what_was_consumed_survives_compaction_vacuum_and_log_clean_up(source):
    for number in range(4):
        add(number)
        write(f"landing/{number}.csv", f"id,n\n{number},1\n")
        assert load(source=source)["counts"]["source"] == 1
        DeltaTable("lake/sample").optimize.compact()
        vacuum("sample")
        clean_log("sample")
    assert len(list(Path("lake/sample/_delta_log").glob("*.json"))) == 1
    assert load(source=source)["inputs"] == []
    assert published("id") == [0, 1, 2, 3]
