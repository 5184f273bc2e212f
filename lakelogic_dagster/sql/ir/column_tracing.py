"""Following a column back through a relation, to what it is made from."""

from collections import defaultdict
from collections.abc import Iterator

from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Expr, Window
from lakelogic_dagster.sql.ir.relations import Relation, Subquery


class ColumnTracer:
    """Finds the columns that a value is computed from, through the steps of some relations."""

    def __init__(self, *relations: Relation) -> None:
        self._definitions: defaultdict[Expr, set[Expr]] = defaultdict(set)
        for step in {step for relation in relations for step in relation.walk()}:
            for column, value in step.assignments:
                if value != column:
                    self._definitions[column].add(value)

    def ingredients(self, value: Expr, *, through_counts: bool = True) -> Iterator[Expr]:
        """Every expression whose value can reach `value`. Sort keys only order, so they are left out."""
        seen: set[Expr] = set()
        waiting = [value]
        while waiting:
            if (current := waiting.pop()) in seen:
                continue
            seen.add(current)
            yield current
            waiting += self._definitions.get(current, ())
            if isinstance(current, Window):
                waiting.append(current.function)
            elif isinstance(current, Aggregate):
                waiting += current.args if through_counts or not current.op.startswith("count") else ()
            else:
                waiting += current.children
            if isinstance(current, Subquery) and current.kind != "exists":
                waiting += current.relation.columns

    def origins(self, value: Expr, *, through_counts: bool = True) -> set[Column]:
        """The scanned columns that `value` is made from."""
        parts = self.ingredients(value, through_counts=through_counts)
        return {part for part in parts if isinstance(part, Column) and part not in self._definitions}
