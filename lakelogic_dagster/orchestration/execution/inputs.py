"""What a step reads: the contract's own source, or a frame that Dagster or a function hands it."""

from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.partitions import TimeWindow
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.orchestration.execution.io_manager import LabelledFrame
from lakelogic_dagster.orchestration.resource import LakeResource
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.sources.frames import frame_input
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.storage.lake import Lake


def stored_inputs(
    contract: Contract,
    project: ContractProject,
    lake: Lake,
    resource: LakeResource,
    window: TimeWindow | None = None,
) -> list[Input]:
    connect = resource.duckdb.get_connection if resource.duckdb else None
    return find_inputs(contract, project, lake, connect_duckdb=connect, partition=window)


def handed_in(
    value: Any, name: str, identity: str | None = None, *, by_partition: bool = False
) -> list[Input]:
    """`by_partition` takes a dict of frames too, as file IO managers give for several partitions."""
    frame, labels = value if isinstance(value, LabelledFrame) else (value, {})
    if frame is None:
        raise SourceError(f"{name} gave None. It must give a frame, which may be empty.")
    if isinstance(value, dict) and by_partition:
        return [one for key, part in value.items() for one in handed_in(part, f"{name}/{key}", identity)]
    try:
        found = frame_input(frame, identity=identity, name=name)
    except SourceError as error:
        raise SourceError(f"{name}: {error}") from None
    found.labels = labels
    return [found]
