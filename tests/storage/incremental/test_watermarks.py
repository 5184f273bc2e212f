import datetime
import hashlib
import json
import math
from collections import Counter
from decimal import Context, Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contract_of, published, quarantined, table

from lakelogic_dagster import ContractError, DataProcessor, GateError, SourceError, StorageError
from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.arrow_types import to_arrow
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.sources.tables.table_changes import RewrittenError
from lakelogic_dagster.sources.values.row_hashes import fingerprints
from lakelogic_dagster.storage.watermarks.state import problem_of
from lakelogic_dagster.storage.watermarks.watermark import Watermark

SOURCE = {"path": "table:up", "load_mode": "incremental", "watermark_field": "at"}


def at(hour):
    return None if hour is None else datetime.datetime(2024, 3, 4, hour, tzinfo=datetime.UTC)


def put(*rows, mode="append", path="lake/up", **more):
    ids, hours = zip(*rows, strict=True)
    columns = {"id": pa.array(ids, pa.int64()), "at": pa.array(map(at, hours), pa.timestamp("us", "UTC"))}
    columns |= {name: [value] * len(rows) for name, value in more.items()}
    write_deltalake(path, pa.table(columns), mode=mode, schema_mode="merge" if mode == "append" else mode)


def load(engine="polars", source=None, lake=None, full_refresh=False, fields=None, **keys):
    contract = contract_of(fields or {"id": "integer!"}, source={**SOURCE, **(source or {})}, **keys)
    processor = DataProcessor(contract, engine=engine, lake=lake)
    processor.run_source(materialize=True, full_refresh=full_refresh)
    return processor.last_report


def test_a_row_that_ties_with_the_watermark_is_taken_once_even_if_it_equals_another(engine):
    put((1, 8), (2, 9), (None, 9), (3, None))
    load(engine)
    put((1, 8), (2, 9), (None, 9), (3, None), (2, 9), (4, 9), (5, 10), (6, None), mode="overwrite")
    assert load(engine)["counts"]["source"] == 4
    assert load(engine)["inputs"] == []
    assert (published("id"), quarantined("id")) == ([1, 2, 2, 3, 4, 5, 6], [None])


def test_lookback_takes_late_updates_and_no_older_ones():
    put((1, 7), (2, 8), (3, 10))
    load(source={"lookback": "2 hours"})
    put((4, 7), (5, 8), (3, 10), mode="overwrite")
    load(source={"lookback": "2 hours"})
    put((6, 11))
    load(source={"lookback": "1 day"})
    assert published("id") == [1, 2, 3, 5, 6]


@pytest.mark.parametrize("strategy", ["append", "merge", "scd2"])
def test_a_row_behind_the_watermark_is_taken_once(engine, strategy):
    keys = {"source": {"watermark_strategy": "max_target"}, "materialization": {"strategy": strategy}}
    keys |= {} if strategy == "append" else {"primary_key": "id"}
    put((1, 1), (2, 2), (None, 3), (3, 9))
    load(engine, **keys)
    # As many rows are behind the watermark as before.
    put((2, 2), (None, 3), (3, 9), (4, 4), mode="overwrite")
    assert "behind the watermark 'at'" in load(engine, **keys)["schema_notices"][0]
    assert load(engine, **keys)["inputs"] == []
    assert (published("id"), quarantined("id")) == ([1, 2, 3, 4], [None])


def test_an_append_takes_a_late_twin_but_no_row_that_only_comes_back_or_was_edited():
    put((1, 1), (2, 2), (3, 3), (4, 9))
    load()
    put((1, 1), (3, 3), (4, 9), mode="overwrite")
    assert load()["counts"]["source"] == 0
    put((1, 1), (1, 1), (2, 2), (30, 3), (4, 9), mode="overwrite")
    load()
    assert published("id") == [1, 1, 2, 3, 4]


def test_late_rows_are_told_from_those_loaded_with_fewer_columns():
    put((1, 1), (2, 5))
    load()
    put((3, 6), (4, 9), note="a")
    load()
    put((3, 6), (5, 1), note="b")
    load()
    assert published("id") == [1, 2, 3, 3, 4, 5]


@pytest.mark.parametrize("column", ["at", "the.time"])
@pytest.mark.parametrize("is_partitioned", [False, True])
def test_a_late_row_is_found_in_any_layout(column, is_partitioned):
    for ids in ([1, 9], [2]):
        rows = pa.table({"id": ids, column: ids})
        write_deltalake("lake/up", rows, mode="append", partition_by=[column] if is_partitioned else None)
        load(source={"watermark_field": column})
    assert published("id") == [1, 2, 9]


@pytest.mark.parametrize("deleted", [1_000, 9_000])
def test_no_number_of_deletes_hides_a_late_row(deleted):
    for ids in (range(0, 20_000, 2), [*range(2 * deleted, 20_000, 2), 19_001]):
        write_deltalake("lake/up", pa.table({"id": ids, "at": ids}), mode="overwrite")
        report = load()
    assert report["counts"]["source"] == 1


def test_deletes_alone_do_not_have_the_source_read_in_full():
    for ids in (range(10_000), range(1_500, 10_001)):
        write_deltalake("lake/up", pa.table({"id": ids, "at": ids}), mode="overwrite")
        report = load(primary_key="id", source={"lookback": 0})
    assert (report["counts"]["source"], report["schema_notices"]) == (1, [])


def test_a_late_row_of_an_asset_is_taken():
    sample = DataProcessor(contract_of({"id": "integer"}, source={**SOURCE, "type": "asset", "path": "raw"}))
    for ids in ([1, 5], [2, 5, 6], [2, 5, 6]):
        sample.run([{"id": one, "at": one} for one in ids], materialize=True)
    assert (published("id"), sample.last_report["inputs"]) == ([1, 2, 5, 6], [])


def follower(**keys):
    """Takes lists of ids, which are their own watermark."""
    source = {**SOURCE, "type": "asset", "path": "raw", "lookback": 0}
    contract = DataProcessor(contract_of({"id": "integer"}, source=source, **keys)).contract
    watermark = Watermark(contract, ReadOptions.of(contract))

    def follow(ids, mark=None, records=None):
        frame = frame_input(pa.table({"at": ids, "id": ids}))
        if mark is None:
            return watermark.first(frame)
        return watermark.after(frame, mark, lambda: pytest.fail("read") if records is None else records)

    return follow


def ids_of(delivery):
    chunks = delivery.input.chunks(delivery.input.inspect(ReadOptions()))
    return [one for chunk in chunks for one in chunk.columns[1].to_pylist()]


def test_the_loaded_rows_are_read_only_for_a_late_one_and_must_all_be_there():
    follow = follower()
    first = follow([1, 2, 5])
    assert follow([1, 2, 5], first.mark) is None
    second = follow([1, 5, 6], first.mark)
    assert ids_of(second) == [6]
    assert ids_of(follow([1, 1, 5, 6], second.mark, [first.loaded_rows, second.loaded_rows])) == [1]
    with pytest.raises(RewrittenError, match="incomplete"):
        follow([1, 1, 5, 6], second.mark, [second.loaded_rows])


def test_a_mark_of_format_1_goes_on_and_owns_up_to_late_rows_that_it_cannot_tell():
    header = {"column": "at", "key_id": "", "is_time": False, "floor": 5.0, "columns": ["at", "id"]}
    old = json.dumps(header).encode() + b"\n" + hashlib.blake2b(b"(None, '5', '5')", digest_size=16).digest()
    follow = follower()
    counted = follow([1, 2, 5], old)
    assert (ids_of(counted), follow([1, 2, 5], counted.mark)) == ([], None)
    more = follow([1, 2, 5, 9], counted.mark)
    records = [counted.loaded_rows, more.loaded_rows]
    late = follow([1, 2, 5, 5, 9], more.mark, records)
    assert (ids_of(late), problem_of(late.mark)) == ([5], None)
    older = follow([1, 2, 3, 5, 5, 9], late.mark, [*records, late.loaded_rows])
    assert (ids_of(older), follow([1, 2, 3, 5, 5, 9], older.mark)) == ([], None)
    assert "Run a full refresh" in problem_of(follow([1, 2, 3, 5, 5, 9, 10], older.mark).mark)

    follow = follower(primary_key="id")
    whole = follow([1, 2, 3, 5], follow([1, 2, 5], old).mark)
    assert (ids_of(whole), whole.is_whole, problem_of(whole.mark)) == ([1, 2, 3, 5], True, None)


def spelled(value):
    if isinstance(value, float) and math.isfinite(value):
        value = Decimal(repr(value))
    if isinstance(value, Decimal):
        return format(value.normalize(Context(prec=400)), "f")
    return None if value is None else str(value)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.none() | st.text(),
            st.none() | st.floats(),
            st.none() | st.decimals(-(10**20), 10**20, places=9),
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.booleans(),
            st.none() | st.binary(),
        ),
        min_size=1,
    )
)
def test_fingerprints_are_as_stored_marks_have_them(rows):
    types = [dt.TEXT, dt.FLOAT, dt.decimal(38, 9), dt.INT64, dt.BOOLEAN, dt.BINARY]
    columns = {
        str(at): (pa.array(cells, to_arrow(one)), one)
        for at, (cells, one) in enumerate(zip(zip(*rows, strict=True), types, strict=True))
    }
    texts = (repr(tuple(map(spelled, row))).encode() for row in rows)
    hashes = (hashlib.blake2b(text, digest_size=16, key=b"k").digest() for text in texts)
    assert fingerprints(columns, b"k") == b"".join(hashes)


def test_a_row_from_the_future_hides_no_other():
    far = datetime.datetime(2999, 1, 1, tzinfo=datetime.UTC)
    write_deltalake("lake/up", pa.table({"id": [1, 2], "at": [at(8), far]}))
    load()
    put((3, 9))
    load()
    assert published("id") == [1, 2, 3]


@pytest.mark.parametrize(
    ("values", "lookback"),
    [
        ([2**60 + 1, 2**60 + 2, 1], None),
        ([100, 90, 89], 10),
        (["100", "90", "89"], 10),
        ([0.5, 0.5, 0.25], None),
        ([datetime.date(2024, 3, day) for day in (4, 3, 2)], "36h"),
        (["2024-03-04 10:00:00", "2024-03-04T12:00+02:00", "2024-03-04T09:59:59"], None),
    ],
)
def test_numbers_dates_and_text_are_watermarks(values, lookback):
    for number, value in enumerate(values):
        write_deltalake("lake/up", pa.table({"id": [number], "at": [value]}), mode="append")
        report = load(source={"lookback": lookback})
        assert bool(report["schema_notices"]) == (number == 2)
    assert published("id") == [0, 1, 2]


def test_new_columns_and_lineage_do_not_make_old_rows_new_but_a_lost_column_needs_a_refresh():
    put((1, 9), _lakelogic_run_id="a", note="x")
    load()
    put((1, 9), (2, 9), mode="overwrite", _lakelogic_run_id="b", note="x", added=1)
    load()
    put((1, 9), (2, 9), (3, 9), mode="overwrite")
    with pytest.raises(SourceError, match="no longer has the column 'added'"):
        load()
    assert published("id") == [1, 2]
    load(full_refresh=True)
    put((4, 9))
    load()
    assert published("id") == [1, 2, 3, 4]


def test_a_gated_load_leaves_the_watermark_where_it_was():
    put((1, 8))
    load()
    put((2, 9), (None, 10))
    with pytest.raises(GateError):
        load(quarantine={"fail_on_quarantine": True})
    put((3, 11))
    load()
    assert (published("id"), quarantined("id")) == ([1, 2, 3], [None])


def test_a_merge_goes_by_versions_unless_it_asks_for_the_watermark():
    for source, lake in (({}, "lake"), ({"watermark_strategy": "max_target"}, "other")):
        for row in ((1, 9), (2, 8)):
            put(row, path=f"{lake}/up")
            report = load(source=source, lake=lake, primary_key="id")
        assert report["counts"]["source"] == (2 if source else 1)


def test_a_damaged_watermark_stops_the_load():
    put((1, 9))
    load()
    (mark,) = Path("lake/sample").rglob("*.watermark")
    mark.write_bytes(mark.read_bytes()[:-16])
    put((2, 9))
    with pytest.raises(StorageError, match="missing or damaged"):
        load()


def test_fingerprints_of_masked_rows_are_keyed(monkeypatch):
    fields = {"id": "integer", "email": {"type": "string", "masking": "redact"}}
    for secret in ("one", "two"):
        monkeypatch.setenv("LAKELOGIC_MASKING_SECRET", secret * 12)
        put((1, 9), path=f"{secret}/up", email="a@example.com")
        load(lake=secret, fields=fields)
    assert len({mark.read_bytes()[-16:] for mark in Path().rglob("*.watermark")}) == 2
    put((2, 9), path="one/up", email="b@example.com")
    with pytest.raises(SourceError, match=r"another \$LAKELOGIC_MASKING_SECRET"):
        load(lake="one", fields=fields)


@settings(max_examples=5)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5)), min_size=1, max_size=4), max_size=4)
)
def test_rows_are_each_taken_once_however_late_they_arrive(deliveries):
    with TemporaryDirectory() as lake:
        sent = []
        for now, rows in enumerate(deliveries, 5):
            sent += [(number, now - late) for number, late in rows]
            put(*sent, mode="overwrite", path=f"{lake}/up")
            load(source={"lookback": "1h"}, lake=lake)
        assert Counter((row["id"], row["at"].hour) for row in table(f"{lake}/sample")) == Counter(sent)


DATABASE = {"type": "database", "path": "sqlite:///a.db", "table_name": "t"}


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ({**SOURCE, "path": "landing"}, {}, "'watermark_field' with the strategy 'append'"),
        ({**SOURCE, "path": "landing", "lookback": "1h"}, {"primary_key": "id"}, "'lookback' moves"),
        ({"path": "landing", "watermark_strategy": "max_target"}, {}, "Files are each loaded once"),
        ({"path": "landing", "watermark_strategy": "delta_version"}, {}, "'delta_version' needs"),
        ({**SOURCE, "watermark_strategy": "delta_version"}, {}, "'watermark_field' with the strategy"),
        ({**SOURCE, "watermark_strategy": "lookback"}, {}, "does not say how far"),
        ({**SOURCE, "watermark_strategy": "date_range"}, {}, "'date_range' is not supported"),
        ({**SOURCE, "watermark_strategy": "manifest"}, {}, "'manifest' is not supported"),
        ({**SOURCE, "from_date": "2024-01-01"}, {}, "'from_date' is not supported"),
        ({**SOURCE, "lookback": "1 month"}, {}, "not a length of time"),
        ({**SOURCE, "lookback": 3}, {}, "as in 2 hours"),
        (SOURCE, {"materialization": {"strategy": "overwrite"}}, "with the strategy 'overwrite'"),
        ({**DATABASE, "load_mode": "incremental"}, {}, "Add 'watermark_field'"),
    ],
)
def test_what_cannot_be_enforced_is_refused_at_load(source, keys, message):
    with pytest.raises(ContractError, match=message):
        DataProcessor(contract_of({"id": "integer", "at": "timestamp"}, source=source, **keys))
