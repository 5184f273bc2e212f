"""The same paths find the same files on a disk and in an object store."""

import os
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from support import column, contract_of, published, reasons, rows, write

from lakelogic_dagster import DataProcessor, SourceError

ID = {"id": "integer"}


@pytest.fixture(params=["disk", "s3", "azure"])
def read(request):
    """Reads a path of the test's folder, after copying that to the store."""
    store = None if request.param == "disk" else request.getfixturevalue(request.param)

    def run(path, fields=ID, **source):
        for file in Path().rglob("*") if store else ():
            if file.is_file():
                store.put(file.as_posix(), file.read_bytes())
        contract = contract_of(fields, source={"path": f"{store.uri}/{path}" if store else path, **source})
        return DataProcessor(contract, storage_options=store and store.options).run_source()

    return run


def test_globs_patterns_and_folders(read):
    for number, name in enumerate(["a.csv", "b.txt", "old/c.csv", "old/deep/d.csv"], 1):
        write(f"in/{name}", f"id\n{number}\n")
    write("inner/e.csv", "id\n5\n")

    def ids(path, **source):
        return column(read(path, format="csv", **source).good, "id")

    assert ids("in") == ids("in/") == [1, 2, 3, 4]
    assert ids("in/*.csv") == ids("in/a.csv") == ids("in/[a].cs?") == [1]
    assert ids("in/**/*.csv") == ids("in", pattern="*.csv") == [1, 3, 4]
    assert ids("in/*/*.csv") == ids("in", pattern="old/*.csv") == [3]
    assert ids("in/o*") == [3, 4]
    assert ids("in", options={"recursiveFileLookup": False}) == [1, 2]
    assert ids("in/*.json") == []


@pytest.mark.parametrize("path", ["inn", "inn/*.csv", "in/b.csv", "in/old/**/*.csv"])
def test_a_mistyped_path_is_no_empty_source(read, path):
    write("in/a.csv", "id\n1\n")
    with pytest.raises(SourceError, match="no such file or folder"):
        read(path)


def test_hidden_files_markers_and_locks_are_not_input(read):
    for name in ("_SUCCESS", ".a.csv.crc", "~$a.xlsx", "_temporary/0/b.csv", ".git/c.csv", "Thumbs.db"):
        write(f"in/{name}", "id\n9\n")
    write("in/a.csv", "id\n1\n")
    assert column(read("in").good, "id") == column(read("in/**/*").good, "id") == [1]
    assert column(read("in/_temporary").good, "id") == [9]


def test_folders_give_columns(read):
    write("in/year=2024/region=north%2Feast/a.csv", "id\n1\n")
    write("in/year=__HIVE_DEFAULT_PARTITION__/region=007/a.csv", "id\n2\n")
    write("in/year=last/region=south/a.csv", "id,Region\n3,own\n")
    good, bad = read("in", {**ID, "year": "integer"})
    assert rows(good) == [
        {"id": 1, "year": 2024, "region": "north/east"},
        {"id": 2, "year": None, "region": "007"},
    ]
    assert reasons(bad) == [["Type Mismatch: year cannot be cast to integer"]]
    assert column(bad, "region") == ["own"]


def test_a_folder_that_the_path_spells_out_is_a_column_only_for_a_field(read):
    write("env=prod/year=2024/_day=3/a.csv", "id\n1\n")
    assert rows(read("env=prod/year=2024", {**ID, "year": "integer"}).good) == [
        {"id": 1, "year": 2024, "_day": "3"}
    ]
    assert rows(read("env=prod", None).good) == [{"id": 1, "year": 2024, "_day": 3}]


def test_a_delta_table_is_read_by_its_path(read):
    for mode, ids in (("error", [7, 8]), ("overwrite", [1, 2])):
        data = pa.table({"id": ids, "region": ["a b", None]})
        write_deltalake("sales", data, mode=mode, partition_by="region")
    found = sorted(rows(read("sales", format="delta").good), key=str)
    assert found == [{"id": 1, "region": "a b"}, {"id": 2, "region": None}]
    for path in ("sales", "sales/**/*.parquet"):
        with pytest.raises(SourceError, match="format: delta"):
            read(path)
    with pytest.raises(SourceError, match="no Delta table"):
        read("other", format="delta")


def test_a_delta_source_replaces_the_table_on_each_run():
    loader = DataProcessor(contract_of(ID, source={"path": "sales", "format": "delta"}))
    for number in (1, 2):
        write_deltalake("sales", pa.table({"id": [number]}), mode="append")
        loader.run_source(materialize=True)
    assert published("id") == [1, 2]


def test_of_a_tables_second_version_only_the_new_rows_are_appended():
    loader = DataProcessor(contract_of(ID))
    write_deltalake("sales", pa.table({"id": [1]}))
    loader.run_source("sales", materialize=True)
    write_deltalake("sales", pa.table({"id": [2]}), mode="append")
    loader.run_source("sales", materialize=True)
    assert published("id") == [1, 2]


def test_links_are_followed_once_and_pipes_are_left_alone():
    write("elsewhere/a.csv", "id\n1\n")
    Path("in").mkdir()
    for name, target in (("one", "elsewhere"), ("two", "elsewhere"), ("circle", "in")):
        Path("in", name).symlink_to(Path(target).absolute())
    os.mkfifo("in/pipe.csv")
    assert column(DataProcessor(contract_of(ID)).run_source("in").good, "id") == [1]
