"""A contract as ODCS 3.1. What that has no key for is kept in a custom property, and listed."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from lakelogic_dagster.authoring.yaml_text import bare, to_yaml
from lakelogic_dagster.contract import yaml_document
from lakelogic_dagster.contract.files.defaults import Settings, complete
from lakelogic_dagster.contract.sections.fields import FieldDefinition
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.governance.exchange.entries import Entries, is_empty, is_number
from lakelogic_dagster.governance.exchange.odcs import custom_property
from lakelogic_dagster.governance.exchange.odcs.quality_export import QualityChecks, typed_values
from lakelogic_dagster.governance.exchange.odcs.service_levels import promises_of
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.loading import load_contract

_LOGICAL_TYPES = {
    Kind.FLOAT: "number",
    Kind.DECIMAL: "number",
    Kind.STRUCT: "object",
    Kind.MAP: "object",
    Kind.BINARY: None,
}
_REFERENCE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\.[A-Za-z_][A-Za-z0-9_]*")


def export_odcs(file: Path) -> tuple[str, list[str]]:
    """The text, and the lines that say what other tools will not see in it."""
    export = _Export(file)
    exported = export.exported()
    notes = list(export.notes())
    heading = [f"Exported from {file.name}.", *[""] * bool(notes), *notes]
    return to_yaml(exported, "\n".join(heading)), notes


class _Export:
    def __init__(self, file: Path) -> None:
        self._contract = load_contract(file)
        written = yaml_document.from_file(file)
        complete(written, Settings(None, {}))
        # Each part is taken out of this as it finds its key. The rest goes into the custom property.
        self._rest: dict[str, Any] = bare(written.root)
        self._checks = QualityChecks(self._contract)
        self._kept_of_fields: list[str] = []
        self._has_observatory = bool(self._rest.pop("observatory", None))

    def _take(self, *path: str) -> Any:
        *parents, key = path
        holder = self._rest
        for parent in parents:
            holder = holder.get(parent) or {}
        return holder.pop(key, None)

    def exported(self) -> dict[str, Any]:
        contract, info = self._contract, self._contract.info
        for key in ("title", "description", "status", "domain", "owner", "table_name"):
            self._take("info", key)
        for path in (("version",), ("dataset",), ("model", "grain")):
            self._take(*path)
        promises = dict(promises_of(contract))
        for key in promises:
            self._take("service_levels", key)
        imported = contract.metadata.get("odcs")
        imported_id = imported.get("id") if isinstance(imported, dict) else None
        contact = self._take("info", "contact") if isinstance(info.contact, str) else None
        exported = {
            "apiVersion": "v3.1.0",
            "kind": "DataContract",
            "id": str(imported_id or custom_property.contract_id(contract.name)),
            "name": contract.name,
            "version": contract.version,
            "status": info.status or "active",
            "domain": info.domain,
            "description": info.description and {"purpose": info.description},
            "schema": [self._object()],
            "slaProperties": list(promises.values()),
            "team": info.owner and {"name": info.owner},
            "support": contact and [{"channel": info.contact}],
        }
        self._rest = Entries(self._rest).rest()
        own = {"format": custom_property.FORMAT, **({} if info.status else {"status_is_assumed": True})}
        return Entries(exported | custom_property.as_custom(own | self._rest)).rest()

    def _object(self) -> dict[str, Any]:
        contract = self._contract
        written_fields = self._take("model", "fields") or []
        for path, entry in contract.row_rule_entries:
            holder = (
                self._rest["quality"]["row_rules"]
                if path[0] == "quality"
                else written_fields[int(path[2])]["rules"]
            )
            self._checks.add(path, entry, holder[path[-1]])
        self._take("quality", "row_rules")
        for position, written in enumerate(self._take("quality", "dataset_rules") or []):
            path = ("quality", "dataset_rules", position)
            self._checks.add(path, contract.quality.dataset_rules[position], written)
        keys = self._positions(contract.primary_key, "primary_key")
        partitions = self._positions(contract.materialization.partition_by, "materialization", "partition_by")
        properties = []
        for field, written in zip(contract.fields, written_fields, strict=True):
            flags: dict[str, Any] = {}
            if field.name in keys:
                flags |= {"primaryKey": True, "primaryKeyPosition": keys[field.name]}
            if field.name in partitions:
                flags |= {"partitioned": True, "partitionKeyPosition": partitions[field.name]}
            properties.append(self._property(field, written, flags))
        described = {
            "name": contract.dataset or contract.name,
            "physicalName": contract.info.table_name,
            "physicalType": "table",
            "businessName": contract.info.title,
            "dataGranularityDescription": contract.model.grain,
            "properties": properties,
            "quality": self._checks.by_field.get(None),
        }
        return Entries(described).rest()

    def _positions(self, names: tuple[str, ...], *path: str) -> dict[str, int]:
        """None unless every name is a field's, as ODCS says this on the properties."""
        found = [matches(name, [field.name for field in self._contract.fields]) for name in names]
        if not all(found):
            return {}
        self._take(*path)
        return {fields[0]: position for position, fields in enumerate(found, 1)}

    def _property(
        self, field: FieldDefinition, written: dict[str, Any], flags: dict[str, Any]
    ) -> dict[str, Any]:
        datatype, options = field.datatype, dict[str, Any]()
        carried = [
            "name",
            "type",
            "description",
            "classification",
            "pii",
            "rules",
            "accepted_values",
            "allowed_values",
        ]
        is_enforced = self._contract.quality.enforce_required
        carried += ["required", "nullable"] if is_enforced else []
        for ours, theirs in (("min", "minimum"), ("max", "maximum")):
            end = getattr(field, ours)
            if end is not None and (datatype.is_temporal or (datatype.is_number and is_number(end))):
                options[theirs] = Decimal(end) if datatype.is_number else end
                carried.append(ours)
        if field.max_length is not None and datatype.kind is Kind.TEXT:
            options["maxLength"] = field.max_length
            carried.append("max_length")
        relationships = []
        if (parent := field.foreign_key) and _REFERENCE.fullmatch(
            target := f"{parent.dataset}.{parent.column}"
        ):
            relationships = [{"type": "foreignKey", "to": target}]
            carried += ["foreign_key"] * (parent.severity == "error" and parent.contract == parent.dataset)
        checks = self._checks.by_field.get(field.name, [])
        if values := field.accepted_values or field.allowed_values:
            arguments = {"validValues": typed_values(self._contract, field.name, values)}
            checks = [{"metric": "invalidValues", "arguments": arguments, "mustBe": 0}, *checks]
        kept = {key: value for key, value in written.items() if key not in carried and not is_empty(value)}
        self._kept_of_fields += [f"{', '.join(kept)} of the field {field.name}"] * bool(kept)
        said = {
            "name": field.name,
            **_typed(datatype),
            "physicalType": field.type,
            "description": field.description,
            "required": (is_enforced and (field.required or field.nullable is False)) or None,
            **flags,
            "classification": field.classification,
            "tags": ["pii"] * field.pii,
            "logicalTypeOptions": options,
            "relationships": relationships,
            "quality": checks,
        }
        return Entries(said | custom_property.as_custom(kept)).rest()

    def notes(self) -> Iterator[str]:
        kept = [
            *(
                f"{key}.{inner}" if inner else key
                for key, value in self._rest.items()
                for inner in (value if key in ("info", "model", "quality", "service_levels") else [""])
            ),
            *self._kept_of_fields,
            *(f"the rule {name}" for name in self._checks.custom),
        ]
        if kept:
            yield "ODCS has no key for these. They are in custom properties, which other tools ignore:"
            yield from (f"- {one}" for one in kept)
        left_out = ["observatory, which may hold a credential"] * self._has_observatory
        files = (one for one in self._contract.consumers if not one.is_downstream_entry)
        left_out += [f"the consumer contract {one.name}, which is a file of its own" for one in files]
        if left_out:
            yield "Not carried over:"
            yield from (f"- {one}" for one in left_out)


def _typed(datatype: DataType) -> dict[str, Any]:
    typed = {
        "logicalType": _LOGICAL_TYPES.get(datatype.kind, datatype.kind.value),
        "physicalType": str(datatype),
    }
    nested: dict[str, Any] = {}
    if datatype.kind is Kind.LIST:
        nested = {"items": _typed(datatype.element)}
    elif datatype.kind is Kind.STRUCT:
        nested = {"properties": [{"name": name, **_typed(member)} for name, member in datatype.members]}
    return Entries(typed | nested).rest()
