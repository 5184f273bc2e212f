"""Computing typed expressions over a Polars frame, exactly as a run would."""

import functools
from collections.abc import Sequence

import polars as pl

from lakelogic_dagster.datatypes import BOOLEAN
from lakelogic_dagster.engines.polars.engine import PolarsEngine
from lakelogic_dagster.sql.ir.expressions import Aggregate, Column, Element, Expr, Literal, Window
from lakelogic_dagster.sql.ir.relations import Project, Scan, Subquery, columns_read

# Gives a constant as many rows as the frame has.
_HEIGHT = Column(BOOLEAN, "height")


def compute(engine: PolarsEngine, values: Sequence[Expr], rows: pl.DataFrame) -> list[pl.Series]:
    read = sorted({column for value in values for column in columns_read(value)}, key=lambda one: one.name)
    outputs = tuple((Column(value.type, f"out{at}"), value) for at, value in enumerate(values))
    given = [pl.repeat(True, rows.height, eager=True).alias(_HEIGHT.name), *(rows[one.name] for one in read)]
    return engine.run(Project(Scan("rows", (_HEIGHT, *read)), outputs), pl.DataFrame(given)).get_columns()


@functools.lru_cache(maxsize=4096)
def folded(value: Expr) -> Expr:
    """With each part that reads no row, such as `current_date - 30`, replaced by its value."""
    if isinstance(value, Literal) or not value.children:
        return value
    if value.contains(Column, Element, Subquery, Window, Aggregate) or value.type.is_nested:
        return value.map(folded)
    (result,) = compute(PolarsEngine(), [value], pl.DataFrame({"one": [1]}))
    # Arithmetic can give a year that Python has no date for.
    if value.type.is_temporal and result.dt.year().is_between(1, 9999).not_().any():
        return value
    return Literal(value.type, result.item())
