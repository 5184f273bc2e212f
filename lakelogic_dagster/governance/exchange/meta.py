"""What teams keep in another tool's `meta`: owner, consumers, service levels, history."""

import re
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.entries import Entries
from lakelogic_dagster.governance.exchange.meta_service_levels import carry_promises
from lakelogic_dagster.names import squeezed_key

_NESTS = ("contract", "data_contract", "contract_metadata", "ownership")
_CHANGE = re.compile(r"v?([0-9][0-9.]*)\s*(?:\((.*?)\))?\s*[-:–—]\s*(.+)", re.DOTALL)


def carry_facts(builder: ContractBuilder, meta: Entries) -> None:
    """What has no key of its own goes into `metadata`, unless it is a promise that nothing would check."""
    for nest in _NESTS:
        if isinstance(meta.peek(nest), Mapping):
            carry_facts(builder, meta.section(nest))
    builder.put("version", meta.text("contract_version", "data_contract_version", "version"))
    _owner(builder, meta)
    for key in ("title", "description", "domain", "status", "contact"):
        builder.put(f"info.{key}", meta.text(key))
    for consumer in _entries_of(meta, "name", "consumers", "consumer", "downstream_consumers"):
        with builder.carrying("a consumer"):
            _consumer(builder, consumer)
    for change in _entries_of(meta, "version", "changelog", "change_log", "version_history"):
        with builder.carrying(f"the changelog entry {change}"):
            _change(builder, change)
    carry_promises(builder, meta)
    if rest := meta.rest():
        builder.document.setdefault("metadata", {}).update(rest)
        builder.notes.append(f"Kept in metadata, which no run checks: {', '.join(rest)}.")


def says_personal(entries: Entries) -> bool:
    """Takes the flags `pii`, `contains_pii` and `is_pii`, however they are spelled."""
    keys = [key for key in entries.names() if squeezed_key(str(key)) in ("pii", "containspii", "ispii")]
    return True in [entries.flag(key) for key in keys]


def _entries_of(meta: Entries, name_key: str, *keys: str) -> list[Any]:
    """Of a list, or of a mapping by name."""
    found = []
    for item in meta.items(*keys):
        if isinstance(item, Mapping) and name_key not in item and not {"team", "date", "change"} & set(item):
            found += [
                {name_key: name, **(said if isinstance(said, Mapping) else {"description": said})}
                for name, said in item.items()
            ]
        else:
            found.append(item)
    return found


def _owner(builder: ContractBuilder, meta: Entries) -> None:
    owner = meta.section("owner")
    builder.put(
        "info.owner",
        meta.text("owner", "contract_owner", "data_owner", "owner_team")
        or owner.text("team", "name", "email"),
    )
    builder.put("info.contact", owner.rest())


def _consumer(builder: ContractBuilder, written: object) -> None:
    given = Entries(written if isinstance(written, Mapping) else {"name": written})
    name = given.name("name", "team")
    entry = {
        "type": given.text("type") or "consumer",
        "name": name,
        "owner": given.text("owner", "contact", "email", "team"),
        "description": given.text("description", "purpose", "use_case"),
        "columns_used": given.items("columns_used", "columns", "fields") or None,
    }
    # A suite may have no expectation on a column that a consumer reads.
    for column in () if builder.is_closed else entry["columns_used"] or ():
        builder.field(str(column))
    builder.append("downstream", {key: value for key, value in entry.items() if value})
    builder.leave_rest(given, f"the consumer {name}")


def _change(builder: ContractBuilder, written: object) -> None:
    if isinstance(written, str):
        found = _CHANGE.fullmatch(written.strip())
        written = dict(zip(("version", "date", "change"), found.groups(), strict=True)) if found else {}
    given = Entries(written)
    entry: dict[str, Any] = {
        "version": given.name("version"),
        "date": given.text("date"),
        "author": given.text("author"),
    }
    changes = given.items("change", "changes", "description", "summary", "note", "notes")
    entry["changes"] = changes[0] if len(changes) == 1 else changes
    builder.append("changelog", {key: value for key, value in entry.items() if value})
    builder.leave_rest(given, f"the changelog of {entry['version']}")
