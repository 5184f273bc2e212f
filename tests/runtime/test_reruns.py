import os
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import contract_of, published, quarantined, table, write

from lakelogic_dagster import DataProcessor, GateError, StorageError

POSITIVE = {"id": {"type": "integer", "min": 1}}


@pytest.fixture
def load(processor):
    def run(**keys):
        sample = processor(POSITIVE, source={"path": "in", **keys.pop("source", {})}, **keys)
        sample.run_source(materialize=True)
        return sample.last_report

    return run


def tables():
    return published("id"), quarantined("id")


def test_append_takes_each_file_once_whatever_its_date(load):
    first = write("in/b.csv", "id\n1\n-1\n")
    load()
    os.utime(first, (4e9, 4e9))
    assert load()["inputs"] == []
    os.utime(write("in/a.csv", "id\n-1\n1\n"), (1e9, 1e9))
    assert load()["skipped_inputs"] == 1
    assert tables() == ([1, 1], [-1, -1])


@pytest.mark.parametrize("before", ["id\n1\n-1\n", "id\n1\n-1"])
def test_of_a_file_that_grew_only_the_new_records_are_taken(load, before):
    write("in/a.csv", before)
    load()
    write("in/a.csv", "id\n1\n-1\n2\n-2\n")
    assert load()["counts"]["source"] == 2
    assert tables() == ([1, 2], [-2, -1])
    assert quarantined("_lakelogic_row") == [2, 4]


def test_a_record_caught_half_written_is_read_again(load):
    write("in/a.csv", "id\n1\n-")
    load()
    write("in/a.csv", "id\n1\n-5\n2\n")
    assert "replaces its earlier rows" in load()["notes"][0]
    assert tables() == ([1, 2], [-5])


def test_a_rewritten_file_is_noticed_even_with_its_size_and_date_kept(load):
    file = write("in/a.csv", "id\n1\n-1\n")
    status = file.stat()
    load()
    os.utime(write(file, "id\n2\n-2\n"), ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(GateError, match="was rewritten"):
        load()
    assert tables() == ([1], [-1])
    load(source={"on_rewrite": "append"})
    write(file, "id\n1\n-1\n")
    load(source={"on_rewrite": "append"})
    assert tables() == ([1, 2], [-2, -1])


def test_a_gated_file_stays_pending_and_its_repair_replaces_its_quarantine(load):
    write("in/a.csv", "id\n1\n-1\n-2\n")
    for _ in range(2):
        with pytest.raises(GateError):
            load(quarantine={"max_ratio": 0.5})
        assert tables() == ([], [-2, -1])
    write("in/a.csv", "id\n1\n2\n-2\n")
    load(quarantine={"max_ratio": 0.5})
    assert tables() == ([1, 2], [-2])


def test_overwrite_replaces_both_tables_but_not_with_nothing(load):
    overwrite = {"materialization": {"strategy": "overwrite"}}
    for text, wanted in [
        ("1\n-1\n", ([1], [-1])),
        ("2\n-2\n", ([2], [-2])),
        ("", ([2], [-2])),
        ("3\n", ([3], [])),
    ]:
        write("in/a.csv", f"id\n{text}")
        load(**overwrite)
        assert tables() == wanted


def test_an_incremental_overwrite_holds_the_new_files_only(load):
    keys = {"materialization": {"strategy": "overwrite"}}
    for name, value in [("a", 1), ("b", 2), ("b", 2)]:
        write(f"in/{name}.csv", f"id\n{value}\n")
        load(source={"load_mode": "incremental"}, **keys)
        assert published("id") == [value]


def test_an_empty_landing_folder_gives_a_table_that_downstream_can_read(load, processor):
    Path("in").mkdir()
    load()
    downstream = processor(POSITIVE, {"r": "note <> ''"}, dataset="next", source={"path": "table:sample"})
    downstream.run_source(materialize=True)
    write("in/a.csv", "id,note\n1,x\n")
    load(schema_policy={"evolution": "strict"})
    downstream.run_source(materialize=True)
    assert table("next") == [{"id": 1, "note": "x"}]


def test_what_was_consumed_survives_many_loads_vacuum_and_a_move(monkeypatch):
    contract = contract_of(POSITIVE, source={"path": "in"})
    Path("before").mkdir()
    monkeypatch.chdir("before")
    for number in range(1, 36):
        write(f"in/{number}.csv", f"id\n{number}\n")
        DataProcessor(contract).run_source(materialize=True)
    delta = DeltaTable("lake/sample")
    delta.optimize.compact()
    delta.create_checkpoint()
    delta.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    shutil.copytree(".", "../after")
    monkeypatch.chdir("../after")
    DataProcessor(contract).run_source(materialize=True)
    assert published("id") == list(range(1, 36))


def test_a_lost_record_of_loads_stops_the_run_rather_than_doubling(load):
    write("in/a.csv", "id\n1\n")
    load()
    shutil.rmtree("lake/sample/_lakelogic/loads")
    with pytest.raises(StorageError, match="double"):
        load()
    assert published("id") == [1]
