"""Matching the columns of each input to the contract's fields and to one another."""

from collections.abc import Sequence

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import matches, spaced_key, unused
from lakelogic_dagster.sources.guide import Guide
from lakelogic_dagster.sources.inputs import Input


class ColumnNames:
    """A field's column is spelled as the field is. Any other is spelled as it was first seen."""

    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self._undeclared: dict[str, str] = {}

    def of(self, source: Input, header: Sequence[str]) -> list[str]:
        guide = self._guide
        fields = [guide.field_of(one) if guide.is_spelled_as_field(one) else None for one in header]
        exact = set(fields)
        claimed: dict[str, str] = {}
        taken = {name.lower() for name in guide.fields}
        names = []
        for position, written in enumerate(header):
            loose = guide.field_of(written)
            if field := fields[position] or (None if loose in exact else loose):
                if field in claimed:
                    raise SourceError(
                        f"{source.name}: the columns '{claimed[field]}' and '{written}' both match the field "
                        f"'{field}'. Rename or remove one."
                    )
                claimed[field] = written
                names.append(field)
                continue
            own = written.strip() or f"column_{position + 1}"
            name = self._undeclared.get(spaced_key(own), own)
            if name.lower() in taken:
                name = unused(own, taken)
                name = self._undeclared.setdefault(f"\0{name.lower()}", name)
            self._undeclared.setdefault(spaced_key(name), name)
            taken.add(name.lower())
            names.append(name)
        if header and not claimed:
            self._refuse_if_unrelated(source, header)
        return names

    def _refuse_if_unrelated(self, source: Input, header: Sequence[str]) -> None:
        guide = self._guide
        wanted = guide.step_columns if guide.has_steps else tuple(guide.fields)
        if not (source.is_stored and guide.fields and wanted) or any(
            matches(name, header) for name in wanted
        ):
            return
        # Without its header, a file's first line is data.
        found = "" if guide.has_personal_data else f" (it has {_listed(header)})"
        raise SourceError(
            f"{source.name}: it has none of the contract's columns, such as {_listed(wanted)}{found}. "
            "Check that it is the right file, and that it has a header."
        )


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(repr(name[:40]) for name in distinct[:5]) + (", ..." if len(distinct) > 5 else "")
