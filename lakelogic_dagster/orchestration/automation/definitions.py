"""All the schedules and sensors that contracts ask for."""

from collections.abc import Iterator, Sequence

import dagster as dg

from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.orchestration.automation.alerts import webhook_sensor
from lakelogic_dagster.orchestration.automation.freshness_sensor import freshness_sensor
from lakelogic_dagster.orchestration.automation.landing_sensor import landing_sensor
from lakelogic_dagster.orchestration.automation.schedules import schedule_definitions
from lakelogic_dagster.orchestration.graph.asset_graph import AssetGraph, ContractAssets
from lakelogic_dagster.orchestration.graph.jobs import SENSOR_IS_ON
from lakelogic_dagster.orchestration.partitions import partitions_def


def automation_definitions(built: Sequence[ContractAssets], graph: AssetGraph) -> dg.Definitions:
    if faults := [fault for one in built for fault in _faults(one)]:
        raise ContractError(faults)
    named = graph.options.named
    sensors = [landing_sensor(one) for one in built if "new_files" in one.contract.schedule.trigger]
    if following := [one.key for one in built if "upstream" in one.contract.schedule.trigger]:
        # Dagster's own sensor for conditions starts switched off.
        sensors.append(
            dg.AutomationConditionSensorDefinition(
                named("contracts_upstream_sensor"),
                target=dg.AssetSelection.assets(*following),
                default_status=SENSOR_IS_ON,
            )
        )
    if watched := [one for one in built if one.contract.service_levels.freshness]:
        sensors.append(freshness_sensor(named("contracts_freshness_sensor"), watched))
    if telling := [one for one in built if one.contract.active_notifications]:
        sensors.append(webhook_sensor(named("contracts_notifications_sensor"), telling))
    return dg.Definitions.merge(schedule_definitions(built, graph.options), dg.Definitions(sensors=sensors))


def _faults(one: ContractAssets) -> Iterator[Fault]:
    """What only shows in Dagster, where a function or a translator has a say."""
    contract, spec = one.contract, one.definition.get_asset_spec(one.key)
    schedule = contract.schedule
    if (schedule.cron or "new_files" in schedule.trigger) and spec.partitions_def != partitions_def(contract):
        yield contract.fault(
            ("schedule",),
            "the asset has partitions that the contract does not know. Declare them in source.partition, "
            "or set 'schedule: manual' and give it a schedule in Python.",
        )
    if "upstream" in schedule.trigger and not spec.deps:
        yield contract.fault(
            ("schedule",), "'upstream' waits for other assets, and this reads none. Choose a cron."
        )
