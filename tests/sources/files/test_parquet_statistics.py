"""A footer's statistics save reading, and a damaged footer never stops the process."""

import datetime
import io
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakelogic_dagster.sources.parquet.statistics import decoded_sizes, value_ranges

NOON = datetime.datetime(1969, 12, 31, 12)
COLUMNS = {
    "text": (["", "é" * 70], pa.string()),
    "short": ([-3, 4], pa.int16()),
    "long": ([-(2**63), 2**63 - 1], pa.int64()),
    "unsigned": ([1, 2**64 - 1], pa.uint64()),
    "single": ([-1.5, 2.5], pa.float32()),
    "double": ([-0.1, 1e300], pa.float64()),
    "money": ([Decimal("-1.25"), Decimal("9.99")], pa.decimal128(5, 2)),
    "wide": ([Decimal("-" + "9" * 36 + ".01"), Decimal("0.01")], pa.decimal128(38, 2)),
    "day": ([NOON.date(), datetime.date(9999, 12, 31)], pa.date32()),
    **{
        unit: ([NOON, NOON.replace(year=2024)], pa.timestamp(unit, "UTC")) for unit in ("s", "ms", "us", "ns")
    },
}
DAMAGING = """
import pathlib, pyarrow as pa
from lakelogic_dagster import DataProcessor, StorageError

def append():
    contract = {"version": "1", "dataset": "sample", "model": {"fields": [{"name": "id", "type": "integer"}]}}
    DataProcessor(contract).run([{"id": "x"}], materialize=True)

append()
(file,) = pathlib.Path("lake/sample_quarantine").glob("*.parquet")
whole = file.read_bytes()
# The physical type of the column's chunk comes shortly before its path.
at = whole.rindex(b"\\x15\\x0c\\x19", 0, whole.rindex(b"\\x19\\x18\\x10_lakelogic_input")) + 1
file.write_bytes(whole[:at] + b"\\0" + whole[at + 1 :])
try:
    append()
except StorageError as error:
    assert "sample_quarantine" in str(error)
"""
EVERY_BYTE = """
import contextlib, pathlib, pyarrow as pa, pyarrow.parquet as pq
from lakelogic_dagster.sources.parquet.statistics import decoded_sizes, value_ranges

whole, read = pathlib.Path("in.parquet").read_bytes(), 0
for at in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole) - 8):
    for byte in (0, 255, whole[at] ^ 2, whole[at] ^ 16):
        stream = pa.BufferReader(whole[:at] + bytes([byte]) + whole[at + 1 :])
        with contextlib.suppress(OSError, UnicodeError, pa.ArrowException):
            read += len(value_ranges(stream, pq.ParquetFile(stream), ["text", "long", "money", "day"]))
            decoded_sizes(stream, file := pq.ParquetFile(stream), range(file.num_row_groups))
assert read > 500
"""


def ranges(table, **options):
    pq.write_table(table, "in.parquet", **options)
    with pa.OSFile("in.parquet") as stream:
        return value_ranges(stream, pq.ParquetFile(stream), [*table.column_names, "absent"])


def typed(*names):
    return pa.table({name: pa.array(*COLUMNS[name]) for name in names})


@pytest.mark.parametrize("options", [{}, {"store_decimal_as_integer": True, "coerce_timestamps": "ms"}])
def test_each_type_has_its_ends(options):
    nested = typed(*COLUMNS).add_column(0, "pair", pa.array([{"a": 1, "b": 2}] * 2))
    ends = {name: tuple(values) for name, (values, _) in COLUMNS.items()}
    assert ranges(nested, **options) == [{**ends, "pair": (None, None), "absent": (None, None)}]


def test_a_row_group_with_a_null_or_a_day_that_python_lacks_has_none():
    days = pa.table({"day": pa.array([0, None, 2**30, *range(20)], pa.date32())})
    found = [group["day"][0] for group in ranges(days, row_group_size=1)]
    assert (len(found), found[:3]) == (23, [datetime.date(1970, 1, 1), None, None])
    assert ranges(typed("us"), use_deprecated_int96_timestamps=True)[0]["us"] == (None, None)


def test_a_value_that_spells_a_path_is_not_taken_for_one():
    (found,) = ranges(pa.table({"note": ["\x19\x18\x02id"], "id": [1], "n" * 200: [2]}))
    assert (found["id"], found["n" * 200]) == ((None, None), (2, 2))


@pytest.mark.parametrize("script", [DAMAGING, EVERY_BYTE], ids=["quarantine", "every byte"])
def test_a_damaged_footer_does_not_stop_the_process(script):
    pq.write_table(typed("short", "text", "long", "money", "day"), "in.parquet", store_schema=False)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_sizing_a_file_in_a_store_reads_only_its_footer():
    class Counted(io.BytesIO):
        reads = 0

        def read(self, size=-1):
            self.reads += 1
            return super().read(size)

    duckdb.from_arrow(pa.table({f"text{at}": ["a", "b"] * 50 for at in range(40)})).write_parquet(
        "in.parquet"
    )
    stream = pa.PythonFile(stored := Counted(Path("in.parquet").read_bytes()), "r")
    file, stored.reads = pq.ParquetFile(stream), 0
    assert decoded_sizes(stream, file, [0]) == {0: file.metadata.row_group(0).total_byte_size}
    assert stored.reads == 2
