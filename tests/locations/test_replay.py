"""A replay in an object store, where no lock keeps a run from coming between its commits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from locations.test_commits import GOOD_COMMIT, OVERTAKEN
from support.quarantine import Shop

from lakelogic_dagster import StorageError


def shop_in(store, **keys):
    shop = Shop(lake={"lake": f"{store.uri}/lake", "storage_options": store.options}, **keys)
    shop.deliver("a", "1,1", "2,-1", "3,-1", "3,3").run()
    return shop


def tables(store):
    good = sorted((row["id"], row["qty"]) for row in store.table())
    return good, sorted(row["quarantine_state"] for row in store.table("sample_quarantine"))


def test_a_merge_is_replayed_with_corrections_from_the_store(store):
    shop = shop_in(store, primary_key=["id"])
    store.put("fix.csv", "_lakelogic_row_id,qty\n" + "".join(f"{key},7\n" for key in shop.ids.values()))
    shop.quarantine.replay(f"{store.uri}/fix.csv")
    expected = [(1, 1), (2, 7), (3, 3)], ["released", "released"]
    assert tables(store) == expected
    shop.run()
    assert tables(store) == expected


@pytest.mark.parametrize("other", ["run", "replay"])
def test_a_replay_that_is_overtaken_between_its_commits_doubles_nothing(s3, other):
    shop = shop_in(s3).with_least(-5)
    rule = s3.relay.rule("hold", GOOD_COMMIT)
    with ThreadPoolExecutor() as thread:
        slow = thread.submit(shop.quarantine.replay)
        slow.add_done_callback(lambda _: rule.reached.set())
        rule.reached.wait()
        try:
            shop.deliver("b", "4,4").run() if other == "run" else shop.quarantine.replay()
        finally:
            rule.released.set()
        with pytest.raises(StorageError, match=OVERTAKEN):
            slow.result()
    assert shop.quarantine.replay().released == (2 if other == "run" else 0)
    good, states = tables(s3)
    assert (good[:4], states) == ([(1, 1), (2, -1), (3, -1), (3, 3)], ["released", "released"])
