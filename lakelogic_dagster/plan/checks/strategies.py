"""Whether what a contract says of its write can all be enforced."""

from collections.abc import Collection, Iterator

from lakelogic_dagster.contract.base import NOT_SUPPORTED
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.outputs import Materialization, Scd2
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.datatypes import INT64, TIMESTAMP, Kind, Schema
from lakelogic_dagster.errors import Fault
from lakelogic_dagster.names import matches, squeezed_key, suggest
from lakelogic_dagster.plan.checks.post_ingestion import post_ingestion_faults
from lakelogic_dagster.plan.checks.targets import target_faults
from lakelogic_dagster.plan.rules.dataset_rules import PlannedDatasetRule
from lakelogic_dagster.plan.rules.rule_set import reads_generated, rule_set
from lakelogic_dagster.plan.writes import merge, scd2
from lakelogic_dagster.plan.writes.incremental import deduplications, increment_faults, uses_watermark
from lakelogic_dagster.sql.types import grammar

PARTITION_KINDS = (Kind.TEXT, Kind.INTEGER, Kind.BOOLEAN, Kind.DATE)
_WRITE = "materialization"
_SOFT_DELETE = (
    "soft_delete_column",
    "soft_delete_value",
    "soft_delete_time_column",
    "soft_delete_reason_column",
)


def strategy_faults(contract: Contract) -> Iterator[Fault]:
    for check in (
        _of_other_strategies,
        _of_keys,
        _of_partitions,
        _of_generated_columns,
        _of_types,
        _of_unknown_member,
        _of_retention,
    ):
        yield from (contract.fault(path, message) for path, message in check(contract))
    yield from target_faults(contract)
    yield from post_ingestion_faults(contract)
    yield from increment_faults(contract)


def rules_on_table(contract: Contract) -> list[PlannedDatasetRule]:
    """The dataset rules that only the staged table can answer, as they read what the write generates."""
    rules = (
        [one for one in rule_set(contract).dataset if not one.anomaly] if contract.generated_columns else []
    )
    return [
        rule for rule in rules if rule.path[0] in ("quality", "model") and reads_generated(rule.sql, contract)
    ]


def _of_retention(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    if contract.quarantine.retention and not contract.quarantine.enabled:
        yield (
            ("quarantine", "retention"),
            "there is no quarantine, as quarantine.enabled is false. Remove this.",
        )
    if not contract.materialization.retention:
        return
    steps, path = len(deduplications(contract)), (_WRITE, "retention")
    if contract.strategy == "scd2":
        yield path, "an SCD2 table needs all of its change log, as that is its history. Remove this."
    elif not (contract.is_keyed or (steps and contract.strategy == "append")):
        yield (
            path,
            "this is for the change log of a merged or deduplicated table, and this one has none. Remove it.",
        )
    elif steps > 1:
        yield path, "with several deduplications, any old row may be needed again. Remove this, or keep one."


def _of_other_strategies(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    how, source, blank = contract.materialization, contract.source, Materialization.model_construct()
    soft = [key for key in _SOFT_DELETE if getattr(how, key) != getattr(blank, key)]
    appends = ("append",) if uses_watermark(contract) else ()
    needs: list[tuple[KeyPath, object, tuple[str, ...]]] = [
        (("source", "watermark_field"), source.watermark_field, (*appends, "merge", "scd2")),
        (("source", "cdc_timestamp_field"), source.cdc_timestamp_field, ("merge", "scd2")),
        (("source", "cdc_op_field"), source.cdc_op_field, ("merge", "scd2")),
        ((_WRITE, "scd2"), how.scd2 != Scd2.model_construct(), ("scd2",)),
        ((_WRITE, "unknown_member"), how.unknown_member and how.unknown_member.enabled, ("scd2",)),
        (("natural_key",), contract.natural_key, ("merge", "scd2")),
        ((_WRITE, "on_missing"), how.on_missing, ("merge", "scd2")),
        (("source", "on_rewrite"), source.on_rewrite == "append", ("append", "merge", "scd2")),
        (
            ("source", "on_copy"),
            "on_copy" in source.model_fields_set and source.on_copy != "load",
            ("append",),
        ),
    ]
    for path, is_given, strategies in needs:
        if is_given and contract.strategy not in strategies:
            advice = f"Remove it, or set the strategy {' or '.join(strategies)}."
            yield path, f"'{path[-1]}' with the strategy '{contract.strategy}' {NOT_SUPPORTED}. {advice}"
    marks_missing = how.on_missing == "soft_delete"
    if marks_missing and not how.soft_delete_column and contract.strategy != "scd2":
        yield (_WRITE, "on_missing"), "'soft_delete' needs a column to mark. Add 'soft_delete_column'."
    elif soft and not ((source.cdc_op_field or marks_missing) and how.soft_delete_column):
        yield (
            (_WRITE, soft[0]),
            "a soft delete needs 'soft_delete_column', and source.cdc_op_field or 'on_missing: soft_delete'. "
            "Give both.",
        )
    if how.on_missing and (uses_watermark(contract) or contract.is_partitioned):
        part = "a time partition" if contract.is_partitioned else "a watermark"
        if not (contract.is_partitioned and source.partition and source.partition.format):
            yield (_WRITE, "on_missing"), f"{part} reads only some rows, so no key is missing. Remove this."
    if how.unknown_member and how.scd2.unknown_member:
        yield (_WRITE, "unknown_member"), "'unknown_member' is also given under 'scd2'. Keep one."


def _of_keys(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    if not contract.is_keyed:
        return
    if not contract.business_key:
        yield (_WRITE, "strategy"), f"'{contract.strategy}' matches rows by a key. Add 'primary_key'."
    natural = set(map(squeezed_key, contract.without_generated(contract.natural_key)))
    if contract.natural_key and natural != set(map(squeezed_key, contract.business_key)):
        yield ("natural_key",), "apart from generated columns, this must be the primary key. Make them agree."
    steering = list(filter(None, [*contract.change_position, contract.source.cdc_op_field]))
    for index, field in enumerate(contract.fields):
        is_key = matches(field.name, contract.business_key)
        if field.masking and (matches(field.name, steering) or (is_key and field.masking != "hash")):
            message = f"the write is steered by '{field.name}', and would only see it masked. Remove this."
            yield ("model", "fields", index, "masking"), message


def _of_partitions(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    readable = [field.name for field in contract.fields if field.is_personal and not field.masking]
    return personal_partitions(contract, readable)


def personal_partitions(contract: Contract, readable: Collection[str]) -> Iterator[tuple[KeyPath, str]]:
    """`readable` has the personal columns that are not masked."""
    for name in (name for name in contract.materialization.partition_by if matches(name, readable)):
        message = f"'{name}' is personal, and partitions are named in the table's log. Mask it, or remove it."
        yield (_WRITE, "partition_by"), message


def _of_generated_columns(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    if not (generated := contract.generated_columns):
        return
    if len(set(map(squeezed_key, generated))) < len(generated):
        yield (_WRITE,), "two of the columns that the write generates have one name. Rename one."
    for key in ("effective_from_default", "effective_to_default"):
        if grammar.read_constant(written := getattr(contract.materialization.scd2, key), TIMESTAMP) is None:
            yield (_WRITE, "scd2", key), f"'{written}' is not a date. Write it as in 1900-01-01."


def _of_unknown_member(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    return unfit_defaults(
        contract, {field.name: field.datatype for field in contract.fields}, is_complete=False
    )


def unfit_defaults(contract: Contract, schema: Schema, *, is_complete: bool) -> Iterator[tuple[KeyPath, str]]:
    """What is wrong with the values that the unknown member is to have in a table of these columns."""
    member = contract.unknown_member
    within = ("scd2",) if contract.materialization.scd2.unknown_member else ()
    for name, value in member.default_values.items() if member else ():
        path, found = (_WRITE, *within, "unknown_member", "default_values", name), matches(name, schema)
        if matches(name, scd2.generated(contract)):
            yield path, f"the write generates '{name}'. Remove it."
        elif is_complete and not found:
            yield path, f"the table has no column '{name}'.{suggest(name, schema)}"
        elif found and grammar.read_constant(value, datatype := schema[found[0]]) is None:
            yield path, f"'{value}' is not {datatype}, as '{name}' is. Change it."


def _of_surrogate_key(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    member = contract.unknown_member
    for index, field in enumerate(contract.fields):
        if field.datatype.kind is Kind.INTEGER and matches(field.name, contract.generated_columns[:1]):
            path = ("model", "fields", index, "type")
            if field.datatype != INT64:
                yield path, "surrogate keys need 64 bits. Give this the type integer or string."
            elif member and grammar.read_constant(member.surrogate_key_value, INT64) is None:
                yield (
                    path,
                    f"the unknown member's key '{member.surrogate_key_value}' is no integer. Change one.",
                )


def _of_types(contract: Contract) -> Iterator[tuple[KeyPath, str]]:
    allowed: list[tuple[str, tuple[Kind, ...]]] = [
        (name, PARTITION_KINDS) for name in contract.materialization.partition_by
    ]
    if contract.strategy == "scd2":
        kinds = (
            (Kind.TEXT, Kind.INTEGER),
            scd2.MOMENTS,
            scd2.MOMENTS,
            (Kind.BOOLEAN,),
            (Kind.INTEGER,),
            (Kind.TEXT,),
        )
        own = [name for name in contract.generated_columns if name not in merge.generated(contract)]
        allowed += [*zip(own, kinds, strict=False)]
        allowed += [
            (name, (*scd2.MOMENTS, Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT))
            for name in contract.change_position
        ]
        yield from _of_surrogate_key(contract)
    for index, field in enumerate(contract.fields):
        for name, choices in allowed:
            if matches(name, [field.name]) and field.datatype.kind not in choices:
                listed = " or ".join(kind.name.lower() for kind in choices)
                message = f"for its part in the write, '{field.name}' must be {listed}. Change its type."
                yield ("model", "fields", index, "type"), message
