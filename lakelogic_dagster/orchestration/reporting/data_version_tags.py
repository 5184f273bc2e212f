"""The tags of a materialization that is reported by hand. Without them Dagster calls its asset unsynced."""

import dagster as dg

_OF_INPUTS = "dagster/input_"


def as_before(instance: dg.DagsterInstance, spec: dg.AssetSpec, partition: str | None) -> dict[str, str]:
    """For a change that read no dependency: the asset stands on those that it stood on."""
    wanted = dg.AssetRecordsFilter(spec.key, asset_partitions=[partition] if partition else None)
    events = [record.asset_materialization for record in instance.fetch_materializations(wanted, 1).records]
    tags = (events[0].tags if events and events[0] else None) or {}
    code = {"dagster/code_version": spec.code_version} if spec.code_version else {}
    return {**{name: one for name, one in tags.items() if name.startswith(_OF_INPUTS)}, **code}
