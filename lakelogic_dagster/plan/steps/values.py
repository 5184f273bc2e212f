"""Steps that compute a column from others of the same row."""

from lakelogic_dagster.contract.sections import steps
from lakelogic_dagster.datatypes import FLOAT, NULL, TEXT, TIMESTAMP, DataType, parse_type
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.flow import Flow
from lakelogic_dagster.plan.steps.constants import alternatives, as_text, of_one_type, or_default
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.functions import apply
from lakelogic_dagster.sql.functions.conditional import compare
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Expr, Literal
from lakelogic_dagster.sql.types import grammar
from lakelogic_dagster.sql.types.coercion import cast, unify
from lakelogic_dagster.sql.types.from_text import means_missing

_WHITESPACE = "".join(chr(point) for point in range(0x3001) if chr(point).isspace())
_BOUNDS = {"lt": "lt", "lte": "le", "gt": "gt", "gte": "ge", "eq": "eq"}


def _respell(flow: Flow, step: steps.FieldsStep, function: str, *args: Expr) -> None:
    for name in map(flow.name_of, step.fields):
        # A number or a date has no spaces and no case.
        if flow.columns[name].type in (TEXT, NULL):
            flow.assign(name, apply(function, flow.columns[name], *args), only_trims=bool(args))


def trim(flow: Flow, step: steps.Trim) -> None:
    _respell(flow, step, {"both": "trim", "left": "ltrim", "right": "rtrim"}[step.side], ops.lit(_WHITESPACE))


def lower(flow: Flow, step: steps.FieldsStep) -> None:
    _respell(flow, step, "lower")


def upper(flow: Flow, step: steps.FieldsStep) -> None:
    _respell(flow, step, "upper")


def coalesce(flow: Flow, step: steps.Coalesce) -> None:
    """The field itself comes first, unless `sources` gives it a place."""
    names = list(map(flow.name_of, step.sources or [step.field]))
    names = [*(name for name in matches(step.field, flow.columns) if name not in names), *names]
    output = flow.spelled(step.output or step.field)
    values: list[Expr] = [flow.columns[name] for name in names]
    if output in flow.fields and flow.fields[output].datatype != TEXT:
        values = [ops.when(ops.not_(means_missing(one)), one) if one.type == TEXT else one for one in values]
    flow.assign(output, or_default(ops.coalesce(*alternatives(values)), step.default), only_trims=True)


def map_values(flow: Flow, step: steps.MapValues) -> None:
    """A value that is not listed stays, unless there is a default."""
    column = flow.column(step.field)
    keys = [as_text(key) for key in step.mapping]
    subject = column if _all_read_as(keys, column.type) else cast(column, TEXT)
    if "default" in step.model_fields_set:
        *results, otherwise = of_one_type([*step.mapping.values(), step.default])
    else:
        results = [as_text(value) for value in step.mapping.values()]
        *results, otherwise = unify(
            [*results, column if _all_read_as(results, column.type) else cast(column, TEXT)]
        )
    branches = [(compare("eq", subject, key), result) for key, result in zip(keys, results, strict=True)]
    flow.assign(step.output or flow.name_of(step.field), ops.case(branches, otherwise))


def _all_read_as(constants: list[Expr], datatype: DataType) -> bool:
    texts = [one.value for one in constants if isinstance(one, Literal) and one.value is not None]
    return all(grammar.read_constant(text, datatype) is not None for text in texts)


def split(flow: Flow, step: steps.Split) -> None:
    parts = apply("string_split", flow.column(step.field), ops.lit(step.delimiter))
    flow.assign(step.output or flow.name_of(step.field), parts)


def json_extract(flow: Flow, step: steps.JsonExtract) -> None:
    path = step.path if step.path.startswith("$") else "$" + "." * (step.path[0] != "[") + step.path
    name = flow.assign(step.field, apply("json_extract_string", flow.column(step.source), ops.lit(path)))
    if step.cast:
        flow.cast_as(name, parse_type(step.cast), step.cast)


def extract(flow: Flow, step: steps.Extraction) -> None:
    """The first group of a pattern's first match, or the match if it has no group."""
    text = cast(flow.column(step.text_column), TEXT)
    for name, pattern in step.patterns.items():
        flow.assign(name, ops.extract(text, pattern, min(regex.translate(pattern).groups, 1)))


def derive(flow: Flow, step: steps.Derive) -> None:
    flow.assign(step.field, unify([flow.expression(step.sql)])[0])


def typed(flow: Flow, name: str, datatype: DataType) -> Expr:
    """A column that a step computes with. Text that is no such value quarantines its row."""
    column = flow.column(name)
    return flow.read_as(flow.name_of(name), datatype, str(datatype)) if column.type == TEXT else column


def bucket(flow: Flow, step: steps.BucketStep) -> None:
    bounds = [
        {op: getattr(one, key) for key, op in _BOUNDS.items() if getattr(one, key) is not None}
        for one in step.bins
    ]
    ends = [as_text(end) for each in bounds for op, end in each.items() if op != "eq"]
    value = (
        typed(flow, step.source, FLOAT) if ends and _all_read_as(ends, FLOAT) else flow.column(step.source)
    )
    *labels, otherwise = of_one_type([*(one.label for one in step.bins), step.default])
    tests = [ops.all_of(*(compare(op, value, as_text(end)) for op, end in each.items())) for each in bounds]
    flow.assign(step.field, ops.case(list(zip(tests, labels, strict=True)), otherwise))


def date_diff(flow: Flow, step: steps.DateDiff) -> None:
    start, end = (typed(flow, name, TIMESTAMP) for name in (step.from_col, step.to_col))
    flow.assign(step.field, apply("date_diff", ops.lit(step.unit), start, end))
