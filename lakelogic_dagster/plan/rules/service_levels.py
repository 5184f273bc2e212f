"""Service levels as rules on the rows as a whole. A breach is reported, and holds nothing back."""

from collections.abc import Iterator
from decimal import Decimal

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.service_levels import Availability, Freshness, RowCount
from lakelogic_dagster.datatypes import Kind
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule, bounds_of
from lakelogic_dagster.sql.binder.parser import quoted_name

SECTION = "service_levels"


def service_levels(contract: Contract) -> dict[str, PlannedDatasetRule]:
    """By key, those that are judged. One without SQL is measured by the run itself."""
    levels, rules = contract.service_levels, {}
    if levels.freshness:
        rules["freshness"] = _freshness(levels.freshness, contract)
    if levels.row_count:
        rules["row_count"] = _row_count(levels.row_count)
    if levels.availability and levels.availability.field:
        rules["availability"] = _availability(levels.availability, levels.availability.field)
    return rules


def measured_on_batch(contract: Contract) -> list[PlannedDatasetRule]:
    """A column that the write adds is only in the table."""
    freshness = contract.service_levels.freshness
    is_added = bool(freshness and freshness.field and _is_added(freshness.field, contract))
    rules = service_levels(contract).items()
    return [rule for key, rule in rules if rule.sql and not (key == "freshness" and is_added)]


def service_level_faults(contract: Contract) -> Iterator[Fault]:
    freshness, path = contract.service_levels.freshness, (SECTION, "freshness", "field")
    for field in contract.fields:
        if field.masking and freshness and freshness.field and matches(freshness.field, [field.name]):
            yield contract.fault(path, f"'{field.name}' is masked, so it tells no time. Choose another.")


def _is_added(name: str, contract: Contract) -> bool:
    lineage = contract.lineage
    stamps = {
        lineage.timestamp_column_name: lineage.capture_timestamp,
        lineage.created_at_column_name: lineage.capture_created_at,
    }
    stamped = [column for column, is_captured in stamps.items() if lineage.enabled and is_captured]
    return bool(matches(name, [*contract.generated_columns, *stamped]))


def _rule(
    key: str, sql: str, bounds: tuple[tuple[str, Decimal], ...], promise: str, described: str | None
) -> PlannedDatasetRule:
    description = f"{described.rstrip('. ')}. {promise}" if described else promise
    return PlannedDatasetRule(
        key, sql, (SECTION, key, "field"), bounds, "service_level", "warning", description
    )


def _freshness(level: Freshness, contract: Contract) -> PlannedDatasetRule:
    """The value is an age in seconds. One row dated 2099 must not keep a table fresh until then."""
    bounds = bounds_of(("<=", int(level.max_age.total_seconds())))
    if not level.field:
        promise = f"Rows were last loaded at most {level.threshold} ago."
        return _rule("freshness", "", bounds, promise, level.description)
    dates = [field.name for field in contract.fields if field.datatype.kind == Kind.DATE]
    time = f"CAST({quoted_name(level.field)} AS TIMESTAMP)"
    # Clocks differ a little, and in the east a day starts 14 hours before it does in UTC.
    lasts, ahead = (" + INTERVAL 1 DAY", 14) if matches(level.field, dates) else ("", 1)
    sql = (
        f"SELECT epoch(current_timestamp) - epoch(max({time}){lasts}) FROM source "
        f"WHERE {time} <= current_timestamp + INTERVAL {ahead} HOUR"
    )
    promise = f"The newest {level.field} is at most {level.threshold} old."
    return _rule("freshness", sql, bounds, promise, level.description)


def _row_count(level: RowCount) -> PlannedDatasetRule:
    limits = (("at least", level.min_rows), ("at most", level.max_rows))
    wanted = " and ".join(f"{word} {count:,}" for word, count in limits if count is not None)
    bounds = bounds_of((">=", level.min_rows), ("<=", level.max_rows))
    return _rule("row_count", "", bounds, f"A batch has {wanted} {level.counted} rows.", level.description)


def _availability(level: Availability, field: str) -> PlannedDatasetRule:
    sql = f"SELECT count({quoted_name(field)}) / count(*) FROM source"
    promise = f"At least {(level.share * 100).normalize():f}% of the good rows have a value in {field}."
    return _rule("availability", sql, bounds_of((">=", level.share)), promise, level.description)
