"""Which columns a value is taken from, as against those that only choose or order it."""

from collections import defaultdict
from collections.abc import Iterable

from lakelogic_dagster.sql.ir.expressions import Aggregate, Call, Column, Expr, Window
from lakelogic_dagster.sql.ir.relations import Relation, Subquery

# Operations whose result still holds an argument whole, or as good as whole.
_KEEPING = {
    *("case", "coalesce", "greatest", "least", "cast", "cast_written", "convert", "unknown"),
    *("trim", "ltrim", "rtrim", "lower", "upper", "replace", "concat", "concat_ws", "json_quote"),
    *("make_list", "list_present", "list_item", "list_map", "list_join", "make_struct"),
    *("min", "max", "first", "last", "list", "string_agg", "lag", "lead", "nth_value"),
}


class ValueLineage:
    """Finds the columns whose values end up in a column."""

    def __init__(self, relations: Iterable[Relation]) -> None:
        self._definitions: defaultdict[Expr, list[Expr]] = defaultdict(list)
        for step in {step for relation in relations for step in relation.walk()}:
            for column, value in step.assignments:
                self._definitions[column].append(value)

    def columns(self, value: Expr, *, whole: bool = False) -> set[Column]:
        """With `whole`, only those that the value still holds in full. A count holds none."""
        seen: set[Expr] = set()
        waiting = [value]
        while waiting:
            if (current := waiting.pop()) not in seen:
                seen.add(current)
                waiting += [*self._definitions.get(current, ()), *_feeders(current, whole)]
        return {part for part in seen if isinstance(part, Column)}


def _feeders(value: Expr, whole: bool) -> tuple[Expr, ...]:
    if isinstance(value, Window):
        return (value.function,)
    if isinstance(value, Subquery):
        return value.relation.columns if value.kind == "scalar" else ()
    if (
        not isinstance(value, Call | Aggregate)
        or value.op.startswith("count")
        or (whole and value.op not in _KEEPING)
    ):
        return ()
    return (*value.args[1::2], value.args[-1]) if value.op == "case" else value.args
