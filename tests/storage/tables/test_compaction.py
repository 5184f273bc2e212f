import itertools
import json
import os
import time
from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import column, contract_of, published, quarantined, stored, table, write
from typer.testing import CliRunner

from lakelogic_dagster import ContractError, DataProcessor, load_contract
from lakelogic_dagster.cli.app import app
from lakelogic_dagster.runtime.maintenance import after_run
from lakelogic_dagster.sources.tables.data_files import DataFile
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.maintenance import compaction, size_tiers
from lakelogic_dagster.storage.tables.delta.table import DeltaTarget

FIELDS = {"id": {"type": "integer", "min": 1}, "kind": {"type": "string", "pii": True}}
BOTH = ("lake/sample", "lake/sample_quarantine")


def loaded(deliveries=3, fields=FIELDS, **keys):
    write("c.yaml", contract_of(fields, source={"path": "in", "load_mode": "incremental"}, **keys))
    sample = DataProcessor("c.yaml")
    for number in range(1, deliveries + 1):
        deliver(sample, number)
    return sample


def deliver(sample, number, name=None):
    write(
        f"in/{name or number}.csv", f"id,kind\n{number},{name or ('odd' if number % 2 else '')}\n{-number},\n"
    )
    sample.run_source(materialize=True)


def files():
    return [len(DeltaTable(path).file_uris()) for path in BOTH]


def once_before(monkeypatch, owner, name, rival):
    def delayed(*args, **keys):
        monkeypatch.setattr(owner, name, original)
        rival()
        return original(*args, **keys)

    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, delayed)


def test_rows_their_order_and_what_was_consumed_stay():
    sample = loaded()
    before = list(map(stored, BOTH))
    assert [(one["files_before"], one["files_after"]) for one in sample.compact()] == [(3, 1), (3, 1)]
    assert list(map(stored, BOTH)) == before
    deliver(sample, 4)
    assert column(DataProcessor(contract_of()).run_source("table:sample").good, "id") == [1, 2, 3, 4]
    assert quarantined("id") == [-4, -3, -2, -1]


def test_the_log_says_that_no_row_changed():
    loaded(2).compact()
    actions = map(json.loads, max(Path("lake/sample/_delta_log").glob("*.json")).read_text().splitlines())
    changes = [
        action[kind]["dataChange"] for action in actions for kind in ("add", "remove") if kind in action
    ]
    assert changes == [False] * 3


def test_partitions_stay_apart():
    loaded(4, {**FIELDS, "kind": "string"}, materialization={"partition_by": "kind"}).compact()
    assert files() == [2, 1]
    assert sorted((row["id"], row["kind"]) for row in table()) == [
        (1, "odd"),
        (2, None),
        (3, "odd"),
        (4, None),
    ]


def test_a_large_file_is_left_between_its_neighbours():
    sample = loaded(2, materialization={"compaction": {"target_size_mb": 1}})
    sample.run([{"id": 9, "kind": os.urandom(1_200_000).hex()}], materialize=True)
    for number in (3, 4):
        deliver(sample, number)
    assert sample.compact()[0]["files_after"] == 3
    assert column(DataProcessor(contract_of()).run_source("table:sample").good, "id") == [1, 2, 9, 3, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "ids"), [("append", [1, 1, 2, 3]), ("merge", [1, 2, 3]), ("scd2", [1, 1, 2, 3])]
)
@pytest.mark.parametrize("first", ["compaction", "run"])
def test_a_run_and_a_compaction_at_once_both_succeed(strategy, ids, first, monkeypatch):
    sample = loaded(primary_key="id", materialization={"strategy": strategy})
    compact, run = DataProcessor("c.yaml").compact, lambda: deliver(sample, 1, "again")
    if first == "compaction":
        once_before(monkeypatch, Committer, "commit", compact)
        run()
    else:
        once_before(monkeypatch, compaction, "join_files", run)
        compact()
    assert (published("id"), quarantined("id")) == (ids, [-3, -2, -1, -1])
    assert "again" in published("kind")
    assert max(files()) <= 2


def test_a_compaction_between_the_steps_of_a_commit_doubles_nothing(monkeypatch):
    sample = loaded(primary_key="id")
    # In a store no lock keeps them apart. Adding a column moves the writer past the compaction's commit.
    once_before(
        monkeypatch,
        type(DeltaTable("lake/sample").alter),
        "add_columns",
        DeltaTable(BOTH[0]).optimize.compact,
    )
    sample.run([{"id": 1, "kind": "new", "more": 1}], materialize=True)
    assert published("id") == [1, 2, 3]


def test_auto_waits_for_enough_small_files():
    sample = loaded(2, materialization={"compaction": {"min_files": 3}})
    assert files() == [2, 2]
    deliver(sample, 3)
    assert files() == [1, 1]
    assert "3 files, joined into 1" in sample.last_report["trace"][-1]["detail"]


def test_auto_opens_no_table_while_nothing_is_due(monkeypatch):
    sample = loaded(2)
    once_before(monkeypatch, after_run, "compact", lambda: monkeypatch.setattr(DeltaTarget, "open", None))
    deliver(sample, 3)
    assert DeltaTarget.open is None


def test_auto_can_be_turned_off():
    loaded(3, materialization={"compaction": {"auto": False, "min_files": 2}})
    assert files() == [3, 3]


def test_auto_leaves_a_large_file_out():
    sample = loaded(0, materialization={"compaction": {"min_files": 3}})
    sample.run([{"id": 9, "kind": "many"}] * 100, materialize=True)
    (large,) = DeltaTable(BOTH[0]).file_uris()
    for number in (1, 2, 3):
        deliver(sample, number)
    assert files()[0] == 2
    assert large in DeltaTable(BOTH[0]).file_uris()


@pytest.mark.parametrize("sizes", [[20], [1, 1, 500], [3, 40, 7, 90]])
def test_auto_keeps_files_few_and_rewrites_each_row_a_few_times(sizes):
    held, loaded_rows, rewritten = [], 0, 0
    for number, rows in zip(range(3000), itertools.cycle(sizes)):
        held.append(DataFile(str(number), {}, 2000 + rows, rows))
        loaded_rows += rows
        for run in size_tiers.due(size_tiers.neighbours(held, 128 << 20), 50, 128 << 20):
            at, total = held.index(run[0]), sum(file.rows for file in run)
            held[at : at + len(run)] = [DataFile(run[0].name, {}, 2000 + total, total)]
            rewritten += total
        assert len(held) < 80
    assert rewritten < 5 * loaded_rows


@pytest.mark.parametrize(("size", "rows"), [(1 << 20, 120_000), (9 << 20, 20_000)])
def test_auto_leaves_the_files_of_a_large_load(size, rows):
    held = [DataFile(str(number), {}, size, rows) for number in range(200)]
    assert not size_tiers.due(size_tiers.neighbours(held, 128 << 20), 50, 128 << 20)


def test_quarantined_rows_without_a_delivery_number_stay_apart():
    held = [DataFile(str(number), {}, 1, 1, has_unnumbered=number in (0, 3)) for number in range(5)]
    runs = size_tiers.neighbours(held, 100, by_numbering=True)
    assert [[file.name for file in run] for run in runs] == [["0", "3"], ["1", "2", "4"]]


@pytest.mark.parametrize(("properties", "versions"), [({}, [10]), ({"delta.checkpointInterval": 4}, [4, 8])])
def test_the_log_gets_checkpoints(properties, versions):
    loaded(12, materialization={"table_properties": properties})
    found = Path(BOTH[0], "_delta_log").glob("*.checkpoint.parquet")
    assert sorted(int(file.name[:20]) for file in found) == versions


@pytest.mark.parametrize("cleans_up", [True, False])
def test_an_expired_log_is_cleaned_up_if_the_table_allows(cleans_up):
    properties = {"delta.checkpointInterval": 2, "delta.enableExpiredLogCleanup": cleans_up}
    sample, long_ago = loaded(3, materialization={"table_properties": properties}), time.time() - 40 * 86400
    for file in Path(BOTH[0], "_delta_log").iterdir():
        os.utime(file, (long_ago, long_ago))
    for number in (4, 5):
        deliver(sample, number)
    assert Path(BOTH[0], "_delta_log", f"{0:020}.json").exists() != cleans_up
    assert published("id") == [1, 2, 3, 4, 5]


def test_vacuum_takes_only_what_is_old_and_unused():
    sample, long_ago = loaded(2), time.time() - 8 * 86400
    old, recent = (write(f"lake/sample/part-{name}.parquet", "left behind") for name in ("old", "recent"))
    for file in Path("lake").rglob("*"):
        if file != recent:
            os.utime(file, (long_ago, long_ago))
    version = DeltaTable("lake/sample").version()
    assert sample.compact(vacuum=True)[0]["files_vacuumed"] == 1
    assert (old.exists(), recent.exists()) == (False, True)
    assert DeltaTable("lake/sample", version).to_pyarrow_dataset().count_rows() == 2
    deliver(sample, 3)
    assert published("id") == [1, 2, 3]


def test_the_command_takes_a_folder():
    loaded(2)
    write("other.yaml", contract_of(dataset="other"))
    printed = CliRunner().invoke(app, ["compact", "--contract", "."]).output
    assert "sample: 2 files, joined into 1" in printed
    assert "other: there is no table yet" in printed
    again = json.loads(CliRunner().invoke(app, ["compact", "--contract", "c.yaml", "--json"]).output)
    assert [one["files_before"] for one in again] == [1, 1]


def test_a_format_without_files_refuses_the_key():
    with pytest.raises(ContractError, match="only Delta and Iceberg"):
        load_contract(contract_of(materialization={"format": "duckdb", "compaction": {"vacuum": True}}))


def test_an_incremental_reader_finds_only_what_it_has_not_had():
    sample = loaded(2)
    reader = DataProcessor(
        contract_of(dataset="reader", source={"path": "table:sample", "load_mode": "incremental"})
    )
    reader.run_source(materialize=True)
    deliver(sample, 3)
    for expected in ([3], []):
        sample.compact()
        assert column(reader.run_source(materialize=True).good, "id") == expected
