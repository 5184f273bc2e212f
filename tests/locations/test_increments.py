from concurrent.futures import ThreadPoolExecutor

import pytest
from support import contract_of

from lakelogic_dagster import GateError

FIELDS = {"id": {"type": "integer", "min": 1}}


def test_a_parallel_backfill_lands_whole_without_a_lock(s3):
    days = [f"2024-03-0{day}" for day in (1, 2, 3)]
    for number, day in enumerate(days, 1):
        s3.put(f"in/{day}/a.csv", f"id\n{number}\n-{number}\n")
    source = {"path": f"{s3.uri}/in", "partition": {"format": "%Y-%m-%d", "start_date": days[0]}}

    def load(day):
        s3.processor(contract_of(FIELDS, source=source)).run_source(partition=day, materialize=True)

    with ThreadPoolExecutor() as threads:
        list(threads.map(load, days))
    assert s3.ids() == ([1, 2, 3], [-3, -2, -1])


def test_a_table_in_a_store_is_followed_by_version_and_through_a_refresh(s3):
    up = s3.processor(contract_of(dataset="up"))
    down = s3.processor(contract_of(FIELDS, source={"path": "table:up", "load_mode": "incremental"}))
    for ids, full_refresh in (([1, -1], False), ([2], False), ([3, -3], True)):
        up.run([{"id": number} for number in ids], materialize=True, full_refresh=full_refresh)
        down.run_source(materialize=True)
        assert down.last_report["counts"]["source"] == len(ids)
    assert s3.ids() == ([3], [-3])


def test_a_gated_refresh_in_a_store_writes_the_quarantine_and_holds_up_no_later_run(s3):
    def run(least, ids, **options):
        contract = contract_of({"id": {"type": "integer", "min": least}})
        s3.processor(contract).run([{"id": number} for number in ids], materialize=True, **options)

    run(1, [0, 1])
    for _ in range(2):
        with pytest.raises(GateError):
            run(9, [0, 1], full_refresh=True)
        assert s3.ids() == ([1], [0, 1])
    run(1, [2])
    assert s3.ids()[0] == [1, 2]
