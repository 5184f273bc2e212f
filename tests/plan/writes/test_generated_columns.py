"""Types and rules for the columns that SCD2 generates."""

import pytest
from support.deliveries import DATABASE, INCREMENTAL, ORDER, Table, in_database, land

from lakelogic_dagster import ContractError

HOW = {"strategy": "scd2", "scd2": {"surrogate_key": "sk", "unknown_member": {"surrogate_key_value": "-1"}}}


def dimension(fields, **keys):
    return Table(
        fields={**ORDER, **fields}, source=INCREMENTAL, primary_key=["id"], materialization=HOW, **keys
    )


def test_a_surrogate_key_may_be_an_integer(engine):
    table = dimension({"sk": "long!"}, engine=engine)
    land("2024-03-01", "1,5", "2,5")
    first = table.run().rows("sk")
    land("2024-03-02", "1,6")
    keys = table.run().rows("sk")
    assert (keys[0], len(set(keys)), set(first) < set(keys)) == (-1, 4, True)


def test_a_narrow_surrogate_key_is_refused():
    with pytest.raises(ContractError, match="64 bits"):
        dimension({"sk": "int32"}).run()


def test_row_rules_on_generated_columns_are_judged_on_the_table():
    rules = {"in_order": "effective_from < effective_to AND id > 0", "young": "_version < 2"}
    table = dimension({"sk": "string!", "is_current": "boolean!"}, rules=rules)
    land("2024-03-01", "1,5")
    land("2024-03-02", "1,6")
    outcomes = {one["name"]: (one["value"], one["passed"]) for one in table.run().report["dataset_rules"]}
    passed = dict.fromkeys(["sk_required", "is_current_required", "in_order"], (0, True))
    assert (outcomes, table.held()) == ({**passed, "young": (1, False)}, [])
    land("2024-03-03", "1,7")
    table.edit(quality={"fail_pipeline_on_dataset_error": True}).refuses("young")


def test_a_source_may_say_that_it_has_no_watermark():
    in_database((1, 5))
    assert Table(source={**DATABASE, "watermark_strategy": "none"}).run().rows() == [(1, 5)]
