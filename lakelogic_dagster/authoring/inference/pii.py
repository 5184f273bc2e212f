"""Why a column is taken for personal."""

from collections.abc import Iterator

from lakelogic_dagster.authoring.inference.name_hints import words_of
from lakelogic_dagster.authoring.inference.pii_names import personal_by_name
from lakelogic_dagster.datatypes import DataType, Kind
from lakelogic_dagster.sources.cells.pii_detection import IPS, PersonalValues


def why_personal(
    name: str, datatype: DataType, values: PersonalValues, dataset: str, as_read: DataType
) -> str | None:
    """`as_read` has the keys of a map as the names of members."""
    if datatype.kind is Kind.BOOLEAN:
        return None
    is_version = "version" in words_of(name)
    if kinds := [kind for kind in values.kinds if not (kind == IPS and is_version)]:
        return f"it holds {kinds[0]}"
    if what := personal_by_name(name, datatype, dataset):
        return f"by its name, {what}"
    return next(
        (
            f"it has {what}"
            for member, inner in _members_of(as_read, name)
            if (what := personal_by_name(member, inner, ""))
        ),
        None,
    )


def _members_of(datatype: DataType, name: str) -> Iterator[tuple[str, DataType]]:
    """Each with its parent's name, as in `customer_name`."""
    for member, inner in (("", datatype.value),) if datatype.kind is Kind.MAP else datatype.members:
        own = member if datatype.kind is Kind.STRUCT else name
        if datatype.kind is Kind.STRUCT:
            yield f"{name}_{member}", inner
        yield from _members_of(inner, own)
