import pytest
from support.quarantine import Shop

from lakelogic_dagster import LakeLogicError


@pytest.mark.parametrize(
    ("filters", "said"),
    [
        ({"rule": "enuogh"}, "the rule 'enuogh'. Did you mean 'enough'"),
        ({"rule": "Type Missmatch"}, "Did you mean 'Type Mismatch'"),
        ({"category": "shema"}, "Did you mean 'schema'"),
        ({"source": "a.cvs", "rule": "enough"}, "the source 'a.cvs'"),
        ({"run_id": "yesterday"}, "the run_id 'yesterday'"),
    ],
)
def test_a_misspelt_filter_is_refused(filters, said):
    shop = Shop().deliver("a", "1,1", "2,-1")
    shop.run()
    with pytest.raises(LakeLogicError, match=said):
        shop.quarantine.discard("No use", **filters)
    if not {"source", "run_id"} & set(filters):
        with pytest.raises(LakeLogicError, match=said):
            shop.quarantine.replay(**filters)


def test_a_filter_that_is_right_may_find_nothing():
    shop = Shop().deliver("a", "1,1", "2,x")
    shop.run()
    assert shop.quarantine.discard("No use", rule="enough") == 0
    assert [shop.quarantine.discard("No use", rule="type mismatch", source="a.*") for _ in "12"] == [1, 0]
