"""Polars decodes a large, plain Parquet file itself. It must give what Arrow's reader gives the others."""

import base64
import datetime
import math
from decimal import Decimal
from functools import partial
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from pyarrow.parquet import encryption
from support import arrow, column, contract_of

from lakelogic_dagster import DataProcessor, SourceError
from lakelogic_dagster.sources.batch.input_parts import ColumnMapping

ROWS = 60_000
EDGES = {
    "id": pa.array([1, -(2**63), 2**63 - 1, None]),
    "^.*$": pa.array([-128, 127, None], pa.int8()),
    "a.b": pa.array([-32768, 32767, None], pa.int16()),
    "*": pa.array([-(2**31), None], pa.int32()),
    "flag": pa.array([True, None, False]),
    "single": pa.array([19.99, math.nan, -math.inf, 1e-45, None], pa.float32()),
    "double": pa.array([-0.0, math.nan, math.inf, 5e-324, 0.1, None]),
    "text": pa.array(["", "twelve bytes", "thirteen bytes", "é\0\U0001f600", "x" * 300, None]),
    "nothing": pa.array([None], pa.string()),
    "day": pa.array([-719162, -719163, 0, 2932896, 2932897, None], pa.date32()),
    "naive": pa.array([-1, 0, 253402300799999999, 253402300800000000, None], pa.timestamp("us")),
    "fine": pa.array([-1, -1500, 1999, 2**63 - 1, None], pa.timestamp("ns", "UTC")),
    "price": pa.array([Decimal("-9999999.99"), Decimal("0.01"), None], pa.decimal128(9, 2)),
}
FIELDS = {"id": "integer", "single": "float", "double": "float", "day": "date", "naive": "timestamp"}


def edges(rows=ROWS):
    return pa.table({name: one.take([at % len(one) for at in range(rows)]) for name, one in EDGES.items()})


def written(rows, path, **options):
    pq.write_table(rows, path, store_decimal_as_integer=True, **options)


ENCODINGS = {
    **dict.fromkeys(["id", "day", "price"], "DELTA_BINARY_PACKED"),
    **dict.fromkeys(["single", "double", "naive"], "BYTE_STREAM_SPLIT"),
    **{"text": "DELTA_BYTE_ARRAY", "nothing": "DELTA_LENGTH_BYTE_ARRAY", "flag": "RLE"},
}
WRITERS = {
    "pyarrow": partial(written, row_group_size=7_001),
    "bare": partial(written, store_schema=False, use_dictionary=False, compression="gzip"),
    "encoded": partial(
        written, use_dictionary=False, column_encoding=ENCODINGS, compression="lz4", data_page_version="2.0"
    ),
    "polars": lambda rows, path: pl.from_arrow(rows).write_parquet(path, compression="brotli"),
    "duckdb": lambda rows, path: duckdb.from_arrow(rows.drop_columns("fine")).write_parquet(path),
}


@pytest.fixture
def scans(monkeypatch):
    calls, real = [], pl.scan_parquet
    monkeypatch.setattr(pl, "scan_parquet", lambda *args, **more: calls.append(args) or real(*args, **more))
    return calls


def outcome(engine, source, contract=None):
    good, bad = DataProcessor(contract or contract_of(FIELDS), engine).run(source)
    bad = arrow(bad).drop_columns(["_lakelogic_run_id", "_lakelogic_processed_at"])
    return [pl.from_arrow(arrow(good)), pl.from_arrow(bad)]


def assert_same(source, contract=None):
    ours, others = (outcome(engine, source, contract) for engine in ("polars", "duckdb"))
    for one, other in zip(ours, others, strict=True):
        assert one.height and one.schema == other.schema and one.equals(other)


@pytest.mark.parametrize("writer", WRITERS)
def test_both_readers_give_the_same_rows_and_reasons(writer, scans):
    WRITERS[writer](edges(), "edges.parquet")
    assert_same("edges.parquet")
    assert len(scans) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"use_dictionary": False, "column_encoding": {"price": "DELTA_BYTE_ARRAY"}},
        {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True},
    ],
)
def test_what_polars_reads_differently_or_not_at_all_is_left_to_arrow(options, scans):
    pq.write_table(edges(), "edges.parquet", **options)
    assert_same("edges.parquet")
    assert not scans


def test_files_for_either_reader_share_a_batch_with_their_folders_and_respelled_cells(scans):
    for day, rows in (("1", 10), ("2", ROWS), ("3", 10)):
        Path(f"landing/batch={day}").mkdir(parents=True)
        amounts = pa.array(["1.234,5", "-", "none"]).take([at % 3 for at in range(rows)])
        written(edges(rows).append_column("amount", amounts), f"landing/batch={day}/rows.parquet")
    source = {"path": "landing", "options": {"null_values": ["-"]}}
    assert_same("landing", contract_of(FIELDS | {"amount": "float", "batch": "integer"}, source=source))
    assert len(scans) == 1


def test_a_delta_tables_files_are_decoded_too(scans):
    days = pa.repeat(datetime.date(2024, 3, 4), ROWS)
    write_deltalake(
        "table", edges().select(["id", "double", "text"]).append_column("on", days), partition_by="on"
    )
    assert_same("table")
    assert len(scans) == 1


@pytest.mark.parametrize("group_rows", [600_000, 110_000])
def test_records_keep_their_numbers_however_row_groups_are_cut_or_joined(group_rows):
    pq.write_table(pa.table({"id": pa.arange(1, 600_001)}), "ids.parquet", row_group_size=group_rows)
    good, bad = DataProcessor(contract_of({"id": "integer"}, {"kept": "id % 997 <> 0"})).run("ids.parquet")
    assert column(bad, "_lakelogic_row") == column(bad, "id") == list(range(997, 600_001, 997))
    assert good["id"].is_sorted() and good["id"].n_unique() == good.height == 600_000 - len(bad)


def test_a_wide_row_group_is_decoded_in_parts_with_each_column_in_its_place(scans):
    columns = {f"c{at}": pa.arange(at, at + 30_000) for at in range(300)}
    pq.write_table(pa.table(columns), "wide.parquet", use_dictionary=False)
    good, bad = DataProcessor(contract_of({"c0": "integer"}, {"kept": "c0 <> 29000"})).run("wide.parquet")
    assert good.equals(pl.DataFrame(columns).filter(pl.col("c0") != 29_000))
    assert (column(bad, "_lakelogic_row"), column(bad, "c299"), len(scans)) == ([29_001], [29_299], 1)


@pytest.mark.parametrize("total", [0, 55_000])
def test_a_footer_that_understates_the_total_loses_no_rows(total):
    def field(number):
        """A 64-bit number in Thrift's compact form, padded to three bytes."""
        return bytes([0x16, number << 1 & 127 | 128, number >> 6 & 127 | 128, number >> 13])

    pq.write_table(pa.table({"id": pa.arange(0, ROWS)}), "ids.parquet", row_group_size=25_000)
    before, _, after = Path("ids.parquet").read_bytes().rpartition(field(ROWS))
    Path("ids.parquet").write_bytes(before + field(total) + after)
    assert pq.read_metadata("ids.parquet").num_rows == total
    assert DataProcessor(contract_of(FIELDS), "polars").run("ids.parquet").good.height == ROWS


@pytest.mark.parametrize("rows", [2, ROWS])
def test_text_that_is_not_utf8_is_refused(engine, rows):
    texts = pa.array([b"fine"] * (rows - 1) + [b"\xff\xfe"]).view(pa.string())
    pq.write_table(pa.table({"text": texts}), "broken.parquet")
    with pytest.raises(SourceError, match=r"broken\.parquet: cannot be read: .*UTF-?8"):
        DataProcessor(contract_of({"text": "string"}), engine).run("broken.parquet")


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_damaged_page_is_an_error_that_names_the_file(engine):
    written(edges(), "torn.parquet", compression="zstd")
    whole = Path("torn.parquet").read_bytes()
    Path("torn.parquet").write_bytes(whole[:4] + bytes(200) + whole[204:])
    with pytest.raises(SourceError, match=r"torn\.parquet: cannot be read"):
        DataProcessor(contract_of(FIELDS), engine).run("torn.parquet", materialize=True)
    assert not Path("lake/sample/_delta_log").exists()


@pytest.mark.parametrize("engine", ["polars", "duckdb"])
def test_a_file_that_is_replaced_while_it_is_read_is_said_to_have_changed(engine, monkeypatch):
    pq.write_table(pa.table({"id": pa.arange(0, 600_000)}), "ids.parquet", row_group_size=200_000)
    real = ColumnMapping.tables

    def replacing(*args):
        pq.write_table(pa.table({"id": [1]}), "ids.parquet")
        return real(*args)

    monkeypatch.setattr(ColumnMapping, "tables", replacing)
    with pytest.raises(SourceError, match=r"ids\.parquet: it changed after this run began"):
        DataProcessor(contract_of(FIELDS), engine).run("ids.parquet")


def test_a_file_with_an_encrypted_column_is_an_error_that_names_it():
    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return base64.b64encode(key)

    how = encryption.EncryptionConfiguration("footer", column_keys={"key": ["id"]}, plaintext_footer=True)
    factory = encryption.CryptoFactory(lambda _: Keys())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), how)
    pq.write_table(pa.table({"id": pa.arange(0, ROWS)}), "locked.parquet", encryption_properties=properties)
    with pytest.raises(SourceError, match=r"locked\.parquet: cannot be read: .*crypt"):
        DataProcessor(contract_of(FIELDS), "polars").run("locked.parquet")
