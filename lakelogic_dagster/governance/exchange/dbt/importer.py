"""A model, seed, snapshot or source table of dbt's `schema.yml`, as a contract."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lakelogic_dagster.governance.exchange.contract_builder import ContractBuilder
from lakelogic_dagster.governance.exchange.dbt.data_tests import carry_test
from lakelogic_dagster.governance.exchange.dbt.generic_tests import carry_constraint
from lakelogic_dagster.governance.exchange.dbt.written_test import name_of_test
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried
from lakelogic_dagster.governance.exchange.foreign_types import longest_text, our_type, what_is_lost
from lakelogic_dagster.governance.exchange.meta import carry_facts, says_personal

KINDS = ("models", "seeds", "snapshots", "sources")
_INHERITED = ("freshness", "loaded_at_field")
_Written = Mapping[str, Any]


def tables_in(file: Entries) -> Iterator[dict[str, Any]]:
    """A source's table has its source's freshness, and its other keys under `source`."""
    file.drop("version")
    for entry in file.items(*KINDS[:-1]):
        yield Entries(entry, "a model").rest()
    for entry in file.items("sources"):
        source = Entries(entry, "a source")
        config = source.section("config")
        shared = _inherited({}, entry)
        for entries in (source, config):
            entries.drop(*_INHERITED)
        tables, rest = source.items("tables"), source.rest() | config.rest()
        for table in tables:
            if not isinstance(table, Mapping):
                raise NotCarried("a source's table should have keys and values")
            own = Entries(table).section("config")
            own.drop(*_INHERITED)
            yield {**table, **_inherited(shared, table), "config": own.rest(), "source": rest}


def _inherited(above: _Written, written: _Written) -> dict[str, Any]:
    """`config` comes last. As in dbt, null switches a setting off, and freshness is merged key by key."""
    settings = dict(above)
    for layer in (written, written.get("config", {})):
        for key in layer.keys() & _INHERITED if isinstance(layer, Mapping) else ():
            old, new = settings.get(key), layer[key]
            settings[key] = {**old, **new} if isinstance(old, Mapping) and isinstance(new, Mapping) else new
    return settings


def carry_table(builder: ContractBuilder, written: Mapping[str, Any]) -> None:
    table = Entries(written)
    table.drop("name")
    config, source = table.section("config"), table.section("source")
    builder.put("info.description", _description(builder, table, "the description"))
    builder.put("info.system", source.text("name"))
    stated_types = config.section("column_types").rest()
    for name, datatype in stated_types.items():
        _set_type(builder, name, str(datatype))
    meta = Entries(table.section("meta").rest() | config.section("meta").rest())
    of_elementary = meta.section("elementary").rest() | config.section("elementary").rest()
    checked = []
    for column in table.items("columns"):
        with builder.carrying("a column"):
            checked.append(_carry_column(builder, Entries(column)))
    with builder.carrying("freshness"):
        _carry_freshness(builder, table, config)
    # A test may assume a type, so all that are stated come first.
    for checked_column, checks in [*checked, (None, table)]:
        _carry_checks(builder, checks, checked_column, of_elementary)
    builder.put("primary_key", config.items("unique_key"))
    builder.put("metadata.tags", table.items("tags") + config.items("tags"))
    carry_facts(builder, meta)
    # A contract here is always enforced.
    config.drop("contract")
    for entries, what in ((table, "the table"), (config, "config"), (source, "its source")):
        builder.leave_rest(entries, what)


def _description(builder: ContractBuilder, entries: Entries, what: str) -> str | None:
    text = entries.text("description")
    if text and "{{" in text:
        builder.leave_out(what, f"{text} needs dbt to render it")
        return None
    return text


def _set_type(builder: ContractBuilder, name: str, written: str) -> None:
    field = builder.field(name)
    field["type"] = our_type(written)
    if why := what_is_lost(written):
        builder.leave_out(f"the type {written} of {name}", why)
    if length := longest_text(written):
        field["max_length"] = length


def _carry_column(builder: ContractBuilder, column: Entries) -> tuple[str, Entries]:
    """Returns its name, with its tests and constraints."""
    name = column.name("name")
    config, parent = column.section("config"), name.partition(".")[0]
    meta = Entries(column.section("meta").rest() | config.section("meta").rest())
    tags = column.items("tags") + config.items("tags")
    is_member = parent != name and parent in builder.fields
    field = builder.field(parent if is_member else name)
    if says_personal(meta) or "pii" in map(str.lower, map(str, tags)):
        field["pii"] = True
    if is_member:
        raise NotCarried(f"{name} is a member of another column")
    if written := column.text("data_type"):
        _set_type(builder, name, written)
    if description := _description(builder, column, f"the description of {name}"):
        field["description"] = description
    checks = Entries({key: column.take(key) for key in ("tests", "data_tests", "constraints")})
    column.drop("quote")
    rest = column.rest() | config.rest() | {f"meta.{key}": value for key, value in meta.rest().items()}
    builder.leave_rest(
        Entries({**rest, "tags": [tag for tag in tags if str(tag).lower() != "pii"]}), f"the column {name}"
    )
    return name, checks


def _carry_checks(
    builder: ContractBuilder, holder: Entries, column: str | None, of_elementary: _Written
) -> None:
    on = f" on {column}" if column else ""
    for test in holder.items("tests", "data_tests"):
        with builder.carrying(origin := name_of_test(test) + on):
            carry_test(builder, test, column, origin, of_elementary)
    for constraint in holder.items("constraints"):
        kind = constraint.get("type") if isinstance(constraint, Mapping) else constraint
        with builder.carrying(origin := f"the constraint {kind}{on}"):
            carry_constraint(builder, Entries(constraint), column, origin)


def _carry_freshness(builder: ContractBuilder, table: Entries, config: Entries) -> None:
    freshness = Entries(table.section("freshness").rest() | config.section("freshness").rest())
    fields = [one.text("loaded_at_field") for one in (config, table)]
    field, limit = fields[0] or fields[1], Entries(freshness.take("error_after", "warn_after"))
    builder.leave_rest(freshness, "freshness")
    if (count := limit.text("count")) is None:
        return
    if field and not re.fullmatch(r"\w+", field):
        raise NotCarried(f"its loaded_at_field is the expression {field}, and not a column")
    threshold = f"{count}{limit.name('period')[0]}"
    if field:
        builder.field(field)["type"] = builder.field(field)["type"] or "timestamp"
    builder.put("service_levels.freshness", {"threshold": threshold, "field": field} if field else threshold)
