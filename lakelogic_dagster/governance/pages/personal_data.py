"""Where personal data is, how it is masked there, and where it goes next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lakelogic_dagster.contract.sections.descriptions import Consumer
from lakelogic_dagster.governance.catalog import Catalog, Dataset
from lakelogic_dagster.names import matches

MASKINGS = {
    "hash": ("Hashed", "Replaced by a keyed hash. Equal values still match, so it remains personal data."),
    "redact": ("Redacted", "Replaced by a fixed word."),
    "partial": ("Partly masked", "An address keeps its first letter and domain; other text its last four."),
    "nullify": ("Removed", "Published without a value."),
    None: ("Not masked", "Anyone who can read the table can read it."),
}
_MARKS = {"pii": "personal data", "phi": "health data", "sensitive": "sensitive"}


@dataclass(frozen=True)
class PersonalColumn:
    name: str
    # Why it counts as personal.
    ground: str
    masking: str | None
    # The columns of other datasets that are made from it, and the consumers that use it.
    goes_to: tuple[str, ...]

    @property
    def protection(self) -> tuple[str, str]:
        return MASKINGS.get(self.masking, (str(self.masking), ""))


def personal_columns(catalog: Catalog) -> dict[str, list[PersonalColumn]]:
    """By dataset."""
    onward: defaultdict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for dataset in map(catalog.__getitem__, catalog.contracts):
        for name in dataset.columns:
            for table, column in dataset.sources.get(name, []):
                known = catalog[table].columns if table in catalog.contracts else {}
                onward[table, next(iter(matches(column, known)), column)].append((dataset.name, name))
    marked_later = _marked_downstream(catalog)
    return {name: list(_of(catalog[name], catalog, onward, marked_later[name])) for name in catalog.contracts}


def _marked_downstream(catalog: Catalog) -> defaultdict[str, dict[str, str]]:
    """By dataset, the columns from which alone a later contract makes a field that it marks as personal."""
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for contract in catalog.contracts.values():
        for field in (field for field in contract.fields if field.is_personal):
            table, column = contract.name, field.name
            while table in catalog.contracts and len(sources := catalog[table].sources.get(column, [])) == 1:
                table, column = sources[0]
                if column in found[table]:
                    break
                found[table][column] = contract.name
    return found


def _of(
    dataset: Dataset,
    catalog: Catalog,
    onward: dict[tuple[str, str], list[tuple[str, str]]],
    marked_later: dict[str, str],
) -> Iterator[PersonalColumn]:
    fields = {field.name: field for field in dataset.contract.fields}
    unseen = [name for name in marked_later if not matches(name, dataset.columns)]
    for name in dict.fromkeys([*dataset.columns, *unseen]):
        labels, field = dataset.plan.labels.get(name, {}), fields.get(name)
        if field and field.is_personal:
            marks = [words for mark, words in _MARKS.items() if getattr(field, mark)]
            ground = f"Marked as {' and '.join(marks)}" if marks else "Masked by this contract"
        elif "pii" in labels:
            origins = [f"{table}.{column}" for table, column in dataset.sources.get(name, [])]
            origins = origins or [origin.column for origin in dataset.plan.lineage[name]]
            ground = f"Made from {', '.join(origins) or 'personal data'}"
        elif later := matches(name, marked_later):
            ground = f"Not marked here, but {marked_later[later[0]]} marks it"
        else:
            continue
        columns = [
            f"{table}.{column}"
            for table, column in onward.get((dataset.name, name), ())
            if "pii" in catalog[table].plan.labels.get(column, {}) or "pii" not in labels
        ]
        yield PersonalColumn(name, ground, labels.get("masking"), (*columns, *_users(dataset, name)))


def _users(dataset: Dataset, column: str) -> list[str]:
    """A consumer that names no columns may use any."""
    contract = dataset.contract
    used = [
        (one.name, dataset.columns_used_by(one)) for one in contract.consumers if not one.is_downstream_entry
    ]
    found = [_user(name, columns, column) for name, columns in used]
    return list(dict.fromkeys(filter(None, [*found, *_entries(contract.downstream, column)])))


def _entries(entries: Sequence[Consumer], column: str) -> Iterator[str]:
    """Those within an entry get what it gets, under any name."""
    for entry in entries:
        if user := _user(entry.name, entry.columns_used, column):
            yield user
            yield from (f"{name} (through {entry.name})" for name in _names(entry.consumers))


def _names(entries: Sequence[Consumer]) -> Iterator[str]:
    for entry in entries:
        yield from (entry.name, *_names(entry.consumers))


def _user(name: str, used: Sequence[str], column: str) -> str | None:
    return f"{name} (names no columns)" if not used else name if matches(column, used) else None
