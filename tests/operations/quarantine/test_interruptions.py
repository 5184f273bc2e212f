import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import table, write
from support.quarantine import EXPLODED, Shop

from lakelogic_dagster import StorageError
from lakelogic_dagster.storage.commit.committer import Committer
from lakelogic_dagster.storage.tables.table import Table

# Kills itself just after its nth commit. Each commit is atomic, so no other moment leaves another state.
KILLED_REPLAY = """
import os, signal, sys
from lakelogic_dagster import DataProcessor
from lakelogic_dagster.storage.tables.table import Table

left, commit = int(sys.argv[1]), Table.commit

def dying(*args, **keys):
    global left
    added, left = commit(*args, **keys), left - 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
    return added

Table.commit = dying
DataProcessor("c.yaml").quarantine.replay()
"""


@pytest.fixture
def shop():
    shop = Shop()
    shop.deliver("a", "1,1", "2,-1", "3,x").run()
    return shop.with_least(-5)


@pytest.mark.parametrize(("commits", "released"), [(1, 1), (2, 0)])
@pytest.mark.slow
def test_a_killed_replay_is_finished_by_the_next(shop, commits, released):
    write("c.yaml", shop.contract)
    assert subprocess.run([sys.executable, "-c", KILLED_REPLAY, str(commits)]).returncode == -signal.SIGKILL
    assert len(shop.good) + len(shop.quarantine.list()) == 3
    assert shop.quarantine.replay().released == released
    assert (shop.good, shop.states) == ([(1, 1), (2, -1)], ["active", "released"])


def test_a_replay_whose_write_fails_leaves_no_entries_for_the_rows_it_made(monkeypatch):
    shop, commit = Shop(**EXPLODED), Table.commit
    shop.deliver("a", "1,1", "2,2,2").run()

    def failing(self, *args, **keys):
        if not str(self.path).endswith("_quarantine"):
            raise StorageError("the disk is full")
        return commit(self, *args, **keys)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="disk is full"):
        patch.setattr(Table, "commit", failing)
        shop.quarantine.replay({shop.ids[2]: {"id": 2, "list": "2|-2"}})
    shop.deliver("b", "3,3").run()
    assert [row["_lakelogic_resolved_at"] for row in table("sample_quarantine")] == [None]
    shop.quarantine.replay({shop.ids[2]: {"id": 2, "list": "2|-2"}})
    assert (shop.good, shop.states) == ([(1, 1), (2, 2), (3, 3)], ["active", "released"])


def interrupted(monkeypatch, work, meanwhile):
    """Lets something else happen after the work has judged its rows, and before it commits."""
    commit = Committer.commit

    def committing(*args):
        monkeypatch.setattr(Committer, "commit", commit)
        with ThreadPoolExecutor() as thread:
            thread.submit(meanwhile).result()
        return commit(*args)

    monkeypatch.setattr(Committer, "commit", committing)
    with pytest.raises(StorageError, match="another run published first"):
        work()


@pytest.mark.parametrize("other", ["replay", "refresh", "discard"])
def test_a_replay_that_is_overtaken_publishes_nothing(shop, monkeypatch, other):
    meanwhile = {
        "replay": shop.quarantine.replay,
        "refresh": lambda: shop.run(full_refresh=True),
        "discard": lambda: shop.quarantine.discard("noise", all_rows=True),
    }
    interrupted(monkeypatch, shop.quarantine.replay, meanwhile[other])
    assert shop.good == [(1, 1), (2, -1)][: 1 if other == "discard" else 2]


def test_a_run_does_not_undo_a_discard_that_was_made_while_it_ran(monkeypatch):
    shop = Shop(materialization={"strategy": "overwrite"})
    shop.deliver("a", "1,1", "2,-1").run()
    interrupted(monkeypatch, shop.with_least(-5).run, lambda: shop.quarantine.discard("noise", all_rows=True))
    shop.run()
    assert (shop.good, shop.states) == ([(1, 1)], ["discarded"])
