"""Matching the columns of each input to the contract's fields and to one another."""

from collections.abc import Sequence

from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.names import matches, spaced_key, unused
from lakelogic_dagster.sources.inputs import Input
from lakelogic_dagster.sources.read_options import ReadOptions


class ColumnNames:
    """The batch's names for its inputs' columns.

    A field's column is spelled as the field is. Any other is spelled as it was first seen.
    """

    def __init__(self, read_options: ReadOptions) -> None:
        self._read_options = read_options
        self._undeclared: dict[str, str] = {}

    def of(self, source: Input, header: Sequence[str]) -> list[str]:
        read_options = self._read_options
        fields = [
            read_options.field_of(one) if read_options.is_spelled_as_field(one) else None for one in header
        ]
        exact = set(fields)
        claimed: dict[str, str] = {}
        taken = {name.lower() for name in read_options.fields}
        names = []
        for position, written in enumerate(header):
            loose = read_options.field_of(written)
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
        read_options = self._read_options
        wanted = read_options.step_columns if read_options.has_steps else tuple(read_options.fields)
        if not (source.is_stored and read_options.fields and wanted) or any(
            matches(name, header) for name in wanted
        ):
            return
        # Without its header, a file's first line is data.
        found = "" if read_options.has_personal_data else f" (it has {_listed(header)})"
        raise SourceError(
            f"{source.name}: it has none of the contract's columns, such as {_listed(wanted)}{found}. "
            "Check that it is the right file, and that it has a header."
        )


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(repr(name[:40]) for name in distinct[:5]) + (", ..." if len(distinct) > 5 else "")
