"""The sections that only describe a dataset. They are shown as metadata and change no row."""

from typing import Any

from lakelogic_dagster.contract.base import Name, OneOrMore, Section, Text


class Info(Section):
    title: Text | None = None
    table_name: Name | None = None
    version: Text | None = None
    description: Text | None = None
    owner: Text | None = None
    contact: Text | dict[str, Any] | None = None
    target_layer: Name | None = None
    status: Text | None = None
    classification: Text | None = None
    domain: Text | None = None
    system: Text | None = None


class UpstreamContract(Section):
    contract: Name
    layer: Text | None = None
    domain: Text | None = None
    system: Text | None = None
    note: Text | None = None


class Consumer(Section):
    type: Name
    name: Name
    platform: Text | None = None
    url: Text | None = None
    owner: Text | None = None
    description: Text | None = None
    refresh: Text | None = None
    columns_used: OneOrMore[Name] = ()
    sla: Text | None = None
    managed: bool | None = None
    consumers: tuple["Consumer", ...] = ()


class ChangelogEntry(Section):
    version: Name
    date: Text | None = None
    author: Text | None = None
    changes: OneOrMore[Text] = ()


def contact_text(contact: str | dict[str, Any] | None) -> str | None:
    if isinstance(contact, dict):
        return ", ".join(f"{way}: {address}" for way, address in contact.items()) or None
    return contact
