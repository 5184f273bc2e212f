"""Elementary's tests of volume and freshness, as anomaly rules."""

from collections.abc import Callable

from lakelogic_dagster.governance.exchange.dbt.package_rules import OnBatch
from lakelogic_dagster.governance.exchange.dbt.written_test import WrittenTest, column_sql
from lakelogic_dagster.governance.exchange.entries import NotCarried
from lakelogic_dagster.governance.exchange.sql_parts import all_of, from_source

_DIRECTIONS = {"both": "both", "spike": "up", "drop": "down"}


def _anomaly(test: WrittenTest, figure: str, usual_direction: str, name: str) -> OnBatch:
    given = test.given
    if (direction := given.text("anomaly_direction") or usual_direction) not in _DIRECTIONS:
        raise NotCarried(f"its anomaly_direction '{direction}' is not known")
    where = all_of([test.where, given.text("where_expression")])
    given.drop("timestamp_column")
    if given.peek("seasonality") == "day_of_week":
        given.drop("seasonality")
    if tuning := given.rest():
        why = "an anomaly rule compares each load with the earlier ones, and needs no tuning"
        test.builder.leave_out(f"the {', '.join(tuning)} of {test.origin}", why)
    of = (
        "good_rows"
        if figure == "count(*)" and not where
        else {"sql": f"SELECT {figure} {from_source(where)}"}
    )
    test.labels["name"] = test.labels["name"] or name
    watched = {} if direction == "both" else {"direction": _DIRECTIONS[direction]}
    return OnBatch({"anomaly": {"of": of, **watched}})


def _time(test: WrittenTest, key: str) -> str:
    test.assume_type(column := test.given.name(key), "timestamp")
    return column_sql(column)


def _freshness(test: WrittenTest, arrival: str, event: str) -> OnBatch:
    """The figure is the delay in seconds."""
    test.builder.notes.append(
        "An anomaly rule is checked when data arrives. To hear that none has, set service_levels.freshness."
    )
    return _anomaly(test, f"epoch({arrival}) - epoch(max({event}))", "spike", "freshness_anomaly")


def _event_freshness(test: WrittenTest) -> OnBatch:
    event = _time(test, "event_timestamp_column")
    if not test.given.peek("update_timestamp_column"):
        return _freshness(test, "current_timestamp", event)
    delay = f"max(epoch({_time(test, 'update_timestamp_column')}) - epoch({event}))"
    return _anomaly(test, delay, "spike", "event_freshness_anomaly")


TESTS: dict[str, Callable[[WrittenTest], OnBatch]] = {
    "volume_anomalies": lambda test: _anomaly(test, "count(*)", "both", "volume_anomaly"),
    "freshness_anomalies": lambda test: _freshness(
        test, "current_timestamp", _time(test, "timestamp_column")
    ),
    "event_freshness_anomalies": _event_freshness,
}
