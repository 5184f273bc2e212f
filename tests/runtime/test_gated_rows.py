"""A run that a gate holds back neither doubles nor loses a quarantined row, and leaves none for good."""

import pytest
from support import table
from support.deliveries import INCREMENTAL, ORDER, POSITIVE, Table, land, remove

STRICT = {"fail_on_quarantine": True}


def states():
    return sorted((row["id"], row["quarantine_state"]) for row in table("sample_quarantine"))


@pytest.mark.parametrize("masking", [None, "redact"])
def test_a_file_that_grew_has_each_bad_row_active_once(masking):
    header = "id,amount,email"
    land("a", "1,5,x", "2,-1,y", header=header)
    orders = Table(fields={**ORDER, "email": "string"}, rules=POSITIVE).run()
    land("a", "1,5,x", "2,-1,y", "3,-1,z", header=header)
    orders.edit(fields={**ORDER, "email": {"type": "string", "masking": masking}}, quarantine=STRICT)
    for _ in range(2):
        assert orders.refuses("fail_on_quarantine", full_refresh=True).held() == [2, 3]
    assert (orders.edit(quarantine=None).run().rows("id"), orders.held()) == ([1], [2, 3])


def test_a_row_that_would_pass_stays_in_quarantine_until_it_is_published():
    land("a", "1,5", "2,-1", "3,-100")
    orders = Table(rules=POSITIVE).run()
    orders.edit(rules={"positive": "amount > -10"}, quarantine=STRICT).refuses("fail_on", full_refresh=True)
    assert (orders.rows("id"), orders.held()) == ([1], [2, 3])


def test_the_rows_of_a_file_that_is_gone_stay():
    land("a", "1,-1")
    land("b", "2,5", "3,-1")
    orders = Table(rules=POSITIVE).run()
    remove("a")
    assert orders.edit(quarantine=STRICT).refuses("fail_on", full_refresh=True).held() == [1, 3]


def test_a_released_row_stays_released():
    land("a", "1,5", "2,-1", "3,-100")
    orders = Table(rules=POSITIVE).run()
    lenient = {"positive": "amount > -10"}
    orders.edit(rules=lenient).quarantine.replay()
    for rules in (POSITIVE, lenient):
        orders.edit(rules=rules, quarantine=STRICT).refuses("fail_on", full_refresh=True)
    assert (orders.rows("id"), states()) == ([1, 2], [(2, "released"), (3, "active")])


@pytest.mark.parametrize("key", [[], ["id"]])
def test_a_published_row_that_a_gated_refresh_would_quarantine_is_not_published_twice(key):
    land("a", "1,5", "2,50")
    orders = Table(source=INCREMENTAL, primary_key=key).run()
    orders.edit(rules={"small": "amount < 10"}, quarantine=STRICT).refuses("fail_on", full_refresh=True)
    assert orders.held() == [2]
    orders.edit(rules=None, quarantine=None).quarantine.replay()
    assert orders.rows("id") == [1, 2]
    assert (orders.run().rows("id"), orders.held()) == ([1, 2], [])


def test_the_rows_of_a_withdrawn_file_leave_with_it():
    land("a", "1,5", "2,-1")
    orders = Table(rules=POSITIVE).run().edit(quarantine=STRICT)
    orders.refuses("fail_on", [{"id": 9, "amount": -1}])
    land("b", "3,-1")
    assert orders.refuses("fail_on").held() == [2, 3, 9]
    remove("b")
    assert (orders.run().rows("id"), orders.held()) == ([1], [2, 9])
