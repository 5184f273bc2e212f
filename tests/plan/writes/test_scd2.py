import datetime
import random

import pytest
from support import contract_of, published, quarantined, table

from lakelogic_dagster import ContractError, DataProcessor, GateError

FIELDS = {"id": "integer", "tier": "string", "name": "string", "at": "date"}
BEGINNING, END = datetime.datetime(1900, 1, 1), datetime.datetime(9999, 12, 31)


def dimension(**scd2):
    how = {"timestamp_field": "at", "track_columns": ["tier"], **scd2}
    return {"primary_key": "id", "materialization": {"strategy": "scd2", "scd2": how}}


def day(number):
    return datetime.datetime(2024, 1, number)


def see(sample, *sightings):
    rows = [{"id": 1, "tier": tier, "name": name, "at": day(at).date()} for at, tier, name in sightings]
    sample.run(rows, materialize=True)
    return {outcome: count for outcome, count in sample.last_report["write_counts"].items() if count}


def history(*names):
    versions = sorted((row for row in table() if row["id"]), key=lambda row: row["_version"])
    return [tuple(row[name] for name in names) for row in versions]


def test_versions_follow_the_change_time_whenever_a_change_arrives(processor):
    sample = processor(FIELDS, **dimension(unknown_member={"enabled": True}))
    first = see(sample, (5, None, "a"), (1, "x", "a"), (1, "free", "a"), (9, None, "b"))
    assert first == {"inserted": 2, "unchanged": 1, "superseded": 1}
    keys = history("_sk")
    assert see(sample, (7, "pro", "c")) == {"inserted": 1}
    assert history("tier", "effective_from", "effective_to", "is_current", "_version") == [
        ("free", BEGINNING, day(5), False, 1),
        (None, day(5), day(7), False, 2),
        ("pro", day(7), day(9), False, 3),
        (None, day(9), END, True, 4),
    ]
    assert history("_sk")[:2] == keys
    assert [row["_sk"] for row in table() if row["id"] is None] == ["-1"]


def test_an_untracked_column_takes_its_latest_value_and_a_rerun_changes_nothing():
    sample = DataProcessor(contract_of(FIELDS, **dimension()))
    see(sample, (1, "free", "a"))
    assert see(sample, (3, "free", "c")) == {"updated": 1}
    before = table()
    assert see(sample, (1, "free", "a"), (2, "free", "b"), (3, "free", "c")) == {"unchanged": 3}
    assert (table(), history("name", "at")) == (before, [("c", day(1).date())])
    assert see(sample, (1, "pro", "a")) == {"updated": 1}
    assert history("tier") == [("pro",), ("free",)]


def test_a_surrogate_key_stays_with_its_version_and_is_never_given_twice():
    sample = DataProcessor(contract_of(FIELDS, **dimension()))
    see(sample, (9, "pro", "a"))
    keys = history("_sk")
    see(sample, (3, "pro", "a"))
    see(sample, (5, "gold", "a"))
    assert history("_sk")[:1] == keys
    assert len(set(history("_sk"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_batches_in_order_give_the_history_of_a_simple_model(seed):
    chance = random.Random(seed)
    sightings = [(at, chance.choice(["a", "b", None]), "n") for at in range(1, 13)]
    sample = DataProcessor(contract_of(FIELDS, **dimension()))
    for start in range(0, 12, 4):
        see(sample, *chance.sample(sightings[max(start - 2, 0) : start + 4], k=6 if start else 4))
    changes = [one for at, one in enumerate(sightings) if not at or one[1] != sightings[at - 1][1]]
    assert history("at", "tier") == [(day(at).date(), tier) for at, tier, _ in changes]


def test_without_a_change_time_the_run_dates_a_change():
    sample = DataProcessor(contract_of(FIELDS, **dimension(timestamp_field=None)))
    counts = [see(sample, (1, tier, "a")) for tier in ("free", "free", "pro")]
    assert counts == [{"inserted": 1}, {"unchanged": 1}, {"inserted": 1}]
    assert history("tier", "is_current") == [("free", False), ("pro", True)]


def test_a_row_without_a_change_time_is_quarantined():
    sample = DataProcessor(contract_of(FIELDS, **dimension()))
    sample.run([{"id": 1, "at": None}, {"id": 2, "at": "2024-01-01"}], materialize=True)
    assert (published("id"), quarantined("id")) == ([2], [1])


def test_a_dataset_rule_on_a_generated_column_sees_the_whole_table(processor):
    rule = {"name": "short", "sql": "SELECT max(_version) FROM source", "must_be_less_than": 2}
    quality = {"fail_pipeline_on_dataset_error": True, "dataset_rules": [rule]}
    sample = processor({**FIELDS, "_version": "integer"}, quality=quality, **dimension())
    see(sample, (1, "free", "a"))
    with pytest.raises(GateError, match="short failed: the value is 2"):
        see(sample, (2, "pro", "a"))
    assert history("tier") == [("free",)]


def test_such_a_rule_is_not_reported_until_there_is_a_table_to_judge():
    contract = contract_of(
        {**FIELDS, "_sk": "string"}, quality={"dataset_rules": [{"unique": "_sk"}]}, **dimension()
    )
    sample = DataProcessor(contract)
    sample.run([{"id": 1, "at": "2024-01-01"}])
    assert sample.last_report["dataset_rules"] == []
    sample.materialize()
    assert [(one["name"], one["passed"]) for one in sample.last_report["dataset_rules"]] == [
        ("_sk_unique", True)
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"at": "soon"}, "order is not known"),
        ({"at": "2024-01-01", "is_current": False}, "that SCD2 generates"),
    ],
)
def test_a_value_that_would_be_lost_closes_a_gate(row, message):
    with pytest.raises(GateError, match=message):
        DataProcessor(contract_of(**dimension())).run([{"id": 1, "tier": "a", **row}], materialize=True)


def test_a_dimension_may_have_only_its_key():
    sample = DataProcessor(contract_of(natural_key="id", materialization={"strategy": "scd2"}))
    for _ in range(2):
        sample.run([{"id": 1}], materialize=True)
    assert history("id", "is_current") == [(1, True)]


def test_a_version_says_why_it_opened_and_a_late_change_corrects_that(processor):
    sample = processor(FIELDS, **dimension(track_columns=["tier", "name"], change_reason_column="why"))
    see(sample, (1, "free", "a"), (5, None, "b"), (6, None, "b"))
    assert history("why") == [("initial_load",), ("tier,name",)]
    see(sample, (3, "free", "b"))
    assert history("why") == [("initial_load",), ("name",), ("tier",)]


def test_texts_that_join_to_the_same_are_told_apart():
    sample = DataProcessor(contract_of(FIELDS, **dimension(track_columns=["tier", "name"])))
    assert see(sample, (1, "a,1:b", ""), (2, "a", "b,0:"), (3, "", None), (4, None, "")) == {"inserted": 4}


def test_the_unknown_member_takes_its_default_values():
    def with_defaults(**values):
        return DataProcessor(contract_of(FIELDS, **dimension(unknown_member={"default_values": values})))

    with pytest.raises(ContractError, match="'none' is not"):
        with_defaults(id="none")
    with pytest.raises(ContractError, match="Did you mean 'tier'"):
        see(with_defaults(teir="x"), (1, "free", "a"))
    see(with_defaults(id=-1, tier="Unknown"), (1, "free", "a"))
    assert [(row["id"], row["tier"], row["name"]) for row in table() if row["_sk"] == "-1"] == [
        (-1, "Unknown", None)
    ]
