"""Which landing files a contract has not consumed yet."""

from dataclasses import dataclass

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.runtime.inputs import find_inputs
from lakelogic_dagster.sources.files.dated_folders import DatedFolders
from lakelogic_dagster.sources.files.file_inputs import FileInput
from lakelogic_dagster.sources.read_options import ReadOptions
from lakelogic_dagster.storage.lake import Lake
from lakelogic_dagster.storage.ledger import manifests
from lakelogic_dagster.storage.planner.files import is_among, standing


@dataclass(frozen=True)
class WaitingFile:
    """A landing file that has not been loaded yet."""

    name: str
    # Changes when the file does.
    stamp: str
    # The key of the time partition that its folder puts it in.
    partition: str | None


def waiting_files(contract: Contract, project: ContractProject, lake: Lake) -> list[WaitingFile]:
    """From a listing and the table's record. A file is only opened if it was consumed and touched since."""
    if contract.source.is_snapshot:
        return []
    table, read_options = lake.targets(contract).good.open(), ReadOptions.of(contract)
    ledger = manifests.read(table)
    if table.restored_to is not None:
        ledger = ledger.restored(table.restored_to)
    return [
        WaitingFile(file.name, file.stamp or file.content.digest, _partition_of(file, contract))
        for file in find_inputs(contract, project, lake)
        if isinstance(file, FileInput) and not is_among(file, standing(ledger, contract, file), read_options)
    ]


def _partition_of(file: FileInput, contract: Contract) -> str | None:
    declared, partitions = contract.source.partition, contract.partitioning
    period = DatedFolders(declared).period_of(file.below) if declared and declared.format else None
    return partitions.key(partitions.around(period.start)) if partitions and period else None
