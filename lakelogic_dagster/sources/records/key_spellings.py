"""Records that spell a field's key in several ways, as `user_id` and `userId`, as if they used one."""

from collections.abc import Mapping
from typing import Any

from lakelogic_dagster.datatypes import NULL, DataType, Kind
from lakelogic_dagster.names import matches
from lakelogic_dagster.sources.read_options import ReadOptions


class SpelledTwice(ValueError):
    pass


class KeySpellings:
    """Each key that the contract knows is spelled as it was first seen. It can be pickled."""

    def __init__(self, known: Mapping[str, DataType], aliases: Mapping[str, str]) -> None:
        self._known, self._aliases = known, aliases
        # By key as written, and by the contract's name.
        self._spelled: dict[str, str] = {}
        self._first: dict[str, str] = {}
        self._others: set[str] = set()
        # By first spelling, for the keys that are declared to hold objects.
        self._inner: dict[str, KeySpellings] = {}

    @classmethod
    def of(cls, read_options: ReadOptions) -> "KeySpellings":
        return cls(
            dict.fromkeys(read_options.step_columns, NULL) | dict(read_options.fields), read_options.aliases
        )

    def applied(self, value: Any) -> Any:
        """The very same value if nothing in it changes. Raises `SpelledTwice`."""
        if isinstance(value, list):
            items = list(map(self.applied, value))
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        if not isinstance(value, dict):
            return value
        if not value.keys() <= self._spelled.keys():
            self._learn(value)
        if not self._others.isdisjoint(value):
            written, value = value, {self._spelled[key]: member for key, member in value.items()}
            if len(value) < len(written):
                raise SpelledTwice
        for key, inner in self._inner.items():
            if (member := inner.applied(value.get(key))) is not value.get(key):
                value = {**value, key: member}
        return value

    def _learn(self, record: Mapping[str, Any]) -> None:
        for key in (key for key in record if key not in self._spelled):
            found = matches(str(key), [*self._known, *self._aliases])
            names = list({self._aliases.get(name, name) for name in found})
            self._spelled[key] = self._first.setdefault(names[0], key) if len(names) == 1 else key
            if self._spelled[key] != key:
                self._others.add(key)
            elif len(names) == 1 and (members := _members(self._known[names[0]])):
                self._inner[key] = KeySpellings(members, {})


def _members(datatype: DataType) -> dict[str, DataType]:
    if datatype.kind is Kind.LIST:
        return _members(datatype.element)
    return dict(datatype.members) if datatype.kind is Kind.STRUCT else {}
