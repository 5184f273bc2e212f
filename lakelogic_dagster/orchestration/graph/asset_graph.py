"""Where a project's contracts stand in the asset graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import dagster as dg

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.engines.registry import engine_named
from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.orchestration.errors import refusals_as_faults
from lakelogic_dagster.orchestration.graph.conditions import automated, sliced
from lakelogic_dagster.orchestration.graph.external_nodes import source_specs
from lakelogic_dagster.orchestration.graph.frame_function import FrameFunction
from lakelogic_dagster.orchestration.graph.specs import quarantine_spec, table_spec
from lakelogic_dagster.orchestration.options import Options
from lakelogic_dagster.orchestration.resource import LakeResource
from lakelogic_dagster.orchestration.translator import ContractTranslatorData, Role
from lakelogic_dagster.plan.project import ContractProject
from lakelogic_dagster.plan.rules.rule_set import RuleSet, rule_set

_HANDLE, IO_MANAGER = "contract", "dagster/io_manager_key"
CHANGED_AFTERWARDS = (
    "its assets were changed after they were made, which the contract cannot follow. "
    "Use the option key_prefix, tags or translator instead."
)


def io_manager_key(lake_key: str) -> str:
    return f"{lake_key}_tables"


class AssetGraph:
    """A project's contracts as asset specs.

    Gives the translated specs. Ask it for a key, as a name alone does not tell it.
    """

    def __init__(
        self,
        project: ContractProject,
        options: Options,
        lake: LakeResource | None = None,
        functions: Mapping[str, FrameFunction] | None = None,
    ) -> None:
        """Without `lake` this is for a single contract, whose resource is known only when a run starts."""
        # By contract, the decorated function that gives its rows.
        self.functions = functions or {}
        keyed = {
            name: project.contracts[name].partitioned_by_key()
            for name, one in self.functions.items()
            if one.partitions_def
        }
        self.project = replace(project, contracts={**project.contracts, **keyed})
        self.options, self.lake = options, lake or LakeResource()
        is_known = lake is not None and not isinstance(lake.engine, dg.EnvVar)
        self._default_engine = engine_named(self.lake.engine) if is_known else None
        # Only a whole project has them, and nodes for its sources.
        self.has_jobs = lake is not None
        self._specs: dict[str, list[dg.AssetSpec]] = {}
        self._rules: dict[str, RuleSet] = {}
        self.made: dict[str, dg.AssetsDefinition] = {}
        self.source_nodes: list[dg.AssetSpec] = []
        # If the project has one: its spec, and what gives its metadata.
        self.overview: tuple[dg.AssetSpec, Callable[[LakeResource], dict[str, Any]]] | None = None

    def options_of(self, contract: Contract) -> Options:
        function = self.functions.get(contract.name)
        return replace(self.options, **function.options) if function else self.options

    def rules(self, contract: Contract) -> RuleSet:
        if contract.name not in self._rules:
            self._rules[contract.name] = rule_set(contract)
        return self._rules[contract.name]

    def specs(self, contract: Contract) -> list[dg.AssetSpec]:
        """The good asset, then the quarantine if the contract keeps one."""
        if contract.name not in self._specs:
            with refusals_as_faults(contract):
                self._specs[contract.name] = list(self._translated_specs(contract))
        return self._specs[contract.name]

    def keys(self, contract: Contract) -> list[dg.AssetKey]:
        return [spec.key for spec in self.specs(contract)]

    def key_of(self, dataset: str, asker: Contract) -> dg.AssetKey:
        """A dataset from outside the project gets no prefix, as its key is not ours to choose."""
        if producer := self.project.contracts.get(dataset):
            return self.specs(producer)[0].key
        return self.translated("upstream", asker, dg.AssetSpec(dg.AssetKey.from_user_string(dataset))).key

    def producers(self, contract: Contract) -> list[Contract]:
        return [
            self.project.contracts[name] for name in contract.dependencies if name in self.project.contracts
        ]

    def translated(self, role: Role, contract: Contract | None, spec: dg.AssetSpec) -> dg.AssetSpec:
        options = self.options_of(contract) if contract and role in ("table", "quarantine") else self.options
        tagged = spec.merge_attributes(tags=options.tags) if options.tags else spec
        result = options.translator.get_asset_spec(ContractTranslatorData(role, contract, tagged))
        if not isinstance(result, dg.AssetSpec):
            raise LakeLogicError(
                f"{type(options.translator).__name__}.get_asset_spec returned {type(result).__name__} for "
                f"{spec.key.to_user_string()}. Return an AssetSpec, such as super().get_asset_spec(data)."
            )
        return result

    def _translated_specs(self, contract: Contract) -> Iterator[dg.AssetSpec]:
        options, function = self.options_of(contract), self.functions.get(contract.name)
        deps = {dep.asset_key: dep for dep in self._deps(contract, function)}
        table = table_spec(
            contract, self.rules(contract), options, deps.values(), self._default_engine, function
        )
        upstream = {self.keys(one)[0]: one for one in self.producers(contract)}
        drafts: dict[Role, dg.AssetSpec] = {"table": automated(table, contract, upstream)}
        if contract.quarantine.enabled:
            quarantine = quarantine_spec(contract, options, table, self._default_engine)
            drafts["quarantine"] = sliced(quarantine, contract, upstream)
        drawn = source_specs(contract, options) if self.has_jobs else ()
        sources = [self.translated("source", contract, spec) for spec in drawn]
        self.source_nodes += sources
        for role, draft in drafts.items():
            spec = self.translated(role, contract, draft.merge_attributes(deps=sources) if sources else draft)
            handle = TableHandle(contract, self, is_quarantine=role == "quarantine")
            ours = {_HANDLE: handle, IO_MANAGER: io_manager_key(options.lake_key)}
            yield spec.replace_attributes(metadata={**ours, **spec.metadata})

    def _deps(self, contract: Contract, function: FrameFunction | None) -> Iterator[dg.AssetDep]:
        yield from (dg.AssetDep(self.key_of(name, contract)) for name in contract.dependencies)
        if contract.source.asset_key:
            yield dg.AssetDep(dg.AssetKey(contract.source.asset_key))
        if function:
            yield from (*function.deps, *function.arguments)


class TableHandle(str):
    """The contract's name, as a spec's metadata shows it. Behind it is the way back from an asset."""

    contract: Contract
    graph: AssetGraph
    is_quarantine: bool

    def __new__(cls, contract: Contract, graph: AssetGraph, *, is_quarantine: bool) -> Self:
        handle = super().__new__(cls, contract.name)
        handle.contract, handle.graph, handle.is_quarantine = contract, graph, is_quarantine
        return handle

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (self.contract.name,)

    @classmethod
    def within(cls, metadata: Mapping[str, Any]) -> Self | None:
        handle = metadata.get(_HANDLE)
        handle = handle.value if isinstance(handle, dg.TextMetadataValue) else handle
        return handle if isinstance(handle, cls) else None

    @property
    def keys(self) -> list[dg.AssetKey]:
        return self.graph.keys(self.contract)


@dataclass(frozen=True)
class ContractAssets:
    """A contract and what it is in Dagster. Jobs, schedules and sensors are built from these."""

    contract: Contract
    graph: AssetGraph
    definition: dg.AssetsDefinition

    @property
    def keys(self) -> list[dg.AssetKey]:
        return self.graph.keys(self.contract)

    @property
    def key(self) -> dg.AssetKey:
        return self.keys[0]

    @property
    def quarantine_key(self) -> dg.AssetKey | None:
        return next(iter(self.keys[1:]), None)


def contract_assets_in(assets: Iterable[object]) -> list[ContractAssets]:
    """Those that are a contract's, however they were made."""
    found = []
    for one in (one for one in assets if isinstance(one, dg.AssetsDefinition)):
        if handle := next(filter(None, (TableHandle.within(spec.metadata) for spec in one.specs)), None):
            found.append(ContractAssets(handle.contract, handle.graph, one))
    return found
