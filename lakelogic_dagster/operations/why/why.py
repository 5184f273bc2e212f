"""`why`: where the rows with some value came from, and what each table did with them."""

from dataclasses import dataclass, field, replace
from typing import Unpack

from lakelogic_dagster.errors import LakeLogicError
from lakelogic_dagster.operations.field_lineage import FieldLineage
from lakelogic_dagster.operations.open_project import OpenProject, Where
from lakelogic_dagster.operations.why.fates import Fate
from lakelogic_dagster.operations.why.in_source import SourceFates
from lakelogic_dagster.operations.why.in_table import stored_fates
from lakelogic_dagster.operations.why.matching import Match
from lakelogic_dagster.plan.loading import ContractLike
from lakelogic_dagster.sources.cells.pii_detection import is_personal_text
from lakelogic_dagster.storage.erasures import masking_secret


@dataclass
class WhyReport:
    """By table, from the sources down. A table that has no such row has an empty list."""

    field_name: str
    # None if it is personal.
    value: str | None
    tables: dict[str, list[Fate]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def why(
    contracts: ContractLike | OpenProject,
    field_name: str,
    value: str | int,
    *,
    all_files: bool = False,
    **where: Unpack[Where],
) -> WhyReport:
    """Follow the rows in which a field has this value. Nothing is written, and no other value is shown.

    Where a table has such rows, large landing files that gave it none are read only with `all_files`.
    """
    project, text = OpenProject.of(contracts, where), str(value).strip()
    if not text:
        raise LakeLogicError("there is no value to look for. Give FIELD=VALUE.")
    lineage = FieldLineage(project)
    places = lineage.places(field_name, must_be_one=False)
    is_personal = any("pii" in lineage.labels_of(one) for one in places) or is_personal_text(text)
    if any(lineage.labels_of(one).get("masking") == "hash" for one in places):
        masking_secret(f"'{field_name}' is stored as a keyed hash.")
    report = WhyReport(field_name, None if is_personal else text)
    for name, contract in project.project.contracts.items():
        columns = sorted(column for table, column in places if table == name)
        upstream = sorted(column for table, column in places if table == contract.source.table)
        if not (columns or upstream):
            continue
        project.report_progress(f"{name}: looking through its table")
        first = (name, columns[0]) if columns else (contract.source.table or "", upstream[0])
        match = Match(text, columns, lineage.type_of(first), is_personal)
        read = {
            one.column for column in columns for one in lineage.tables[name].holds(column) if not one.link
        }
        in_source = replace(match, columns=sorted({*read, *upstream}))
        stored = list(stored_fates(project, contract, match, in_source))
        source = SourceFates(project, contract, in_source, has_column=bool(columns), all_files=all_files)
        report.tables[name] = source.added_to(stored)
        report.notes += source.notes
    return report
