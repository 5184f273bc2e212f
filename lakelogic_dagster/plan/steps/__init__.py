"""Every kind of step, each written once against a `Flow`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.contract.yaml_document import KeyPath
from lakelogic_dagster.names import unused
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.steps import aggregating, columns, joining, multiplying, removing, values


@dataclass(frozen=True)
class StepKind:
    """An entry in the table of steps: how to apply one, and what it does to the columns."""

    # `columns` changes no row count. `rows` has its rows counted. `query` also puts out rows of its own.
    changes: Literal["columns", "rows", "query"]
    # Takes the flow and the step's settings; one that changes rows also takes its name in the trace.
    apply: Callable[..., None]
    # Whether a column that it writes in place is still the same value, only better spelled.
    repairs: bool = False
    # Whether text that fails its cast before the step also fails after it.
    mends_nothing: bool = False


KINDS: dict[str, StepKind] = {
    "rename": StepKind("columns", columns.rename),
    "select": StepKind("columns", columns.select),
    "drop": StepKind("columns", columns.drop),
    "cast": StepKind("columns", columns.cast, repairs=True, mends_nothing=True),
    "trim": StepKind("columns", values.trim, repairs=True, mends_nothing=True),
    "lower": StepKind("columns", values.lower, repairs=True),
    "upper": StepKind("columns", values.upper, repairs=True),
    "coalesce": StepKind("columns", values.coalesce, repairs=True, mends_nothing=True),
    "map_values": StepKind("columns", values.map_values, repairs=True),
    "split": StepKind("columns", values.split),
    "json_extract": StepKind("columns", values.json_extract),
    "extraction": StepKind("columns", values.extract),
    "derive": StepKind("columns", values.derive),
    "bucket": StepKind("columns", values.bucket),
    "date_diff": StepKind("columns", values.date_diff),
    "lookup": StepKind("columns", joining.lookup),
    "filter": StepKind("rows", removing.filter_rows),
    "deduplicate": StepKind("rows", removing.deduplicate),
    "deduplicate_by_latest": StepKind("rows", removing.keep_latest),
    "join": StepKind("rows", joining.join),
    "explode": StepKind("rows", multiplying.explode),
    "date_range_explode": StepKind("rows", multiplying.explode_dates),
    "unpivot": StepKind("rows", multiplying.unpivot),
    "sql": StepKind("query", aggregating.run_sql),
    "rollup": StepKind("query", aggregating.rollup),
    "pivot": StepKind("query", aggregating.pivot),
}


@dataclass(frozen=True)
class PlannedStep:
    """One step of a contract, with its kind and phase."""

    kind: StepKind
    settings: Any
    # Its kind, numbered if the contract has several of it.
    name: str
    path: KeyPath
    is_post: bool

    def apply(self, flow: Flow) -> None:
        flow.column_lineage.note_names(flow.columns)
        if self.kind.changes == "columns":
            self.kind.apply(flow, self.settings)
            flow.note_column_step(self.name)
        else:
            levels = flow.levels
            self.kind.apply(flow, self.settings, self.name)
            if flow.levels != levels:
                flow.leave_out(flow.shape.decided)


def planned_steps(contract: Contract) -> list[PlannedStep]:
    steps = []
    if contract.extraction:
        steps.append(
            PlannedStep(KINDS["extraction"], contract.extraction, "extraction", ("extraction",), False)
        )
    is_post = False
    for index, step in enumerate(contract.transformations):
        is_post |= step.is_post
        name = unused(step.kind, {other.name for other in steps})
        steps.append(
            PlannedStep(KINDS[step.kind], step.settings, name, ("transformations", index, step.kind), is_post)
        )
    return steps
