"""The columns that a source of unknown shape will be asked for.

The compiler finds each of them by failing on it and starting again. Naming them first saves those passes.
One that is left out here only costs a pass, so a name is given only if nothing else can make it.
"""

from collections.abc import Iterator
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections import steps as written
from lakelogic_dagster.names import matches, squeezed_key
from lakelogic_dagster.plan.rules.rule_set import RuleSet
from lakelogic_dagster.sql.binder import parser

# The settings that name columns which a step reads.
_READS: dict[type, tuple[str, ...]] = {
    written.ColumnsStep: ("columns",),
    written.Cast: ("columns",),
    written.FieldsStep: ("fields",),
    written.Trim: ("fields",),
    written.Coalesce: ("sources",),
    written.MapValues: ("field",),
    written.Split: ("field",),
    written.JsonExtract: ("source",),
    written.Deduplicate: ("on", "by", "sort_by"),
    written.DeduplicateByLatest: ("key_columns", "timestamp_column"),
    written.BucketStep: ("source",),
    written.DateDiff: ("from_col", "to_col"),
    written.Unpivot: ("id_vars", "value_vars", "value_cols"),
}


def columns_foreseen(contract: Contract, rules: RuleSet) -> list[str]:
    declared = [field.name for field in contract.fields]
    foreseen: list[str] = []
    # Any name that an earlier step mentions may be one that it makes.
    mentioned = set(map(squeezed_key, contract.extraction.patterns if contract.extraction else ()))

    def note(names: Iterator[str] | list[str]) -> None:
        for name in names:
            if squeezed_key(name) not in mentioned:
                mentioned.add(squeezed_key(name))
                foreseen.append(next(iter(matches(name, declared)), name))

    for step in contract.transformations:
        if _makes_unlisted_names(step, contract):
            return foreseen
        note(list(_read_by(step.settings, foreseen)))
        mentioned.update(map(squeezed_key, _texts(step.settings)))
    if not contract.external_logic:
        # A rule never misses a field: one that nothing supplies is null.
        mentioned.update(map(squeezed_key, declared))
        for rule in (rule for rule in rules.rows if not rule.field and not rule.reference):
            note(_in_expression(rule.condition))
    return foreseen


def _makes_unlisted_names(step: written.Step, contract: Contract) -> bool:
    return bool(step.pivot or (step.join and step.join.prefix) or (step.sql and contract.all_links))


def _read_by(settings: Any, there: list[str]) -> Iterator[str]:
    match settings:
        case str():
            yield from parser.bare_columns(settings)
        case written.FilterStep() | written.Derive():
            yield from _in_expression(settings.sql)
        case written.OnField() if type(settings) is written.OnField:
            # A name with a dot may be a path into a column.
            yield from [settings.field] * ("." not in settings.field)
        case written.Rename():
            yield from (old for old, new in settings.pairs.items() if not matches(new, there))
        case _:
            for value in (getattr(settings, key) for key in _READS.get(type(settings), ())):
                yield from [value] if isinstance(value, str) else value


def _in_expression(sql: str) -> list[str]:
    """A subquery's columns may be a link's."""
    return [] if parser.compares_rows(sql) else parser.bare_columns(sql)


def _texts(settings: Any) -> Iterator[str]:
    if isinstance(settings, str):
        yield from parser.identifiers(settings)
        return
    for value in vars(settings).values():
        if isinstance(value, str):
            yield value
        elif isinstance(value, tuple | dict):
            inner = [*value, *(value.values() if isinstance(value, dict) else ())]
            yield from (one for one in inner if isinstance(one, str))
