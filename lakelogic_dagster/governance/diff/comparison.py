"""Two versions of a contract, or of a folder of them, compared."""

from collections.abc import Iterator
from dataclasses import dataclass

from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.governance.catalog import Dataset
from lakelogic_dagster.governance.diff.canonical import canonical
from lakelogic_dagster.governance.diff.changes import Change, ChangeLevel
from lakelogic_dagster.governance.diff.fields import ColumnDiff
from lakelogic_dagster.governance.diff.impact import Dependents
from lakelogic_dagster.governance.diff.loading import ContractVersion
from lakelogic_dagster.governance.diff.rules import RuleDiff
from lakelogic_dagster.governance.diff.sections import section_changes
from lakelogic_dagster.governance.diff.semver import version_problem
from lakelogic_dagster.plan.compile.consumers import consumer_rules

_RETIRED = ("deprecated", "retired")


@dataclass(frozen=True)
class ContractDiff:
    """All the changes to one contract, and whether its version rose enough."""

    old: Contract | None
    new: Contract | None
    changes: tuple[Change, ...]
    # Why the new version will not load beside its consumers.
    broken: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        contract = self.new or self.old
        assert contract is not None
        return contract.name

    @property
    def level(self) -> ChangeLevel:
        return max((change.level for change in self.changes), default=ChangeLevel.NONE)

    @property
    def problem(self) -> str | None:
        """Why the version does not cover the changes."""
        if self.old and self.new:
            return version_problem(self.old.version, self.new.version, self.level)
        if self.old and (self.old.info.status or "").lower() not in _RETIRED:
            return "No version can announce a removal. First release it with info.status 'deprecated'."
        return None

    @property
    def passed(self) -> bool:
        return not (self.problem or self.broken)

    @property
    def is_notable(self) -> bool:
        return bool(self.changes or self.broken or not self.old or not self.new) or (
            self.old is not None and self.new is not None and self.old.version != self.new.version
        )


def compare_sides(old: ContractVersion, new: ContractVersion) -> list[ContractDiff]:
    """One for each contract in either, changed or not."""
    return [_compared(old, new, before, after) for before, after in _pairs(old, new)]


def _pairs(old: ContractVersion, new: ContractVersion) -> Iterator[tuple[Contract | None, Contract | None]]:
    """By name, or else by file: that is a dataset which was renamed."""
    if old.is_file and new.is_file and old.contracts and new.contracts:
        yield old.contracts[0], new.contracts[0]
        return
    left = {contract.name: contract for contract in old.contracts}
    names = {contract.name for contract in new.contracts}
    by_file = {old.place_of(one): one.name for one in old.contracts if one.name not in names}
    for contract in new.contracts:
        yield (
            left.pop(
                contract.name if contract.name in left else by_file.get(new.place_of(contract), ""), None
            ),
            contract,
        )
    yield from ((contract, None) for contract in left.values())


def _compared(
    old: ContractVersion, new: ContractVersion, before: Contract | None, after: Contract | None
) -> ContractDiff:
    versions = [(side.catalog, one.name) for side, one in ((old, before), (new, after)) if one]
    audience = Dependents(*versions)
    if not after:
        removal = Change(ChangeLevel.MAJOR, "dataset", "The contract was removed or disabled.", is_total=True)
        return ContractDiff(before, None, (audience.with_reach(removal),))
    now = new.catalog[after.name]
    broken = tuple(str(fault) for check in now.plan.consumer_checks for fault in check.load_faults)
    if not before:
        return ContractDiff(
            None, after, (Change(ChangeLevel.MINOR, "dataset", "The contract is new."),), broken
        )
    was = old.catalog[before.name].minding(now.personal)
    now = now.minding(was.personal)
    columns = ColumnDiff(was, now)
    changes = list(columns.changes())
    # Most contracts of a folder are as they were, and comparing rules is the slow part.
    if was.rules != now.rules:
        changes += RuleDiff(was, now, columns, audience).changes()
    changes += section_changes(was, now)
    # A file that was copied somewhere to be compared has left its consumers behind.
    if not old.is_file or old.revision or new.revision:
        changes += _consumer_changes(was, now)
    ordered = sorted(dict.fromkeys(changes), key=lambda change: -change.level)
    return ContractDiff(before, after, tuple(map(audience.with_reach, ordered)), broken)


def _consumer_changes(old: Dataset, new: Dataset) -> Iterator[Change]:
    """They are the consumers' own, and ask nothing of the producer's version."""
    before, after = (
        {one.name: _terms(one, dataset) for one in dataset.contract.consumers if not one.is_downstream_entry}
        for dataset in (old, new)
    )
    for name in dict.fromkeys([*before, *after]):
        if before.get(name) != after.get(name):
            verb = "is new" if name not in before else "changed" if name in after else "was removed"
            yield Change(
                ChangeLevel.NONE, f"consumers.{name}", f"The contract of the consumer {name} {verb}."
            )


def _terms(consumer: ConsumerContract, dataset: Dataset) -> object:
    rules = consumer_rules(consumer, dataset.contract).all
    return (
        (consumer.owner, consumer.contact, consumer.severity),
        {(field.name, field.type) for field in consumer.fields},
        {
            (canonical(one.sql), one.severity, getattr(one, "bounds", ()), getattr(one, "mostly", None))
            for one in rules
        },
    )
