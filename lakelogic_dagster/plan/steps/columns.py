"""Steps that name, choose and type columns."""

from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.datatypes import NULL, parse_type
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.steps.constants import alternatives
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops


def rename(flow: Flow, step: steps.Rename) -> None:
    """All at once, so two columns can swap. A file that already has the new name is left as it is."""
    renamed = {
        flow.name_of(old): next(iter(matches(new, flow.fields)), new)
        for old, new in step.pairs.items()
        if matches(old, flow.columns) or not matches(new, flow.columns)
    }
    staying = {name.lower(): name for name in flow.columns if name not in renamed}
    columns = dict(flow.columns)
    for old, new in renamed.items():
        if (other := staying.get(new.lower())) is None:
            continue
        if (
            columns[other].type != NULL
            and columns[old].type != NULL
            and not _never_together(flow, old, other)
        ):
            raise SqlError(
                f"'{old}' cannot be renamed, as there is already a column '{other}'. Drop that first."
            )
        merged = ops.coalesce(*alternatives([columns[old], columns.pop(other)]))
        flow.assign(old, merged, only_trims=True)
        columns[old] = flow.columns[old]
    flow.columns = {renamed.get(name, name): column for name, column in columns.items()}


def _never_together(flow: Flow, first: str, second: str) -> bool:
    """Whether each input has at most one of the two, as when an export's header has changed over time."""
    spellings = [one.spellings for one in flow.shape.columns if one.name in (first, second)]
    return len(spellings) == 2 and all(None in pair for pair in zip(*spellings, strict=True))


def select(flow: Flow, step: steps.ColumnsStep) -> None:
    flow.columns = {name: flow.columns[name] for name in map(flow.name_of, step.columns)}


def drop(flow: Flow, step: steps.ColumnsStep) -> None:
    dropped = set(map(flow.name_of, step.columns))
    flow.columns = {name: column for name, column in flow.columns.items() if name not in dropped}


def cast(flow: Flow, step: steps.Cast) -> None:
    for name, written in step.columns.items():
        flow.cast_as(flow.name_of(name), parse_type(written), written)
