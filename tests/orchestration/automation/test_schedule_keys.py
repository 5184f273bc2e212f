"""What a contract may say about schedules, service levels and notifications. No Dagster is needed for it."""

import dagster as dg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import contract_of, write

from lakelogic_dagster import ContractError, load_contract

FILES = {"type": "landing", "path": "in"}
HOOK = "https://hooks.example.com/s3cret"


@pytest.mark.parametrize(
    ("keys", "mentions"),
    [
        ({"schedule": "61 * * * *"}, "the minute is from 0 to 59, not 61"),
        ({"schedule": "0 24 * * *"}, "the hour is from 0 to 23"),
        ({"schedule": "0 0 0 * *"}, "the day is from 1 to 31"),
        ({"schedule": "0 0 * 13 *"}, "the month is from 1 to 12"),
        ({"schedule": "0 0 * * funday"}, "the weekday"),
        ({"schedule": "0 0 31 apr,jun *"}, "no such day"),
        ({"schedule": "*/90 * * * *"}, "only one minute"),
        ({"schedule": "*/0 * * * *"}, "a step is at least 1"),
        ({"schedule": "0 5-5 * * *"}, "only one hour"),
        ({"schedule": "0 22-2 * * *"}, "A range runs upwards"),
        ({"schedule": "0 0 lw * *"}, "the day cannot be 'lw'"),
        ({"schedule": "0 0 0 * * *"}, "not a schedule"),
        ({"schedule": {"cron": "daily", "timezone": "Europe/Berlim"}}, "Did you mean 'Europe/Berlin'"),
        ({"schedule": "new_file", "source": FILES}, "Did you mean 'new_files'"),
        ({"schedule": "new_files", "source": {"path": "table:other"}}, "watches a landing folder"),
        (
            {
                "schedule": "new_files",
                "source": {**FILES, "partition": {"field": "at", "start_date": "2025-03-01"}},
            },
            "by its folder",
        ),
        ({"schedule": "upstream", "source": FILES}, "waits for other datasets"),
        ({"schedule": {"trigger": "manual", "cron": "daily"}}, "nothing starts a run"),
        ({"service_levels": {"freshness": 24}}, "with a unit"),
        ({"service_levels": {"freshness": "2 months"}}, "with a unit"),
        ({"service_levels": {"freshness": "P1M"}}, "with a unit"),
        ({"service_levels": {"freshness": "10s"}}, "at least 1m"),
        ({"service_levels": {"freshness": {"field": "at"}}}, "'threshold' is missing"),
        (
            {"service_levels": {"freshness": {"threshold": "1h", "field": "id"}}},
            "cannot be used as timestamp",
        ),
        ({"service_levels": {"freshness": {"threshold": "1h", "field": "born"}}}, "is masked"),
        ({"service_levels": {"availability": 101}}, "100"),
        ({"service_levels": {"row_count": {"min_rows": 5, "max_rows": 4}}}, "above 'max_rows'"),
        ({"service_levels": {"row_count": {"description": "enough"}}}, "'min_rows' is missing"),
        ({"service_levels": {"row_count": {"min_rows": 1, "skip_reprocess_days": 3}}}, "not supported"),
        ({"notifications": [{"type": "email", "target": HOOK}]}, "'email' is not supported"),
        ({"notifications": [{"type": "slack", "target": "#s3cret"}]}, "other than a webhook"),
        ({"notifications": [{"target": HOOK, "on_events": ["quarantin"]}]}, "Did you mean 'quarantine'"),
        ({"notifications": [{"target": HOOK, "on_events": ["schema_drift"]}]}, "not supported"),
        ({"quarantine": {"notifications": [{"target": HOOK, "body_template": "x"}]}}, "not supported"),
        ({"notifications": [{"on_events": ["gate"]}]}, "'target' is missing"),
    ],
)
def test_what_cannot_be_honoured_is_a_fault_at_load(keys, mentions):
    fields = {"id": "integer", "at": "timestamp", "born": {"type": "date", "masking": "nullify"}}
    with pytest.raises(ContractError, match=mentions) as caught:
        load_contract(contract_of(fields, **keys))
    assert len(caught.value.faults) == 1
    assert "s3cret" not in str(caught.value)


_ATOMS = ["*", "?", "0", "1", "2", "5", "7", "12", "30", "31", "59", "l", "feb", "mon", "sun", "fri#2"]
_PART = st.one_of(
    st.just("*"),
    st.sampled_from(_ATOMS),
    st.tuples(*map(st.sampled_from, (_ATOMS, "-,/", _ATOMS, ["", "", "/2"]))).map("".join),
)


@settings(max_examples=300)
@given(st.integers(0, 4), _PART, st.sampled_from(["* * * * *", "5 4 30 2 *", "0 6 1 * 1"]))
def test_dagster_takes_every_cron_that_loads(position, part, base):
    parts = base.split()
    parts[position] = part
    try:
        cron = load_contract(contract_of(schedule=" ".join(parts))).schedule.cron
    except ContractError:
        return
    assert dg.ScheduleDefinition("any", cron_schedule=cron, job_name="any").cron_schedule == cron


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        ("90m", 5400),
        ("1.5 hours", 5400),
        ("1h 30min", 5400),
        ("PT1H30M", 5400),
        ("P2D", 172_800),
        ("1w", 604_800),
    ],
)
def test_lengths_of_time(written, seconds):
    contract = load_contract(contract_of(service_levels={"freshness": written}))
    assert contract.service_levels.freshness.max_age.total_seconds() == seconds


@pytest.mark.parametrize(
    ("own", "cron", "trigger"),
    [
        (None, "0 6 * * *", ()),
        ("hourly", "0 * * * *", ()),
        ("new_files", None, ("new_files",)),
        ("manual", None, ("manual",)),
        ({"trigger": "new_files", "cron": "daily"}, "0 0 * * *", ("new_files",)),
    ],
)
def test_a_contract_replaces_its_projects_schedule_and_keeps_the_time_zone(own, cron, trigger):
    write("p/_system.yaml", {"schedule": {"cron": "0 6 * * *", "timezone": "Asia/Tokyo"}})
    schedule = load_contract(write("p/a.yaml", contract_of(source=FILES, schedule=own))).schedule
    assert (schedule.cron, schedule.trigger, schedule.timezone) == (cron, trigger, "Asia/Tokyo")


DOMAIN = """
slo:
  freshness:
    bronze: {max_delay_minutes: 30, check_column: _lakelogic_processed_at, max_source_delay_minutes: 60}
    gold: {max_delay_minutes: 600}
  row_count:
    bronze: {min_rows: 1, max_rows: 9, anomaly: {enabled: true}}
  quality: {min_good_ratio: 0.9}
notifications:
  - {type: email, targets: [data@example.com]}
  - {type: slack, target: "env:SLACK", on_events: [failed, slo_breach]}
"""


def test_a_project_file_gives_what_it_can_and_the_rest_is_listed():
    write("p/_domain.yaml", DOMAIN)
    own = {"service_levels": {"row_count": {"max_rows": 5}}, "notifications": [{"url": HOOK}]}
    contract = load_contract(write("p/a.yaml", contract_of(info={"target_layer": "bronze"}, **own)))
    levels = contract.service_levels
    assert (levels.freshness.threshold, levels.row_count.min_rows, levels.row_count.max_rows) == ("30m", 1, 5)
    assert [one.addresses for one in contract.active_notifications] == [[HOOK], ["${SLACK}"]]
    assert contract.active_notifications[1].on_events == ("failure", "service_level")
    assert [one.removeprefix("p/_domain.yaml: ") for one in contract.settings_not_used] == [
        "slo.freshness.*.max_source_delay_minutes",
        "slo.row_count.*.anomaly",
        "slo.quality",
        "notifications[0]",
    ]
    assert "s3cret" not in repr(contract) + str(contract.descriptive_keys())
    write("p/_system.yaml", {"notifications_enabled": False})
    assert not load_contract("p/a.yaml").active_notifications


def test_a_slip_in_a_projects_notifications_is_a_fault_there():
    write("p/_domain.yaml", f"notifications:\n  - {{target: '{HOOK}', on_event: [gate]}}\n")
    with pytest.raises(ContractError, match=r"_domain.yaml:2: .*Did you mean 'on_events'"):
        load_contract(write("p/a.yaml", contract_of()))
