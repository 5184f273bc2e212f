"""What keeps a run cheap, guarded by counting and not by timing."""

import hashlib
import sqlite3
from pathlib import Path
from unittest import mock

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from support import column, contract_of, quarantined, table, write

from lakelogic_dagster import DataProcessor, GateError
from lakelogic_dagster.runtime.evaluate import compiled_batch as work

ROWS = 600_000
FIELDS = {"id": "integer!", "day": "date", "note": "string"}
RULES = {"kept": "id % 50 <> 0", "noted": "note LIKE 'n%'"}
LOCAL_ENGINES = ["polars", "duckdb"]


def orders(rows=ROWS):
    number = pl.int_range(rows)
    return pl.select(id=number, day=(number % 999).cast(pl.Date), note=pl.format("n{}", number.hash()))


def bytes_read():
    """By this process, through any library."""
    if not Path("/proc/self/io").exists():
        pytest.skip("only Linux counts the bytes that a process reads")
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("engine", LOCAL_ENGINES)
@pytest.mark.parametrize(("kind", "passes"), [("parquet", 2), ("csv", 3)])
def test_a_source_is_read_for_its_digest_its_dialect_and_once_for_all_results(engine, kind, passes):
    source = Path(f"landed.{kind}")
    getattr(orders(), f"write_{kind}")(source)
    # A first run reads the modules that it imports.
    DataProcessor(contract_of(FIELDS, RULES), engine, lake="other").run(orders(100), materialize=True)
    before = bytes_read()
    DataProcessor(contract_of(FIELDS, RULES), engine).run_source(source, materialize=True)
    assert passes <= (bytes_read() - before) / source.stat().st_size < passes + 0.75
    assert len(DeltaTable("lake/sample").file_uris()) > 1
    assert len(DeltaTable("lake/sample_quarantine").file_uris()) == 1
    assert [row["_lakelogic_row"] for row in table("sample_quarantine")] == list(range(1, ROWS, 50))


def test_a_file_of_several_blocks_is_known_by_its_content_and_may_grow():
    source, line = Path("landed.csv"), b"1,2024-03-04," + b"n" * 1000 + b"\n"
    source.write_bytes(content := b"id,day,note\n" + line * 20_000)
    sample = DataProcessor(contract_of(FIELDS))

    def new_rows(content):
        source.write_bytes(content)
        sample.run_source(source, materialize=True)
        return sample.last_report["counts"]["source"]

    assert new_rows(content) == 20_000
    blocks = b"".join(hashlib.sha256(part).digest() for part in (content[: 16 << 20], content[16 << 20 :]))
    manifests = Path("lake/sample/_lakelogic").rglob("*.json")
    assert any(hashlib.sha256(blocks).hexdigest() in file.read_text() for file in manifests)
    assert [new_rows(content), new_rows(content + line)] == [0, 1]
    with pytest.raises(GateError, match="was rewritten"):
        new_rows(content[:-2] + b"m\n")


@pytest.mark.parametrize("more", [0, 1])
def test_a_large_file_that_was_recorded_by_its_plain_sha256_is_not_loaded_again(more):
    source, line = Path("landed.csv"), b"1,2024-03-04," + b"n" * 1000 + b"\n"
    source.write_bytes(content := b"id,day,note\n" + line * 17_000)
    sample = DataProcessor(contract_of(FIELDS))
    with mock.patch("lakelogic_dagster.locations.digests._BLOCK_BYTES", 1 << 30):
        sample.run_source(source, materialize=True)
    for new in (more, 0):
        source.write_bytes(content + line * more)
        sample.run_source(source, materialize=True)
        assert sample.last_report["counts"]["source"] == new


def test_an_append_reads_only_the_footers_of_the_quarantine():
    sample = DataProcessor(contract_of(FIELDS, RULES))
    sample.run(orders(100), materialize=True)
    (file,) = Path("lake/sample_quarantine").glob("*.parquet")
    content = file.read_bytes()
    pages = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    file.write_bytes(bytes(pages) + content[pages:])
    assert len(sample.run(orders(100), materialize=True).bad) == 2
    file.write_bytes(content)
    assert len(table("sample_quarantine")) == 4


def test_a_quarantine_file_of_several_inputs_still_loses_the_rows_that_are_read_again():
    sample = DataProcessor(contract_of({"id": "integer"}, quarantine={"max_ratio": 0.5}))
    write("in/a.csv", "id\n1\n2\nw\n")
    sample.run_source("in", materialize=True)
    write("in/b.csv", "id\nx\n")
    write("in/c.csv", "id\ny\n")
    with pytest.raises(GateError):
        sample.run_source("in", materialize=True)
    DeltaTable("lake/sample_quarantine").optimize.compact()
    assert len(DeltaTable("lake/sample_quarantine").file_uris()) == 1
    write("in/b.csv", "id\n3\n4\n")
    sample.run_source("in", materialize=True)
    assert sorted(Path(name).name for name in quarantined("_lakelogic_source")) == ["a.csv", "c.csv"]


def test_a_merge_rewrites_only_the_partitions_that_it_touches(engine):
    def files():
        adds = pa.table(DeltaTable("lake/sample").get_add_actions(flatten=True))
        return set(zip(adds["path"].to_pylist(), adds["partition.part"].to_pylist(), strict=True))

    rows = orders(2_000).with_columns(part=pl.col("id") // 100)
    sample = DataProcessor(contract_of(primary_key="id", materialization={"partition_by": "part"}), engine)
    sample.run(rows, materialize=True)
    before = files()
    sample.run(rows.slice(390, 20).with_columns(note=pl.lit("new")), materialize=True)
    assert len({part for _, part in before}) == 20
    assert {part for _, part in before ^ files()} == {3, 4}
    notes = [row["note"] for row in table()]
    assert (len(notes), notes.count("new")) == (2_000, 20)


def test_a_run_compiles_its_plan_once(monkeypatch):
    compiled = mock.Mock(wraps=work.compile_plan)
    monkeypatch.setattr(work, "compile_plan", compiled)
    sample = DataProcessor(contract_of(FIELDS, RULES))
    for runs in (1, 2):
        sample.run(orders(100), materialize=True)
        assert compiled.call_count == runs


def test_an_append_opens_none_of_the_tables_files():
    sample = DataProcessor(contract_of(FIELDS, RULES))
    sample.run(orders(100), materialize=True)
    for file in Path("lake/sample").glob("*.parquet"):
        file.write_bytes(b"unreadable")
    assert len(sample.run(orders(100), materialize=True).good) == 98


@pytest.mark.parametrize("engine", LOCAL_ENGINES)
def test_unusual_spellings_among_many_plain_ones_land_in_their_own_rows(engine):
    """They are parsed apart from the rest, and put back by position."""
    unusual = {0: " 0 ", 7: "x", 40_000: "NA", 260_000: "260000.0", 299_999: "+299999 "}
    texts = pa.table({"n": pa.array([unusual.get(at, str(at)) for at in range(300_000)])})
    good, bad = DataProcessor(contract_of({"n": "integer"}), engine).run(texts)
    assert column(good, "n") == [None if at == 40_000 else at for at in range(300_000) if at != 7]
    assert column(bad, "_lakelogic_row") == [8]


@pytest.mark.parametrize("engine", LOCAL_ENGINES)
def test_a_callers_stream_is_read_in_the_callers_thread(engine):
    cursor = sqlite3.connect(":memory:").execute("SELECT 1 UNION SELECT 2")
    batches = (pa.record_batch({"id": list(row)}) for row in cursor)
    stream = pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches)
    DataProcessor(contract_of({"id": "integer"}), engine).run(stream, materialize=True)
    assert [row["id"] for row in table()] == [1, 2]
