"""Where a plan hands its rows to the contract's external logic, and goes on with what that returns."""

from collections.abc import Iterable

from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.flow.links import side_table
from lakelogic_dagster.plan.model import RETURNED, ExternalLogicInput
from lakelogic_dagster.plan.source_shape import KnownInput
from lakelogic_dagster.plan.steps.aggregating import spelled_as_fields
from lakelogic_dagster.sql.ir.builder import Builder


def hand_off(flow: Flow, returned: KnownInput, assumed: Iterable[str]) -> ExternalLogicInput:
    """A returned column is taken to be made from the given one of its name."""
    flow.split()
    judged, _ = flow.finished.pop()
    given = dict(flow.columns)
    flow.finished.append((judged, judged.passing(flow.names).select(given.values())))
    links = {
        name: (
            Builder(link.relation, flow.names).select(link.columns.values()),
            {label: column.type for label, column in link.columns.items()},
        )
        for name, link in flow.links.items()
    }
    handoff = ExternalLogicInput(
        len(flow.finished), {name: column.type for name, column in given.items()}, links
    )
    result = spelled_as_fields(side_table(flow, RETURNED, RETURNED, returned, [*given, *assumed]), flow)
    flow.column_lineage.assume(
        (column, given[name]) for name, column in result.columns.items() if name in given
    )
    flow.claim("external_logic", reshapes=True)
    flow.become(result, one_per_record=False)
    return handoff
