import datetime

import dagster as dg
import pytest
from support import write
from support.automation import Daemon, reading
from support.orchestration import definitions

# From inside Dagster's tester of conditions.
pytestmark = pytest.mark.filterwarnings("ignore:Parameter `include_sources`")


class Conditions(Daemon):
    cursor = None

    def requested(self, name, at=None):
        result = dg.evaluate_automation_conditions(
            self.defs, self.instance, cursor=self.cursor, evaluation_time=at
        )
        self.cursor = result.cursor
        return sorted(result.get_requested_partitions(dg.AssetKey(name)))


RUN = [None]


def test_only_new_rows_upstream_start_a_run():
    write("contracts/in/1.csv", "id\n1\n")
    daemon = Conditions(definitions(reading("a", "in"), reading("b", "table:a", schedule="upstream")))
    daemon.materialize("a")
    # Also where the first load came before the first look.
    assert daemon.requested("b") == RUN
    daemon.materialize("b")
    assert daemon.requested("b") == []
    daemon.materialize("a")
    assert daemon.requested("b") == []
    write("contracts/in/2.csv", "id\n2\n")
    daemon.materialize("a_quarantine")
    assert daemon.requested("b") == RUN
    assert daemon.requested("b") == []
    write("contracts/in/3.csv", "id\n3\n")
    daemon.materialize("a", "b")
    assert daemon.requested("b") == []


def test_a_closed_gate_upstream_holds_the_run_until_it_opens():
    write("contracts/in/1.csv", "id\n1\n")
    write("contracts/other/1.csv", "id\n1\n")
    daemon = Conditions(
        definitions(
            reading("a", "in", quarantine={"fail_on_quarantine": True}),
            reading("other", "other"),
            reading("b", "table:a", schedule="upstream", depends_on="other", upstream="elsewhere"),
        )
    )
    assert daemon.requested("b") == []
    daemon.materialize("a", "other", "b")
    assert daemon.requested("b") == []
    write("contracts/in/2.csv", "id\nx\n")
    write("contracts/other/2.csv", "id\n2\n")
    assert not daemon.materialize("a", "other").success
    assert daemon.requested("b") == []
    write("contracts/in/2.csv", "id\n2\n")
    daemon.materialize("a")
    assert daemon.requested("b") == RUN


def test_a_change_starts_the_partitions_that_it_is_in():
    write("contracts/in/1.csv", "id,at\n1,2025-03-02 05:30\n")
    daily, now = (
        {"field": "at", "start_date": "2025-03-02"},
        datetime.datetime(2025, 3, 9, 12, tzinfo=datetime.UTC),
    )
    defs = definitions(
        reading("raw", "in"),
        reading("hours", "table:raw", partition={**daily, "grain": "hourly", "start_date": "2025-03-01"}),
        reading("days", "table:hours", partition=daily, schedule="upstream"),
        reading("whole", "table:hours", schedule="upstream"),
        reading("latest", "table:raw", partition=daily, schedule="upstream"),
        reading("tokyo", "table:hours", partition={**daily, "timezone": "Asia/Tokyo"}, schedule="upstream"),
    )
    instance = dg.DagsterInstance.ephemeral()
    cursor = dg.evaluate_automation_conditions(defs, instance, evaluation_time=now).cursor
    Daemon(defs, instance).materialize("raw", "hours", partition="2025-03-02-05:00")
    result = dg.evaluate_automation_conditions(defs, instance, cursor=cursor, evaluation_time=now)
    names = ("days", "whole", "latest", "tokyo")
    assert [result.get_requested_partitions(dg.AssetKey(name)) for name in names] == [
        {"2025-03-02"},
        {None},
        {"2025-03-08"},
        {"2025-03-08"},
    ]
