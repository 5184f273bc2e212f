"""Changes to everything but fields and rules: the name, the steps, service levels and plain keys."""

import difflib
import os
from collections.abc import Hashable, Iterator
from decimal import Decimal
from typing import Any

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.sections.steps import Step
from lakelogic_dagster.governance.catalog import Dataset, names_in
from lakelogic_dagster.governance.diff.canonical import canonical
from lakelogic_dagster.governance.diff.changes import Change, ChangeLevel
from lakelogic_dagster.governance.diff.settings import CONTRACT_KEYS, changed_settings, shown
from lakelogic_dagster.governance.service_levels import promises
from lakelogic_dagster.names import matches, squeezed_key

_SQL_KEYS = ("sql", "query", "filter", "key_expr", "aggregations")
_IN_PROMISE = ("threshold", "field", "min_rows", "max_rows", "check_field")
_ELSEWHERE: dict[str, Any] = {
    **dict.fromkeys(("version", "dataset", "transformations"), True),
    "info": {"table_name"},
    "model": {"fields"},
    "quality": {"row_rules", "dataset_rules"},
}


def section_changes(old: Dataset, new: Dataset) -> Iterator[Change]:
    before, after = old.contract, new.contract
    # Two files that name no dataset are versions of one, whatever they are called.
    is_named = any(one.dataset or one.info.table_name for one in (before, after))
    if before.name != after.name and is_named:
        text = f"The dataset was renamed from {before.name} to {after.name}."
        yield Change(ChangeLevel.MAJOR, "dataset", text, is_total=True)
    yield from _step_changes(old, new)
    yield from _code_changes(before, after)
    yield from _service_level_changes(before, after)

    def is_same(path: tuple[str, ...], one: Any, other: Any) -> bool:
        if path[-1] in ("primary_key", "natural_key") and after.strategy != "scd2":
            return set(map(squeezed_key, one)) == set(map(squeezed_key, other))
        if path[-1] in ("depends_on", "upstream", "columns_used", "cdc_delete_values"):
            return isinstance(one, list) and isinstance(other, list) and sorted(one) == sorted(other)
        if not (isinstance(one, str) and isinstance(other, str)):
            return False
        if path == ("quarantine", "max_ratio"):
            return Decimal(one) == Decimal(other)
        if path[-1] in _SQL_KEYS and path[0] in ("source", "links"):
            return canonical(one) == canonical(other)
        return _from_file(one, before) == _from_file(other, after)

    personal = old.personal | new.personal
    for change in changed_settings(_plain(before), _plain(after), CONTRACT_KEYS, is_same=is_same):
        # A query may quote a value of the column that it names.
        is_sql = change.key.startswith(("source.query", "links."))
        if is_sql and any(name.lower() in change.text.lower() for name in personal):
            yield Change(change.level, change.key, f"{change.key} changed.", (), True, True)
        else:
            yield change


def _plain(contract: Contract) -> dict[str, Any]:
    """With lists of named things as mappings, and without what is compared elsewhere."""
    keys = contract.model_dump(mode="json", by_alias=True, exclude=_ELSEWHERE)
    keys["materialization"]["strategy"] = contract.strategy
    for section in ("links", "downstream"):
        if len(by_name := {entry["name"]: entry for entry in keys[section]}) == len(keys[section]):
            keys[section] = by_name
    for name, level in keys["service_levels"].items():
        others = {key: value for key, value in (level or {}).items() if key not in _IN_PROMISE}
        keys["service_levels"][name] = others
    return keys


def _from_file(text: str, contract: Contract) -> str:
    """A project's placeholder makes a path absolute, and each version lies in a folder of its own."""
    return os.path.relpath(text, contract.resolve(".").resolve()) if text.startswith(os.sep) else text


def _step_changes(old: Dataset, new: Dataset) -> Iterator[Change]:
    before, after = old.contract.transformations, new.contract.transformations
    matcher = difflib.SequenceMatcher(None, [*map(_essence, before)], [*map(_essence, after)], autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            yield from (_step_change(old, index, "removed") for index in range(start, end))
            yield from (_step_change(new, index, "added") for index in range(new_start, new_end))


def _step_change(dataset: Dataset, index: int, verb: str) -> Change:
    step = dataset.contract.transformations[index]
    settings = _settings(step)
    named = names_in(settings)
    is_personal = any(matches(name, dataset.personal) for name in named)
    detail = "" if is_personal else f": {shown(settings)}"
    made = [settings.get(key) for key in ("field", "output")] if isinstance(settings, dict) else []
    columns = tuple(filter(None, made)) if step.kind in ("derive", "lookup", "bucket", "date_diff") else ()
    text = f"Step {index + 1} ({step.kind}) was {verb}{detail}."
    return Change(
        ChangeLevel.MINOR, f"transformations[{index}]", text, columns, not columns, can_reject_rows=True
    )


def _settings(step: Step) -> Any:
    settings = step.model_dump(mode="json", by_alias=True, exclude_defaults=True)[step.kind]
    nulls = () if step.sql else step.settings.null_is_a_value & step.settings.model_fields_set
    return dict.fromkeys(nulls) | settings if nulls else settings


def _essence(step: Step) -> Hashable:
    def frozen(value: Any, is_sql: bool) -> Hashable:
        if isinstance(value, dict):
            return frozenset((key, frozen(one, is_sql or key in _SQL_KEYS)) for key, one in value.items())
        if isinstance(value, list):
            return tuple(frozen(one, is_sql) for one in value)
        return canonical(value) if is_sql and isinstance(value, str) else repr(value)

    settings = _settings(step)
    if step.rename:
        settings = step.rename.pairs
    elif step.deduplicate and "by" in settings:
        settings["on"] = settings.pop("by")
    return step.kind, step.is_post, frozen(settings, step.kind == "sql")


def _code_changes(old: Contract, new: Contract) -> Iterator[Change]:
    files = [one.resolve(one.external_logic.path) for one in (old, new) if one.external_logic]
    if len(files) == 2 and all(file.is_file() for file in files):
        before, after = (file.read_bytes().splitlines() for file in files)
        if before != after:
            text = f"The Python logic in {files[1].name} changed."
            yield Change(ChangeLevel.MINOR, "external_logic", text, is_total=True, can_reject_rows=True)


def _service_level_changes(old: Contract, new: Contract) -> Iterator[Change]:
    """No consumer's contract can say that it does without one, so a weaker promise is always major."""
    before, after = promises(old), promises(new)
    for key in dict.fromkeys([*before, *after]):
        was, now = before.get(key), after.get(key)
        if was and now and was.is_like(now):
            continue
        if not was:
            level, text = ChangeLevel.MINOR, f"A service level was added: {now}."
        elif not now:
            level, text = ChangeLevel.MAJOR, f"A service level was removed: {was}."
        else:
            level = ChangeLevel.PATCH if now.is_within(was) else ChangeLevel.MAJOR
            verb = "tightened" if level is ChangeLevel.PATCH else "loosened"
            text = f"A service level was {verb}: {now}. Before, {was}."
        yield Change(level, f"service_levels.{key}", text, is_total=level is ChangeLevel.MAJOR)
