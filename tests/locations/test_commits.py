"""Runs that compete for a lake in an object store, stopped by the relay at each step of the protocol."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import contract_of, write

from lakelogic_dagster import GateError, StorageError

CONTRACT = contract_of({"id": {"type": "integer", "min": 1}})
QUARANTINE_COMMIT = r"PUT .*/sample_quarantine(/|%2F)_delta_log(/|%2F)\d+\.json"
GOOD_COMMIT = r"PUT .*/sample(/|%2F)_delta_log(/|%2F)\d+\.json"
OVERTAKEN = "another run published first"


def publish(store, path="in", contract=CONTRACT):
    return store.processor(contract).run_source(path, materialize=True)


@pytest.fixture
def held_at(store):
    """Starts a run and holds it at a request. Gives a function that lets it finish."""
    with ThreadPoolExecutor() as threads:

        def start(request, *args):
            rule = store.relay.rule("hold", request)
            run = threads.submit(publish, store, *args)
            run.add_done_callback(lambda _: rule.reached.set())
            rule.reached.wait()
            assert not run.done(), run.exception()

            def finish():
                rule.released.set()
                return run.result()

            return finish

        yield start
        for rule in store.relay.rules:
            rule.released.set()


@pytest.fixture(params=["new tables", "existing tables"])
def earlier(request, store):
    """The ids that are there already, as a function that puts a test's own beside them."""
    if request.param == "new tables":
        return lambda good, bad: (good, bad)
    publish(store, write("earlier.csv", "id\n9\n-9\n"))
    return lambda good, bad: ([*good, 9], [-9, *bad])


@pytest.mark.parametrize("step", [QUARANTINE_COMMIT, GOOD_COMMIT], ids=["quarantine", "good"])
def test_a_run_that_is_overtaken_leaves_no_second_copy(store, held_at, earlier, step):
    write("in/a.csv", "id\n1\n-1\n")
    finish_slow = held_at(step)
    write("in/a.csv", "id\n1\n-1\n2\n-2\n")
    publish(store)
    with pytest.raises(StorageError, match=OVERTAKEN):
        finish_slow()
    assert store.ids() == earlier([1, 2], [-2, -1])


def test_a_run_that_loses_has_not_touched_the_winners_quarantined_rows(store, held_at, earlier):
    write("in/a.csv", "id\n1\n-1\n")
    finish_first = held_at(GOOD_COMMIT)
    write("in/a.csv", "id\n2\n-2\n")
    finish_second = held_at(GOOD_COMMIT)
    finish_first()
    with pytest.raises(StorageError, match=OVERTAKEN):
        finish_second()
    assert store.ids() == earlier([1], [-1])


def test_a_winner_without_bad_rows_still_shuts_the_loser_out_of_the_quarantine(store, held_at):
    publish(store, write("earlier.csv", "id\n9\n"))
    write("in/a.csv", "id\n1\n-1\n")
    finish_strict = held_at(QUARANTINE_COMMIT)
    publish(store, "in", contract_of({"id": "integer"}))
    with pytest.raises(StorageError, match=OVERTAKEN):
        finish_strict()
    assert store.ids() == ([-1, 1, 9], [])


def test_a_gated_run_does_not_replace_the_rows_of_one_that_then_publishes(store, held_at, earlier):
    write("in/a.csv", "id\n1\n-1\n")
    finish_first = held_at(GOOD_COMMIT)
    write("in/a.csv", "id\n2\n-2\n")
    with pytest.raises(GateError):
        publish(store, "in", {**CONTRACT, "quarantine": {"fail_on_quarantine": True}})
    with pytest.raises(StorageError, match=OVERTAKEN):
        finish_first()
    assert store.ids() == earlier([], [-2])
    publish(store)
    assert store.ids() == earlier([2], [-2])
    assert list(store.table()[0]) == ["id", "_lakelogic_delivery"]


def test_adding_a_column_does_not_let_a_late_run_through(store, held_at):
    contract = {**CONTRACT, "quarantine": {"enabled": False}}
    publish(store, write("earlier.csv", "id\n9\n"), contract)
    write("in/a.csv", "id\n1\n")
    write("in/b.csv", "id,note\n2,new\n")
    finish_slow = held_at(GOOD_COMMIT, "in", contract)
    publish(store, "in/a.csv", contract)
    with pytest.raises(StorageError, match=OVERTAKEN):
        finish_slow()
    assert store.ids() == ([1, 9], [])


@pytest.mark.parametrize("step", [QUARANTINE_COMMIT, GOOD_COMMIT], ids=["quarantine", "good"])
def test_a_commit_whose_answer_is_lost_counts_once(store, earlier, step):
    lost = store.relay.rule("lose", step)
    publish(store, write("in/a.csv", "id\n1\n-1\n"))
    assert lost.reached.is_set()
    assert store.ids() == earlier([1], [-1])


@pytest.mark.parametrize("step", [r"PUT .*\.parquet", QUARANTINE_COMMIT, "PUT .*loads", GOOD_COMMIT])
def test_a_run_that_fails_at_any_step_can_be_repeated(store, step):
    store.relay.rule("refuse", step)
    write("in/a.csv", "id\n1\n-1\n")
    with pytest.raises(StorageError, match="cannot be written") as refused:
        publish(store)
    assert store.secret not in str(refused.value)
    assert store.table() == []
    publish(store)
    assert store.ids() == ([1], [-1])


def test_of_processes_at_once_one_wins_and_the_rest_stop_cleanly(store):
    write("c.yaml", CONTRACT)
    write("in/a.csv", "id\n1\n-1\n")
    code = (
        "from lakelogic_dagster import DataProcessor\n"
        f"processor = DataProcessor('c.yaml', lake='{store.uri}/lake', storage_options={store.options})\n"
        "processor.run_source('in'); print(flush=True); input(); processor.materialize()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    runs = [subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) for _ in range(3)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    errors = [run.communicate()[1] for run in runs]
    assert 0 in [run.returncode for run in runs]
    assert all(OVERTAKEN in error for error in errors if error)
    assert store.ids() == ([1], [-1])
