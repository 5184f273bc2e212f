from pathlib import Path

import pytest
from deltalake import DeltaTable
from support import contract_of, published, quarantined, table, write

from lakelogic_dagster import DataProcessor, GateError, LakeLogicError, StorageError
from lakelogic_dagster.storage.ledger import manifests

STRICT, LOOSE = ({"id": {"type": "integer", "min": least}} for least in (2, 1))


def load(fields=STRICT, full_refresh=False, **keys):
    contract = contract_of(fields, **{"source": {"path": "in", "load_mode": "incremental"}, **keys})
    return DataProcessor(contract).run_source(materialize=True, full_refresh=full_refresh)


@pytest.fixture(autouse=True)
def _landed(_own_folder):
    write("in/a.csv", "id\n0\n1\n2\n")
    write("in/b.csv", "id\n3\n")


@pytest.mark.parametrize(
    "how", [{"strategy": "append"}, {"strategy": "merge"}, {"strategy": "scd2"}, {"partition_by": "id"}]
)
def test_the_table_is_rebuilt_in_one_commit_from_what_the_source_has_now(how):
    keys = {"materialization": how, "primary_key": "id"}
    load(**keys)
    Path("in/b.csv").unlink()
    before = DeltaTable("lake/sample").version()
    assert "b.csv are dropped" in load(LOOSE, True, **keys).summary()
    assert DeltaTable("lake/sample").version() == before + 1
    assert "no new input" in load(LOOSE, **keys).summary()
    assert (published("id"), quarantined("id")) == ([1, 2], [0])
    write("in/b.csv", "id\n3\n")
    load(LOOSE, **keys)
    assert published("id") == [1, 2, 3]


@pytest.mark.parametrize("table_format", ["parquet", "csv", "duckdb"])
def test_other_formats_are_rebuilt(table_format):
    keys = {"materialization": {"format": table_format}}
    load(**keys), load(LOOSE, True, **keys)
    write("c/_system.yaml", "{}"), write("c/sample.yaml", contract_of(LOOSE, **keys))
    reader = write("c/reader.yaml", contract_of(dataset="reader", source={"path": "table:sample"}))
    assert sorted(DataProcessor(reader).run_source().good["id"]) == [1, 2, 3]


def test_a_rebuild_is_free_to_change_types_strategy_and_partitions():
    load(materialization={"table_properties": {"delta.checkpointInterval": "7"}})
    how = {"strategy": "scd2", "partition_by": "id"}
    policy = {"evolution": "strict"}
    load({"id": "string"}, True, primary_key="id", materialization=how, schema_policy=policy)
    assert (published("id"), published("_version")) == (["0", "1", "2", "3"], [1] * 4)
    metadata = DeltaTable("lake/sample").metadata()
    assert (metadata.partition_columns, metadata.configuration) == (["id"], {"delta.checkpointInterval": "7"})


def test_a_gated_refresh_loses_no_row_of_either_table():
    load()
    before = table(), table("sample_quarantine")
    with pytest.raises(GateError, match="fail_on_quarantine"):
        load(LOOSE, True, quarantine={"fail_on_quarantine": True})
    for file in Path("in").iterdir():
        file.unlink()
    with pytest.raises(GateError, match="would empty the table"):
        load(LOOSE, True)
    assert "0 source" in load().summary()
    assert (table(), table("sample_quarantine")) == before


@pytest.mark.slow
@pytest.mark.parametrize("is_grown", [False, True])
@pytest.mark.parametrize("is_decided", [False, True])
def test_a_gated_refresh_quarantines_each_row_once_and_a_replay_doubles_none(is_grown, is_decided):
    def held(least):
        return DataProcessor(contract_of({"id": {"type": "integer", "min": least}}, source={"path": "in"}))

    load()
    if is_decided:
        held(1).quarantine.replay()
    before, failed = table(), [0, 1, 2, *[-1] * is_grown]
    write("in/a.csv", "id\n" + "".join(f"{one}\n" for one in failed))
    for least, active in ((9, [*failed, 3]), (9, [*failed, 3]), (3, failed)):
        with pytest.raises(GateError):
            load({"id": {"type": "integer", "min": least}}, True, quarantine={"max_ratio": 0.1})
        assert (table(), quarantined("id")) == (before, sorted(active))
    held(0).quarantine.replay()
    load()
    assert published("id") == [0, 1, 2, 3]
    load(LOOSE, True)
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [*[-1] * is_grown, 0])


def test_a_refresh_that_stops_between_its_commits_is_taken_back_by_the_next_run(monkeypatch):
    def fail(*args, **keys):
        raise StorageError("the disk is full")

    load()
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="disk is full"):
        patch.setattr(manifests, "write", fail)
        load(LOOSE, True)
    assert published("id") == [2, 3]
    load()
    assert (published("id"), quarantined("id")) == ([2, 3], [0, 1])
    load(LOOSE, True), load(LOOSE)
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [0])


def test_a_refresh_recovers_from_a_lost_record():
    load()
    next(Path("lake/sample/_lakelogic/loads").glob("*.json")).unlink()
    with pytest.raises(StorageError, match="rebuild the table by a full refresh"):
        load()
    load(STRICT, True), load()
    assert (published("id"), quarantined("id")) == ([2, 3], [0, 1])


def test_an_incremental_consumer_follows_a_rebuild():
    consumer = {"dataset": "down", "source": {"path": "table:sample", "load_mode": "incremental"}}
    load(), load(LOOSE, **consumer)
    load(LOOSE, True), load(LOOSE, **consumer)
    assert published("id", "down") == [1, 2, 3]


def test_a_refresh_without_publishing_is_refused():
    with pytest.raises(LakeLogicError, match="materialize too"):
        DataProcessor(contract_of()).run("in", full_refresh=True)


_GATE = {"quarantine": {"fail_on_quarantine": True}}
_EXPLODED = {"transformations": [{"split": {"field": "id", "delimiter": "|"}}, {"explode": {"field": "id"}}]}


@pytest.mark.parametrize(
    ("first", "then", "masking", "keys", "rows"),
    [
        ("0\n5\n", "0\n5\n0\n0\n", {}, {}, [1, 3, 4]),
        ("0\n5\n", "5\n0\n0\n", {}, {}, [1, 3]),
        ("1\n0\n", "1\n0\n", {"masking": "nullify"}, {}, [1, 2]),
        ("1\n0\n", "1\n0\n5\n", {"masking": "nullify"}, {}, [1, 2]),
        ("1|0|5\n", "1|0|5\n", {}, _EXPLODED, [1, 1]),
        ("1|0|5\n", "1|0|5\n7\n", {}, _EXPLODED, [1, 1]),
    ],
    ids=["grown", "rewritten", "masked", "masked and grown", "exploded", "exploded and grown"],
)
def test_a_gated_refresh_tells_apart_rows_whose_records_look_alike(first, then, masking, keys, rows):
    strict, loose = ({"id": {**fields["id"], **masking}} for fields in (STRICT, LOOSE))
    write("in/a.csv", f"id\n{first}")
    load(loose, **keys)
    write("in/a.csv", f"id\n{then}")
    for _ in range(2):
        with pytest.raises(GateError):
            load(strict, True, **keys, **_GATE)
        assert quarantined("_lakelogic_row") == rows


def test_a_gated_refresh_doubles_no_row_of_a_project_that_has_moved(monkeypatch):
    home = Path("first").absolute()
    write(home / "in/a.csv", "id\n0\n1\n2\n")
    monkeypatch.chdir(home)
    load(LOOSE)
    for name in ("second", "third"):
        monkeypatch.chdir(home := home.rename(home.with_name(name)))
        with pytest.raises(GateError):
            load(STRICT, True, **_GATE)
        assert quarantined("id") == [0, 1]
