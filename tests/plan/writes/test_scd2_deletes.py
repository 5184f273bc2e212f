import datetime

from support import contract_of, table

from lakelogic_dagster import DataProcessor

FIELDS = {"id": "integer", "tier": "string", "op": "string", "at": "date"}


def keys(time="at", **how):
    source = {"cdc_op_field": "op", "cdc_delete_values": "D", "cdc_timestamp_field": time}
    how = {"strategy": "scd2", "scd2": {"change_reason_column": "why"}, **how}
    return {"primary_key": "id", "source": source, "materialization": how}


def see(sample, *changes):
    rows = [{"id": 1, "tier": tier, "op": op, "at": datetime.date(2024, 1, at)} for at, op, tier in changes]
    sample.run(rows, materialize=True)
    return {outcome: count for outcome, count in sample.last_report["write_counts"].items() if count}


def history(*names):
    versions = sorted((row for row in table() if row["id"]), key=lambda row: row["_version"])
    return [tuple(getattr(row[name], "day", row[name]) for name in names) for row in versions]


def test_a_delete_ends_a_version_and_a_late_change_does_not_undo_it(processor):
    sample = processor(FIELDS, **keys(soft_delete_column="gone", soft_delete_time_column="gone_at"))
    first = see(sample, (1, "I", "a"), (2, "U", "a"), (5, "D", None), (6, "D", None))
    assert first == {"inserted": 1, "unchanged": 2, "deleted": 1}
    assert see(sample, (3, "U", "b"), (5, "D", None), (8, "I", "b")) == {"inserted": 2, "deleted": 1}
    assert history("tier", "effective_to", "is_current", "_version", "gone", "gone_at", "why") == [
        ("a", 3, False, 1, False, None, "initial_load"),
        ("b", 5, False, 2, True, 5, "tier"),
        ("b", 31, True, 3, False, None, "reinserted"),
    ]


def test_a_late_delete_splits_a_version_and_can_be_corrected():
    sample = DataProcessor(contract_of(FIELDS, **keys()))
    assert see(sample, (1, "D", None)) == {"unchanged": 1}
    see(sample, (2, "I", "a"), (9, "U", "a"))
    assert see(sample, (4, "D", None)) == {"deleted": 1}
    assert history("effective_from", "effective_to", "is_current") == [(1, 4, False), (9, 31, True)]
    assert see(sample, (4, "U", "a")) == {"updated": 1}
    assert history("effective_to", "is_current", "_lakelogic_deleted_at") == [(31, True, None)]


def test_without_a_change_time_the_run_dates_a_delete():
    how = keys(None, soft_delete_column="gone", unknown_member={"enabled": True})
    sample = DataProcessor(contract_of(FIELDS, **how))
    counts = [see(sample, (1, op, "a")) for op in "IDDI"]
    assert counts == [{"inserted": 1}, {"deleted": 1}, {"unchanged": 1}, {"inserted": 1}]
    assert history("is_current", "gone") == [(False, True), (True, False)]
    assert [row["gone"] for row in table() if not row["id"]] == [False]
