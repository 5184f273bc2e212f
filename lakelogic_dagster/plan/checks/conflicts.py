"""Parts of a contract that are each fine, and cannot hold together."""

from collections.abc import Iterator

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.checks.examples import testing_faults
from lakelogic_dagster.plan.quarantine_columns import BOOKKEEPING


def conflicts(contract: Contract) -> Iterator[Fault]:
    yield from _of_fields(contract)
    yield from _of_lineage(contract)
    yield from testing_faults(contract)
    for path, table in contract.tables_read.items():
        if table == contract.name:
            yield contract.fault(
                path, f"{table} reads its own table, which is a cycle. Name another contract."
            )
    after_post = False
    for index, step in enumerate(contract.transformations):
        if after_post and step.phase == "pre":
            message = "steps run in the order written, so a pre step cannot follow a post step. Move it up."
            yield contract.fault(("transformations", index, "phase"), message)
        after_post |= step.is_post


def _of_lineage(contract: Contract) -> Iterator[Fault]:
    """A field called like a usual lineage column only describes it. Any other would lose its values."""
    taken = {field.name.lower() for field in contract.fields if not field.name.startswith("_")}
    for key, name in vars(contract.lineage).items() if contract.lineage.enabled else ():
        if key.endswith("_column_name"):
            if name.lower() in taken:
                yield contract.fault(
                    ("lineage", key), f"there is already a column '{name}'. Choose another name."
                )
            taken.add(name.lower())


def _of_fields(contract: Contract) -> Iterator[Fault]:
    owners = {squeezed_key(field.name): field.name for field in contract.fields}
    for index, field in enumerate(contract.fields):
        path = ("model", "fields", index)
        for alias in field.aliases:
            owner = owners.setdefault(squeezed_key(alias), field.name)
            if owner != field.name:
                message = f"'{alias}' already stands for the field '{owner}'. Give each name to one field."
                yield contract.fault((*path, "aliases"), message)
        if field.name.lower() in BOOKKEEPING and not field.name.startswith("_lakelogic_"):
            message = f"the quarantine has a column '{field.name}' of its own. Rename the field."
            yield contract.fault((*path, "name"), message)
        is_key = field.foreign_key or matches(field.name, contract.primary_key)
        if is_key and field.masking not in (None, "hash"):
            message = f"'{field.name}' is a key, and '{field.masking}' would make keys collide. Use 'hash'."
            yield contract.fault((*path, "masking"), message)
        if (
            field.foreign_key
            and field.foreign_key.dataset == contract.name
            and contract.strategy != "overwrite"
        ):
            message = "a key into the contract's own rows sees only the batch. Set the strategy 'overwrite'."
            yield contract.fault((*path, "foreign_key"), message)
