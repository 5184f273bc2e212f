"""A whole contract."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from lakelogic_dagster.contract.base import AnyCase, EngineName, Name, OneOrMore, Section, Text
from lakelogic_dagster.contract.consumers import ConsumerContract
from lakelogic_dagster.contract.sections.descriptions import ChangelogEntry, Consumer, Info, UpstreamContract
from lakelogic_dagster.contract.sections.destinations import SINGLE_FILES
from lakelogic_dagster.contract.sections.fields import FieldDefinition, Model
from lakelogic_dagster.contract.sections.links import Link
from lakelogic_dagster.contract.sections.notifications import Notification
from lakelogic_dagster.contract.sections.outputs import (
    Lineage,
    Materialization,
    QuarantineSettings,
    SchemaPolicy,
    UnknownMember,
)
from lakelogic_dagster.contract.sections.partitions import TimePartitions
from lakelogic_dagster.contract.sections.rules import Quality, RowRule
from lakelogic_dagster.contract.sections.schedule import Schedule, WrittenSchedule
from lakelogic_dagster.contract.sections.server import Server
from lakelogic_dagster.contract.sections.service_levels import ServiceLevels
from lakelogic_dagster.contract.sections.source import Source
from lakelogic_dagster.contract.sections.steps import ExternalLogic, Extraction, Step
from lakelogic_dagster.contract.sections.testing import Example
from lakelogic_dagster.contract.yaml_document import Document, KeyPath, Membership
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches

QUARANTINE_SUFFIX = "_quarantine"
_DESCRIPTIVE = {"metadata", "extensions", "compliance", "tier", "contract_file_name", "info", "downstream"}


class Contract(Section):
    """One dataset's contract. `load_contract` makes one from a file or a dict."""

    unsupported = frozenset({"environments", "logic"})

    version: Name
    dataset: Name | None = None
    info: Info = Field(default_factory=Info.model_construct)
    engine: AnyCase[EngineName] | None = None
    schedule: WrittenSchedule = Field(default_factory=Schedule.model_construct)
    source: Source = Field(default_factory=Source.model_construct)
    model: Model = Field(default_factory=Model.model_construct)
    primary_key: OneOrMore[Name] = ()
    natural_key: OneOrMore[Name] = ()
    schema_policy: SchemaPolicy = Field(default_factory=SchemaPolicy.model_construct)
    server: Server = Field(default_factory=Server.model_construct)
    links: tuple[Link, ...] = ()
    extraction: Extraction | None = None
    transformations: tuple[Step, ...] = ()
    external_logic: ExternalLogic | None = None
    quality: Quality = Field(default_factory=Quality.model_construct)
    examples: tuple[Example, ...] = ()
    quarantine: QuarantineSettings = Field(default_factory=QuarantineSettings.model_construct)
    materialization: Materialization = Field(default_factory=Materialization.model_construct)
    lineage: Lineage = Field(default_factory=Lineage.model_construct)
    service_levels: ServiceLevels = Field(default_factory=ServiceLevels.model_construct)
    notifications: tuple[Notification, ...] = ()
    notifications_enabled: bool = True
    enabled: bool = True
    depends_on: OneOrMore[Name] = ()
    upstream: OneOrMore[Name] = ()
    upstream_contracts: tuple[UpstreamContract, ...] = ()
    downstream: tuple[Consumer, ...] = ()
    changelog: tuple[ChangelogEntry, ...] = ()
    metadata: dict[str, Any] = Field(default_factory=dict)
    extensions: dict[str, Any] = Field(default_factory=dict)
    compliance: dict[str, Any] = Field(default_factory=dict)
    observatory: dict[str, Any] = Field(default_factory=dict, repr=False)
    tier: Text | None = None
    contract_file_name: Text | None = None

    _document: Document = PrivateAttr(default_factory=lambda: Document(None))
    _has_partition_keys: bool = PrivateAttr(default=False)
    _consumer_files: tuple[ConsumerContract, ...] = PrivateAttr(default=())

    @property
    def file(self) -> Path | None:
        return self._document.file

    @property
    def name(self) -> str:
        given = self.info.table_name or self.dataset
        return given or (self.file.stem.removesuffix(".olc") if self.file else "")

    @property
    def name_key(self) -> KeyPath:
        return ("info", "table_name") if self.info.table_name else ("dataset",)

    @property
    def quarantine_name(self) -> str:
        return self.name + QUARANTINE_SUFFIX

    @property
    def fields(self) -> tuple[FieldDefinition, ...]:
        return self.model.fields

    @property
    def layer(self) -> str | None:
        return self.info.target_layer

    @property
    def label(self) -> str:
        return self._document.label

    @property
    def membership(self) -> Membership:
        return self._document.membership

    @property
    def settings_not_used(self) -> list[str]:
        return [*self.membership.not_used, *([f"{self.label}: observatory"] if self.observatory else [])]

    @property
    def active_notifications(self) -> tuple[Notification, ...]:
        is_on = self.notifications_enabled and self.quarantine.notifications_enabled
        return (*self.notifications, *self.quarantine.notifications) if is_on else ()

    @property
    def has_steps(self) -> bool:
        return bool(self.transformations or self.extraction or self.external_logic)

    @property
    def row_rule_entries(self) -> Iterator[tuple[KeyPath, RowRule]]:
        for index, field in enumerate(self.fields):
            yield from (
                (("model", "fields", index, "rules", at), rule) for at, rule in enumerate(field.rules)
            )
        yield from ((("quality", "row_rules", at), rule) for at, rule in enumerate(self.quality.row_rules))

    @cached_property
    def all_links(self) -> dict[KeyPath, Link]:
        """By where each is declared: the links, and the tables that foreign keys point at."""
        links: dict[KeyPath, Link] = {("links", index): link for index, link in enumerate(self.links)}
        parents: list[tuple[KeyPath, str | None]] = [
            (("model", "fields", index, "foreign_key"), field.foreign_key.dataset)
            for index, field in enumerate(self.fields)
            if field.foreign_key
        ]
        for path, rule in self.row_rule_entries:
            parents.append((path, rule.referential_integrity.dataset if rule.referential_integrity else None))
        for path, parent in parents:
            if parent and parent.lower() not in {
                self.name.lower(),
                *(one.name.lower() for one in links.values()),
            }:
                links[path] = Link(name=parent, table=parent)
        return links

    @property
    def tables_read(self) -> dict[KeyPath, str]:
        linked = {path: link.dataset for path, link in self.all_links.items()}
        return {
            path: name for path, name in {("source", "path"): self.source.table, **linked}.items() if name
        }

    @property
    def said_to_follow(self) -> list[str]:
        return [*self.upstream, *(reference.contract for reference in self.upstream_contracts)]

    @property
    def dependencies(self) -> list[str]:
        """The datasets that this one reads, or says that it comes after."""
        return list(dict.fromkeys([*self.tables_read.values(), *self.depends_on, *self.said_to_follow]))

    @property
    def consumers(self) -> tuple[ConsumerContract, ...]:
        """Those with a file of their own, then the entries of `downstream` that name their columns."""
        entries = (
            ConsumerContract.of_entry(entry, index, self.name, self._document)
            for index, entry in enumerate(self.downstream)
            if entry.columns_used and self.name
        )
        return (*self._consumer_files, *entries)

    def with_consumer_files(self, consumers: tuple[ConsumerContract, ...]) -> "Contract":
        copy = self.model_copy()
        copy._consumer_files = consumers
        return copy

    @property
    def strategy(self) -> str:
        if self.materialization.strategy:
            return self.materialization.strategy
        if self.primary_key:
            return "merge"
        is_whole = self.source.is_snapshot or self.materialization.table_format in SINGLE_FILES
        return "overwrite" if is_whole and self.source.load_mode == "full" else "append"

    @property
    def partitioning(self) -> TimePartitions | None:
        return self.source.partitioning

    def partitioned_by_key(self) -> "Contract":
        """For frames that come in partitions of a caller's own, each known only by its key."""
        keyed = self.model_copy()
        keyed._has_partition_keys = True
        return keyed

    @property
    def is_partitioned(self) -> bool:
        return self._has_partition_keys or self.partitioning is not None

    @property
    def has_slices(self) -> bool:
        """Whether each good row belongs to one time partition. With a change time, a key may span several."""
        if self._has_partition_keys:
            return not self.is_keyed
        if not (partitions := self.partitioning) or self.strategy == "scd2":
            return False
        spans = self.is_keyed and self.change_position
        return not spans or bool(matches(partitions.field or "", self.business_key))

    @property
    def takes_inputs_once(self) -> bool:
        return self.strategy == "append" or self.source.load_mode != "full"

    @property
    def is_keyed(self) -> bool:
        """Whether a write matches its rows with those that the table has."""
        return self.strategy in ("merge", "scd2")

    @property
    def applies_files_in_order(self) -> bool:
        """Whether each delivery is a state or a step of a history, so that none repeats another."""
        return self.strategy == "scd2" or self.materialization.on_missing is not None

    @property
    def unknown_member(self) -> UnknownMember | None:
        member = self.materialization.scd2.unknown_member or self.materialization.unknown_member
        return member if member and member.enabled and self.strategy == "scd2" else None

    @property
    def generated_columns(self) -> tuple[str, ...]:
        """Those that the write fills."""
        how, scd2 = self.materialization, self.materialization.scd2
        marks = (how.soft_delete_column, how.soft_delete_time_column, how.soft_delete_reason_column)
        if self.strategy == "scd2":
            period = (scd2.effective_from_field, scd2.effective_to_field)
            others = filter(None, [scd2.change_reason_column, *marks])
            return (scd2.surrogate_key, *period, scd2.current_flag_field, scd2.version_column, *others)
        return tuple(filter(None, marks))

    def without_generated(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if not matches(name, self.generated_columns))

    @property
    def business_key(self) -> tuple[str, ...]:
        """What tells the source's rows of one thing from those of another."""
        return self.without_generated(self.primary_key) or self.without_generated(self.natural_key)

    @property
    def change_position(self) -> tuple[str, ...]:
        """The columns that order a key's changes, the deciding one first."""
        source, dated = self.source, self.materialization.scd2.timestamp_field
        named = tuple(dict.fromkeys(filter(None, (dated, *source.cdc_timestamp_field))))
        return named or tuple(filter(None, [source.watermark_field]))

    @cached_property
    def required_fields(self) -> frozenset[str]:
        """The fields that no good row lacks."""
        declared = [field.name for field in self.fields]
        dated = self.change_position[:1] if self.strategy == "scd2" else ()
        keys = [next(iter(matches(key, declared)), key) for key in (*self.business_key, *dated)]
        marked = [field.name for field in self.fields if field.required or field.nullable is False]
        return frozenset([*keys, *(marked if self.quality.enforce_required else ())])

    def descriptive_keys(self) -> dict[str, Any]:
        """What the contract says that changes no row, ready for JSON."""
        keys: dict[str, Any] = dict.fromkeys(
            [*_DESCRIPTIVE, "upstream", "upstream_contracts", "changelog", "service_levels"], True
        )
        keys["model"] = {"grain", "grain_key"}
        described = self.model_dump(mode="json", include=keys, exclude_defaults=True)
        return {key: value for key, value in described.items() if value}

    def resolve(self, path: str) -> Path:
        """A path in a contract is relative to the contract's file."""
        return (self.file.parent if self.file else Path.cwd()) / Path(path).expanduser()

    def fault(self, path: KeyPath, message: str) -> Fault:
        return self._document.fault(path, message)
