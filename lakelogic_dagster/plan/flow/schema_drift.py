"""Columns that come and go between deliveries: which are likely renames, and which may just be absent."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import NULL
from lakelogic_dagster.names import matches, some_of, spaced_key, squeezed_key
from lakelogic_dagster.plan.source_shape import SourceShape, is_own_column

# A change feed has a row as it was and as it is. An insert lacks the one, and a delete the other.
_IMAGES = {"before": "after", "after": "before", "old": "new", "new": "old"}


@dataclass(frozen=True)
class LikelyRename:
    """A new column in a delivery that lacks a field, which closes a gate."""

    input: str
    new: tuple[str, ...]
    lacking: tuple[str, ...]
    is_personal: bool

    @property
    def message(self) -> str:
        new, lacking = (some_of([f"'{name}'" for name in names]) for names in (self.new, self.lacking))
        column = "column" if len(self.new) == 1 else "columns"
        name = self.input
        for one in self.new if self.is_personal else ():
            name = re.sub(rf"(?<=[/\\])({re.escape(one)}=)[^/\\]+", r"\1…", name)
        return (
            f"{name} lacks {lacking} and has the new {column} {new}, which looks like a rename. If it "
            "is one, add the new name to the field's aliases. If not, declare the new column, or drop it by "
            "name in a step."
        )


def columns_with_values(shape: SourceShape) -> set[str]:
    return {squeezed_key(one.name) for one in shape.columns if one.column.type != NULL}


def likely_renames(
    shape: SourceShape, used: Collection[str], personal: Collection[str], earlier: Collection[str]
) -> Iterator[LikelyRename]:
    """`used` has the fields and the columns that steps name. `earlier` is as `columns_with_values` gives."""
    wanted, seen = {squeezed_key(name): name for name in used}, set(earlier)
    private, columns = set(map(squeezed_key, personal)), [(squeezed_key(c.name), c) for c in shape.columns]
    for index, source in enumerate(shape.inputs if wanted else ()):
        own = {key: one for key, one in columns if one.spellings[index] is not None}
        filled = {key: one.name for key, one in own.items() if one.column.type != NULL}
        new = [name for key, name in filled.items() if key not in wanted and key not in seen]
        if new := [name for name in new if not is_own_column(name)]:
            lacking = [key for key in wanted if key not in own and (key in seen or key in private)]
            if lacking := [key for key in lacking if not _is_accounted_for(wanted[key], shape, index)]:
                names = tuple(wanted[key] for key in lacking)
                yield LikelyRename(source.name, tuple(new), names, not private.isdisjoint(lacking))
                continue
        seen.update(filled)


def _is_accounted_for(name: str, shape: SourceShape, index: int) -> bool:
    """Whether it is a member of an object that is there, and null."""
    empty = (one for one in shape.columns if one.column.type == NULL and one.spellings[index] is not None)
    return any(is_member(name, one.name) for one in empty)


def is_member(name: str, parent: str) -> bool:
    """As `flatten_nested` names it."""
    return spaced_key(name).startswith(f"{spaced_key(parent)}_")


def may_be_absent(name: str, contract: Contract, shape: SourceShape, earlier: Collection[str]) -> bool:
    """Whether a column that a step uses is null in a batch that lacks it, and not a misspelling."""
    source = contract.source
    if squeezed_key(name) in earlier and not source.is_snapshot:
        return True
    if source.flatten_nested and any(
        one.column.type == NULL and is_member(name, one.name) for one in shape.columns
    ):
        return True
    return bool(source.cdc_op_field and other_images(name, [one.name for one in shape.columns]))


def other_images(name: str, columns: Collection[str]) -> list[str]:
    """In a change feed, the columns that have this one's value from before or after the change."""
    words = spaced_key(name).split("_")
    swapped = (
        [*words[:at], _IMAGES[one], *words[at + 1 :]] for at, one in enumerate(words) if one in _IMAGES
    )
    return [found for one in swapped for found in matches("_".join(one), columns)]
