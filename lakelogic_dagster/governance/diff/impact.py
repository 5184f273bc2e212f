"""Whom a change to a dataset reaches: its consumers, and through column lineage all that lies downstream."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from lakelogic_dagster.contract.sections.descriptions import contact_text
from lakelogic_dagster.governance.catalog import Catalog, Dataset
from lakelogic_dagster.governance.diff.changes import Affected, Change
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.compile.consumers import consumer_rules
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule

# By dataset, the columns that a change arrives at. None is all of them.
Arrivals = dict[str, frozenset[str] | None]


class Dependents:
    """Consumers and downstream contracts.

    Those of both versions, so that a change cannot clear its own way by removing a consumer.
    """

    def __init__(self, *versions: tuple[Catalog, str]) -> None:
        self._versions = versions
        contracts = [catalog.contracts[name] for catalog, name in versions]
        self.is_declared = any(contract.consumers for contract in contracts)

    def with_reach(self, change: Change) -> Change:
        if not (change.columns or change.is_total):
            return change
        found: dict[tuple[str, str], Affected] = {}
        for catalog, name in self._versions:
            for one in _reached(catalog, name, None if change.is_total else change.columns):
                found.setdefault((one.kind, one.name), one)
        return replace(change, reaches=tuple(found.values()))

    def relying_on(
        self, columns: Sequence[str], needs: Callable[[PlannedRowRule | PlannedDatasetRule], bool]
    ) -> list[str]:
        """The consumers that a rule on these columns may serve. One that cannot list rules needs all."""
        names = []
        for catalog, name in self._versions:
            for reached, touched in _arrivals(catalog, name, columns or None).items():
                dataset = catalog[reached]
                names += [entry.name for entry in dataset.contract.downstream if not entry.columns_used]
                for consumer in dataset.contract.consumers:
                    rules = consumer_rules(consumer, dataset.contract).all
                    if consumer.is_downstream_entry:
                        relies = _shared(dataset.columns_used_by(consumer), touched) is not None
                    elif reached == name:
                        relies = any(map(needs, rules))
                    else:
                        relies = any(
                            _shared(dataset.columns_in(one.sql), touched) is not None for one in rules
                        )
                    names += [consumer.name] * relies
        return list(dict.fromkeys(names))


def _shared(used: Sequence[str], touched: Collection[str] | None) -> tuple[str, ...] | None:
    """None if nothing that is used is touched."""
    return () if touched is None else tuple(name for name in used if matches(name, touched)) or None


def _reached(catalog: Catalog, start: str, columns: Sequence[str] | None) -> Iterator[Affected]:
    for name, touched in _arrivals(catalog, start, columns).items():
        dataset = catalog[name]
        contract = dataset.contract
        if name != start:
            contact = contact_text(contract.info.contact) or contract.info.owner
            yield Affected("contract", name, contact, tuple(sorted(touched or ())))
        for consumer in contract.consumers:
            if (shared := _shared(dataset.columns_used_by(consumer), touched)) is not None:
                yield Affected("consumer", consumer.name, consumer.contact, shared)
        for entry in (entry for entry in contract.downstream if not entry.columns_used):
            yield Affected("consumer", entry.name, entry.owner)


def _arrivals(catalog: Catalog, start: str, columns: Sequence[str] | None) -> Arrivals:
    found: Arrivals = {start: None if columns is None else frozenset(columns)}
    waiting = [start]
    while waiting:
        touched = found[name := waiting.pop(0)]
        keys = set(map(squeezed_key, touched or ()))
        for reader in map(catalog.__getitem__, catalog.readers[name]):
            made = None if touched is None else _made_from(reader, name, keys)
            if made is not None and not made and keys.isdisjoint(reader.names_read):
                continue
            known = found.get(reader.name, frozenset())
            merged = None if made is None or known is None else known | made
            if reader.name not in found or merged != known:
                found[reader.name] = merged
                waiting.append(reader.name)
    return found


def _made_from(reader: Dataset, table: str, keys: Collection[str]) -> frozenset[str]:
    return frozenset(
        name
        for name, sources in reader.sources.items()
        if any(one == table and squeezed_key(column) in keys for one, column in sources)
    )
