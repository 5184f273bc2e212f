"""The part of a contract that decides what becomes of a row."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.values.env_variables import expanded
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.quarantine_columns import SOURCE_COLUMN
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.plan.rules.rule_set import rule_set
from lakelogic_dagster.plan.source_shape import SECRET_VARIABLE
from lakelogic_dagster.plan.writes.incremental import deduplications
from lakelogic_dagster.sql.binder import parser

_CLOCK = re.compile(r"\b(current_(date|timestamp)|now|today)\b", re.IGNORECASE)
_DECIDING = {
    "transformations": True,
    "extraction": True,
    "external_logic": True,
    "links": {"__all__": {"name", "columns", "filter", "query"}},
    "schema_policy": {"unknown_fields"},
    "server": {"cast_to_string"},
    "source": {"options", "flatten_nested", "cdc_op_field", "cdc_delete_values"},
    "materialization": {"scd2": {"track_columns"}, "soft_delete_column": True},
}


def fingerprint(contract: Contract, old_names: Mapping[str, str] = {}) -> str:
    """The same for contracts that differ only in words, schedules, alerts, gates or warnings.

    With `old_names`, it is what it was while those fields had their old names.
    """

    def spelled(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: spelled(one) for key, one in value.items()}
        if isinstance(value, list | tuple):
            return list(map(spelled, value))
        return (
            re.sub(r"\w+", lambda word: old_names.get(word[0], word[0]), value)
            if isinstance(value, str)
            else value
        )

    rules = (rule for rule in rule_set(contract).rows if rule.severity == "error")
    written = contract.model_dump(mode="json", include=_DECIDING, exclude_defaults=True)  # type: ignore[arg-type]
    # What a section holds besides these keys must not show as an empty one.
    settings = {key: value for key, value in written.items() if value and value != {"scd2": {}}}
    deciding = [
        sorted(
            (old_names.get(one.name, one.name), str(one.datatype), one.masking or "")
            for one in contract.fields
        ),
        sorted(spelled(" ".join(rule.sql.split())) for rule in rules),
        spelled(settings),
        spelled(contract.change_position) if contract.is_keyed else None,
        None if contract.source.is_snapshot else contract.materialization.on_missing,
        _logic(contract),
        [contract.strategy, sorted(map(squeezed_key, spelled(contract.business_key))) * contract.is_keyed],
        contract.source.table,
        os.environ.get(SECRET_VARIABLE) if _hashes(contract) else None,
    ]
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:16]


def _hashes(contract: Contract) -> bool:
    """Whether the masking secret goes into stored values, or into the keys of a deduplication."""
    masked = [one.name for one in contract.fields if one.masking]
    keys = (name for step in deduplications(contract) for name in step.on or masked)
    return any(one.masking == "hash" for one in contract.fields) or any(matches(one, masked) for one in keys)


def _logic(contract: Contract) -> str | None:
    # A run says what is wrong with a file that cannot be read.
    with contextlib.suppress(OSError):
        if logic := contract.external_logic:
            return hashlib.sha256(contract.resolve(expanded(logic.path)).read_bytes()).hexdigest()
    return None


def reads_file_names(contract: Contract) -> bool:
    return SOURCE_COLUMN in contract.model_dump_json(include={"transformations"})


def is_repeatable(contract: Contract) -> bool:
    """Whether the same inputs and links give the same rows on any day."""
    texts = [contract.model_dump_json(include={"transformations", "links"})]
    texts += [rule.condition for rule in rule_set(contract).rows]
    return not contract.external_logic and not any(map(_CLOCK.search, texts))


def rules_on_parents(contract: Contract) -> list[PlannedRowRule]:
    """Those that a row may fail only until a link has its parent."""
    linked = {squeezed_key(link.name) for link in contract.all_links.values()}
    fetched = [step.lookup.field for step in contract.transformations if step.lookup]
    fetched += [name for step in contract.transformations if step.join for name in step.join.fields]

    def needs_parent(rule: PlannedRowRule) -> bool:
        if rule.reference:
            return squeezed_key(rule.reference[1]) in linked
        reads_link = parser.compares_rows(rule.condition) and not linked.isdisjoint(
            map(squeezed_key, parser.identifiers(rule.condition))
        )
        return reads_link or any(matches(name, fetched) for name in parser.column_names(rule.sql))

    rules = rule_set(contract).rows if linked else ()
    return [rule for rule in rules if rule.severity == "error" and needs_parent(rule)]
