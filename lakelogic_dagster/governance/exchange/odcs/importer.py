"""One object of an ODCS 3 contract, as a contract."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from lakelogic_dagster.authoring.drafts import table_name
from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, is_number, number
from lakelogic_dagster.governance.exchange.foreign_keys import add_reference
from lakelogic_dagster.governance.exchange.odcs import custom_property, properties
from lakelogic_dagster.governance.exchange.odcs.properties import columns_of, physical_name
from lakelogic_dagster.governance.exchange.odcs.quality_import import carry_check
from lakelogic_dagster.governance.exchange.odcs.service_levels import carry_promise

_Written = Mapping[str, Any]


def carry_object(builder: ContractBuilder, file: _Written, written: _Written) -> None:
    contract, table = Entries(file), Entries(written)
    objects = [one for one in contract.items("schema") if isinstance(one, Mapping)]
    kept, others = custom_property.take_custom(contract)
    if kept.pop("format", custom_property.FORMAT) != custom_property.FORMAT:
        raise NotCarried("it was exported by a later version of this package. Upgrade it")
    builder.put("version", contract.text("version"))
    names = [name for name in (table.text("name"), table.text("physicalName")) if name]
    if len(set(names)) > 1 and builder.document["dataset"] == table_name(names[0]):
        builder.put("info.table_name", table_name(names[1]))
    _describe(builder, contract, table, is_status_assumed=bool(kept.pop("status_is_assumed", False)))
    checks = _carry_properties(builder, table.items("properties"), objects)
    checks += [(None, check) for check in table.items("quality")]
    _carry_checks(builder, checks, names, columns_of(written))
    _carry_relationships(builder, table.items("relationships"), None, objects)
    default_element = contract.text("slaDefaultElement")
    for promise in contract.items("slaProperties"):
        with builder.carrying(
            f"the SLA {promise.get('property') if isinstance(promise, Mapping) else promise}"
        ):
            carry_promise(builder, Entries(promise), default_element, written, objects)
    for server in contract.items("servers"):
        name = server.get("server") if isinstance(server, Mapping) else server
        builder.leave_out(f"the server {name}", "it says where the data is served, and a source what to read")
    contract.drop("kind", "apiVersion")
    table.drop("logicalType", *["physicalType"] * (table.peek("physicalType") == "table"))
    described = Entries({**contract.rest(), "customProperties": others, "object": table.rest()}).rest()
    builder.put("metadata.odcs", described)
    _merge(builder.document, kept)
    if "external_logic" in kept:
        builder.notes.append(
            "Its external_logic runs Python code. Read that code before you run the contract."
        )


def _merge(into: dict[str, Any], kept: _Written) -> None:
    for key, value in kept.items():
        if isinstance(value, Mapping) and isinstance(into.setdefault(key, {}), dict):
            _merge(into[key], value)
        elif isinstance(into.get(key), dict):
            raise NotCarried(f"'{key}' in its custom property should have keys and values")
        else:
            into[key] = value


def _describe(
    builder: ContractBuilder, contract: Entries, table: Entries, *, is_status_assumed: bool
) -> None:
    name = builder.document.get("info", {}).get("table_name") or builder.document["dataset"]
    if contract.peek("id") == custom_property.contract_id(name):
        contract.drop("id")
    if contract.peek("name") == name:
        contract.drop("name")
    builder.put("info.title", table.text("businessName") or contract.text("name"))
    description = contract.section("description")
    builder.put("info.description", table.text("description") or description.text("purpose"))
    builder.put("metadata.description", description.rest())
    status = contract.text("status")
    builder.put("info.status", None if is_status_assumed and status == "active" else status)
    builder.put("info.domain", contract.text("domain"))
    builder.put("model.grain", table.text("dataGranularityDescription"))
    team = contract.peek("team")
    if isinstance(team, Mapping) and team.get("name"):
        builder.put("info.owner", team["name"])
        contract.drop(*["team"] * (len(team) == 1))
    elif isinstance(members := team.get("members") if isinstance(team, Mapping) else team, list):
        owners = (
            one for one in members if isinstance(one, Mapping) and "owner" in str(one.get("role")).lower()
        )
        builder.put(
            "info.owner", next((one.get("username") for one in owners if not one.get("dateOut")), None)
        )
    match contract.peek("support"):
        case [{"channel": channel, **more}, *others]:
            builder.put("info.contact", more.get("url") or channel)
            contract.drop(*["support"] * (not more and not others))


def _carry_properties(
    builder: ContractBuilder, listed: Sequence[Any], objects: Sequence[_Written]
) -> list[tuple[Any, Any]]:
    """Returns each property's quality checks, with its name."""
    checks: list[tuple[Any, Any]] = []
    ordered: dict[str, list[tuple[Any, str]]] = defaultdict(list)
    for written in listed:
        with builder.carrying("a property"):
            given = Entries(written)
            name = given.name("physicalName", "name")
            field = builder.field(name)
            properties.carry_type(builder, name, written)
            if given.flag("required"):
                field["required"] = True
            if given.flag("unique"):
                builder.add_rule("dataset_rules", {"unique": name}, f"unique of {name}")
            for key, flag, place in (
                ("primary_key", "primaryKey", "primaryKeyPosition"),
                ("materialization.partition_by", "partitioned", "partitionKeyPosition"),
            ):
                position = given.take(place)
                ordered[key] += [(number(position) if is_number(position) else 0, name)] * given.flag(flag)
            _carry_relationships(builder, given.items("relationships"), name, objects)
            checks += [(name, check) for check in given.items("quality")]
            _describe_property(builder, field, given, written)
    properties.drop_rival_formats(builder)
    for key, columns in ordered.items():
        builder.put(key, [name for _, name in sorted(columns, key=lambda column: column[0])])
    return checks


def _describe_property(
    builder: ContractBuilder, field: dict[str, Any], given: Entries, written: _Written
) -> None:
    name, tags = field["name"], given.items("tags")
    said = {
        "description": given.text("description", "businessName"),
        "classification": given.text("classification"),
    }
    field |= {key: text for key, text in said.items() if text}
    kept, others = custom_property.take_custom(given)
    if properties.is_personal(written):
        field["pii"] = True
    given.drop("pii")
    others = [one for one in others if not properties.says_if_personal(one)]
    field |= kept
    given.drop("logicalType", "physicalType", "logicalTypeOptions", "properties", "items", "id")
    rest = {
        key: value
        for key, value in given.rest().items()
        if value is not False and (key, value) != ("name", name)
    }
    rest |= {"tags": [tag for tag in tags if str(tag).lower() != "pii"], "customProperties": others}
    builder.leave_rest(Entries(rest), f"the property {name}")
    for place, keys in properties.said_of_members(written, name):
        builder.leave_out(
            f"the nested property {place}", f"only its type is carried over, and not {', '.join(keys)}"
        )


def _carry_checks(
    builder: ContractBuilder,
    checks: Sequence[tuple[Any, Any]],
    tables: Sequence[str],
    columns: Mapping[str, str],
) -> None:
    """An exported rule comes back as it was written, unless one of its checks has been edited since."""
    exported: dict[tuple[str, int], list[tuple[Any, Any, dict[str, Any]]]] = defaultdict(list)
    translated = []
    for column, check in checks:
        with builder.carrying("a quality check"):
            kept = custom_property.take_custom(Entries(check))[0]
            match kept:
                case {"in": str(place), "position": int(position), "rule": {}, "checks": int()}:
                    exported[place, position].append((column, check, kept))
                case _:
                    translated.append((column, check))
    for (place, _), parts in sorted(exported.items()):
        column, _, kept = parts[0]
        is_intact = all(own.get("digest") == custom_property.digest(check, on) for on, check, own in parts)
        if not is_intact or len(parts) != kept["checks"]:
            translated += [(column, check) for column, check, _ in parts]
        elif place.startswith("quality."):
            builder.restore_rule(place.removeprefix("quality."), kept["rule"])
        else:
            builder.field(place.removeprefix("fields.")).setdefault("rules", []).append(kept["rule"])
    for column, check in translated:
        carry_check(builder, check, column, tables, columns)


def _carry_relationships(
    builder: ContractBuilder, listed: Sequence[Any], column: str | None, objects: Sequence[_Written]
) -> None:
    for written in listed:
        with builder.carrying(origin := "a relationship" + (f" of {column}" if column else "")):
            given = Entries(written)
            given.drop("type")
            ours = [column] if column else [_resolved(one, objects)[1] for one in given.items("from")]
            theirs = [_resolved(one, objects) for one in given.items("to")]
            if len({table for table, _ in theirs}) != 1:
                raise NotCarried("it does not point at one object")
            add_reference(builder, ours, theirs[0][0], [key for _, key in theirs], origin)
            builder.leave_rest(given, origin)


def _resolved(reference: object, objects: Sequence[_Written]) -> tuple[str, str]:
    """The table and the column of `object.property` or `schema/ID/properties/ID`."""
    found = re.fullmatch(r"([^./#]+)\.([^./#]+)|/?schema/([^/]+)/properties/([^/]+)", str(reference))
    if found:
        table, column = (part for part in found.groups() if part)
        for one in objects:
            if table in (one.get("name"), one.get("id"), one.get("physicalName")):
                return table_name(physical_name(one)), columns_of(one).get(column, column)
        if found[1]:
            return table, column
    raise NotCarried(f"{reference} is in another file, or nested")
