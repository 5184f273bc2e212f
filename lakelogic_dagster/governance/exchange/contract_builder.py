"""A contract in the making, with a list of all that did not get into it."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lakelogic_dagster.authoring.drafts import ContractDraft, identifier
from lakelogic_dagster.authoring.yaml_text import Noted, bare
from lakelogic_dagster.contract.values.env_variables import VARIABLE
from lakelogic_dagster.errors import ContractError, Fault
from lakelogic_dagster.governance.exchange.entries import Entries, NotCarried, is_empty
from lakelogic_dagster.names import matches, unused
from lakelogic_dagster.plan.loading import load_contract

_ORDER = (
    *("version", "dataset", "info", "source", "model", "primary_key", "schema_policy", "links"),
    *("transformations", "quality", "materialization", "service_levels", "downstream", "changelog"),
)
_KEY_PART = re.compile(r"\[([0-9]+)\]|([^.\[]+)")


class ContractBuilder:
    """Builds an imported contract, and lists what could not be carried over."""

    def __init__(self, dataset: str, sample: ContractDraft | None) -> None:
        """`sample` was inferred from the data, and gives the source and the types that the file does not."""
        self.document: dict[str, Any] = {"version": "1.0.0", "dataset": dataset}
        self.document["quality"] = {"row_rules": [], "dataset_rules": []}
        self.fields: dict[str, dict[str, Any]] = {}
        self.field_comments: dict[str, str] = {}
        self.date_formats: list[str] = []
        self.left_out: list[str] = []
        self.notes: list[str] = []
        self._rule_names: set[str] = set()
        self._sample = sample
        # By the column's own name, which is the one that another tool's file has.
        inferred = sample.to_dict()["model"]["fields"] if sample else ()
        self.sampled = {one.get("aliases", [one["name"]])[0]: one for one in inferred}

    @property
    def is_closed(self) -> bool:
        """Whether the file lists every column."""
        return bool(self.document.get("schema_policy", {}).get("unknown_fields") == "quarantine")

    def put(self, path: str, value: object) -> None:
        """Under keys joined by dots. An empty value says nothing."""
        if not is_empty(value):
            *parents, key = path.split(".")
            self._section(parents)[key] = value

    def append(self, path: str, item: object) -> None:
        *parents, key = path.split(".")
        self._section(parents).setdefault(key, []).append(item)

    def _section(self, keys: list[str]) -> dict[str, Any]:
        section = self.document
        for key in keys:
            section = section.setdefault(key, {})
        return section

    def field(self, name: str) -> dict[str, Any]:
        return self.fields.setdefault(
            next(iter(matches(name, self.fields)), name), {"name": name, "type": None}
        )

    def sampled_type(self, name: str) -> str | None:
        return next((self.sampled[found]["type"] for found in matches(name, self.sampled)), None)

    def add_rule(self, kind: str, rule: Mapping[str, Any], origin: str) -> None:
        """`kind` is `row_rules` or `dataset_rules`."""
        rule = {key: value for key, value in rule.items() if value is not None}
        if "name" in rule:
            rule = {"name": unused(identifier(rule.pop("name"), "rule"), self._rule_names), **rule}
            self._rule_names.add(rule["name"])
        self.append(f"quality.{kind}", Noted(rule, origin, is_above=True))

    def restore_rule(self, kind: str, rule: Mapping[str, Any]) -> None:
        """One of our own, which keeps its name."""
        self._rule_names.add(str(rule.get("name")).lower())
        self.append(f"quality.{kind}", Noted(rule, ""))

    def leave_out(self, what: str, why: str) -> None:
        self.left_out.append(f"{what}: {why.rstrip('.')}.")

    def leave_rest(self, entries: Entries, what: str) -> None:
        if rest := entries.rest():
            self.leave_out(what, f"a contract has no key for its {', '.join(rest)}")

    @contextlib.contextmanager
    def carrying(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotCarried as reason:
            self.leave_out(what, str(reason))

    def draft(self, heading: str) -> ContractDraft:
        self._complete_fields()
        if self._sample and "source" in self._sample.document:
            self.document["source"] = self._sample.document["source"]
        self._add_date_formats()
        while faults := self._faults():
            self._take_out(faults)
        self._note_consequences()
        self.document["quality"] = Entries(self.document["quality"]).rest()
        lines = [heading]
        for title, listed in (("Not carried over:", self.left_out), ("To know:", self.notes)):
            lines += ["", title, *(f"- {one}" for one in dict.fromkeys(listed))] if listed else []
        order = [*(key for key in _ORDER if key in self.document), *self.document]
        document = {key: self.document[key] for key in order if not is_empty(self.document[key])}
        return ContractDraft(document, "\n".join(lines), lines[2:])

    def _add_date_formats(self) -> None:
        """Before any that were inferred from the sample."""
        if not self.date_formats:
            return
        source = dict(self.document.get("source", {}))
        options = dict(source.get("options", {}))
        options["date_formats"] = list(dict.fromkeys([*self.date_formats, *options.get("date_formats", ())]))
        self.document["source"] = source | {"options": options}
        self.notes.append("The date formats are tried in order on every date column of a file.")

    def _complete_fields(self) -> None:
        for name, sampled in self.sampled.items():
            if not self.is_closed or matches(name, self.fields):
                field = self.field(name)
                field |= {"type": field["type"] or sampled["type"]} | (
                    {"pii": True} if "pii" in sampled else {}
                )
        if untyped := [name for name, field in self.fields.items() if not field["type"]]:
            advice = "Set their types" + (
                ", or import with --source to take them from data." if not self._sample else "."
            )
            self.notes.append(f"No type is given for {', '.join(untyped)}, so they are text. {advice}")
        for name, field in self.fields.items():
            field["type"] = field["type"] or "string"
            self.append("model.fields", Noted(field, self.field_comments.get(name, "")))

    def _note_consequences(self) -> None:
        contract = load_contract(self._written())
        if contract.quality.dataset_rules and (contract.quality.row_rules or contract.required_fields):
            self.notes.append(
                "Dataset rules check each batch's good rows, after the bad ones are quarantined."
            )
        if tables := ", ".join(dict.fromkeys(contract.tables_read.values())):
            self.notes.append(f"It reads the tables of other contracts, which must run first: {tables}.")
        if contract.primary_key and not contract.materialization.strategy:
            self.notes.append("With a primary key, a later row replaces an earlier one and is no duplicate.")
        if not contract.source.path and contract.source.type is None:
            self.notes.append("It has no source yet. Add source.path, or run it with --source.")

    def _written(self) -> dict[str, Any]:
        return ContractDraft(self.document, "").to_dict()

    def _faults(self) -> list[Fault]:
        written = self._written()
        if variables := [
            fault for key in ("model", "quality") for fault in _variables(written.get(key), key)
        ]:
            return variables
        try:
            load_contract(written)
        except ContractError as error:
            return list(error.faults)
        return []

    def _take_out(self, faults: list[Fault]) -> None:
        """Each fault costs the smallest part that stands on its own."""
        doomed = {_part_at(fault.key): fault for fault in reversed(faults)}
        if () in doomed or ("dataset",) in doomed:
            raise ContractError(faults)
        for path in sorted(
            doomed, key=lambda path: [(isinstance(one, str), one) for one in path], reverse=True
        ):
            holder: Any = self.document
            for part in path[:-1]:
                holder = holder[part].value if isinstance(holder[part], Noted) else holder[part]
            removed = holder.pop(path[-1])
            what = ".".join(str(part) for part in path if isinstance(part, str))
            if path[:2] == ("model", "fields") and len(path) > 2:
                what = (
                    f"{path[3]} of {holder['name']}"
                    if len(path) > 3
                    else f"the column {bare(removed)['name']}"
                )
            elif isinstance(removed, Noted):
                what = removed.comment or what
            self.leave_out(what, doomed[path].message)


def _part_at(key: str) -> tuple[str | int, ...]:
    path = tuple(int(index) if index else name for index, name in _KEY_PART.findall(key))
    if path[:2] == ("model", "fields"):
        return path[:3] if path[3:4] in (("name",), ("type",)) else path[:4]
    return path[: {"quality": 3, "primary_key": 1, "natural_key": 1}.get(key.split(".")[0].split("[")[0], 2)]


def _variables(value: object, key: str) -> Iterator[Fault]:
    """Loading would put the environment's values in their place."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from () if name == "description" else _variables(inner, f"{key}.{name}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _variables(inner, f"{key}[{index}]")
    elif isinstance(value, str) and (found := VARIABLE.search(value)):
        yield Fault("", None, key, f"a contract would read {found[0]} from the environment")
