"""Single files, compaction and post_ingestion in an object store."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import column, contract_of, write
from support.targets import in_format

from lakelogic_dagster import ContractError, StorageError
from lakelogic_dagster.locations import locate

FIELDS = {"id": {"type": "integer", "min": 1}}
FILE_COMMIT = r"PUT .*/lake(/|%2F)sample\.(parquet|csv)(\?|$)"


def objects(store, folder):
    place = locate(f"{store.uri}/{folder}", Path(), store.direct_options, StorageError)
    return {str(one.location).removeprefix(f"{place}/"): one.location for one in place.objects()}


def ids(store, name):
    return sorted(column(store.processor(contract_of(FIELDS)).run(f"{store.uri}/lake/{name}").raw, "id"))


def while_held(store, request, slow, meanwhile):
    rule = store.relay.rule("hold", request)
    with ThreadPoolExecutor() as threads:
        run = threads.submit(slow)
        run.add_done_callback(lambda _: rule.reached.set())
        rule.reached.wait()
        try:
            meanwhile()
        finally:
            rule.released.set()
        return run.result()


def test_a_parquet_file_has_one_winner_and_outlives_a_lost_answer(store):
    def publish():
        store.processor(contract).run_source("in", materialize=True)

    contract = contract_of(FIELDS, **in_format("parquet", strategy="append"))
    for number in (1, 2):
        write(f"in/{number}.csv", f"id\n{number}\n{-number}\n")
        with pytest.raises(StorageError, match="another run published first"):
            while_held(store, FILE_COMMIT, publish, publish)
    write("in/3.csv", "id\n3\n")
    lost = store.relay.rule("lose", FILE_COMMIT)
    publish()
    assert lost.reached.is_set()
    assert (ids(store, "sample.parquet"), ids(store, "sample_quarantine.parquet")) == ([1, 2, 3], [-2, -1])


def test_a_csv_file_is_only_overwritten(store):
    for number in (1, 2, 2):
        processor = store.processor(contract_of(FIELDS, materialization={"format": "csv"}))
        processor.run([{"id": number}, {"id": 0}], materialize=True)
    assert objects(store, "lake")["sample.csv"].read_bytes() == b"id\n2\n"
    assert len(store.table("sample_quarantine")) == 1
    with pytest.raises(ContractError, match="can only be overwritten"):
        store.processor(contract_of(**in_format("csv", strategy="append"))).run([{"a": 1}], materialize=True)


def test_what_a_failed_run_uploaded_is_cleared_and_the_rest_compacted(store):
    def data_files():
        return [name for name in objects(store, "lake/sample") if name.startswith("part-")]

    processor = store.processor(contract_of(FIELDS))
    processor.run([{"id": 1}], materialize=True)
    store.relay.rule("refuse", r"PUT .*/sample(/|%2F)_delta_log(/|%2F)\d+\.json")
    with pytest.raises(StorageError):
        processor.run([{"id": 2}], materialize=True)
    assert len(data_files()) == 2
    processor.run([{"id": 3}], materialize=True)
    assert (len(data_files()), objects(store, "lake/sample/_lakelogic/uncommitted")) == (2, {})
    assert processor.compact(vacuum=True)[0]["files_after"] == 1
    assert store.ids() == ([1, 3], [])


def test_only_the_consumed_version_leaves_the_landing_folder(store):
    def publish():
        store.processor(contract).run_source(materialize=True)

    policy = {"action": "archive", "archive_path": f"{store.uri}/old"}
    contract = contract_of(FIELDS, source={"path": f"{store.uri}/in/*.csv", "post_ingestion": policy})
    store.put("in/a.csv", "id\n1\n")
    while_held(store, r"PUT .*/old(/|%2F)a\.csv", publish, lambda: store.put("in/a.csv", "id\n2\n"))
    assert objects(store, "in")["a.csv"].read_bytes() == b"id\n2\n"
    store.relay.rule("refuse", r"(DELETE .*/in(/|%2F)a\.csv|POST .*(delete|comp=batch))", times=99)
    publish()
    assert list(objects(store, "in")) == ["a.csv"]
    store.relay.rules.clear()
    publish()
    assert sorted(one.read_bytes() for one in objects(store, "old").values()) == [b"id\n1\n", b"id\n2\n"]
    assert (objects(store, "in"), store.ids()) == ({}, ([1, 2], []))


def test_a_writer_that_may_not_delete_publishes_and_no_old_version_is_lost(s3):
    processor = s3.processor(contract_of(FIELDS, materialization={"strategy": "overwrite"}))
    s3.relay.rule("refuse", r"DELETE |POST .*delete", times=99)
    for number in (1, 2, 3):
        processor.run([{"id": number}], materialize=True)
    s3.relay.rules.clear()
    processor.run([{"id": 4}], materialize=True)
    assert len([name for name in objects(s3, "lake/sample") if name.startswith("part-")]) == 4
    assert objects(s3, "lake/sample/_lakelogic/uncommitted") == {}
