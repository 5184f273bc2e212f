"""Drawing rows, and repairing them until they meet a set of conditions."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from lakelogic_dagster.authoring.generation.goals.goals import Key
from lakelogic_dagster.authoring.generation.goals.terms import (
    Calculator,
    connected,
    is_computable,
    variables_in,
)
from lakelogic_dagster.authoring.generation.goals.variables import Variable
from lakelogic_dagster.authoring.generation.solver.column_generators import ColumnGenerator, limits_under
from lakelogic_dagster.authoring.generation.solver.repair import Repair
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource
from lakelogic_dagster.sql.ir.expressions import Column, Expr

_INDEX = "index"
_ROUNDS = 30
_PATIENCE = 8
# How many times more values a key gets to choose from than there are rows.
_SLACK = 4


class Solver:
    """Draws rows that meet conditions.

    `turn` is the number of rows that have had their keys already, or None to draw keys at random.
    """

    def __init__(
        self,
        variables: Mapping[Column, Variable],
        conditions: Iterable[Expr],
        calculator: Calculator,
        rng: RandomSource,
        *,
        rows: int,
        keys: Sequence[Key] = (),
        turn: int | None = None,
    ) -> None:
        self._variables, self._calculator, self._rng, self._rows = variables, calculator, rng, rows
        self._conditions = list(dict.fromkeys(conditions))
        self._computable = [one for one in self._conditions if is_computable(one) and variables_in(one)]
        self._recipes: dict[Column, ColumnGenerator] = {}
        self._keys = [
            list(dict.fromkeys(one for value in key.values for one in variables_in(value))) for key in keys
        ]
        self._turn = turn
        self.repair = Repair(self.recipe, calculator, rng)

    def recipe(self, column: Column) -> ColumnGenerator:
        if column not in self._recipes:
            is_key = [column] in self._keys
            self._recipes[column] = self._recipe(column, is_key, self._turn if is_key else None)
        return self._recipes[column]

    def _recipe(self, column: Column, is_roomy: bool, turn: int | None) -> ColumnGenerator:
        variable = self._variables[column]
        limits = limits_under([one for one in self._conditions if column in variables_in(one)], variable)
        return ColumnGenerator(
            variable, limits, rows=self._rows, room=_SLACK * self._rows * is_roomy, turn=turn
        )

    def draw(self, count: int) -> pl.DataFrame:
        for columns in self._keys:
            for column in sorted(columns, key=lambda one: -self.recipe(one).capacity) if columns[1:] else ():
                is_tight = math.prod(self.recipe(one).capacity for one in columns) < _SLACK * self._rows
                if is_tight and [column] not in self._keys:
                    self._recipes[column] = self._recipe(column, True, None)
        return pl.DataFrame(
            [self.recipe(one).draw(self._rng, count).alias(one.name) for one in self._variables]
        )

    def solve(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """The rows in their order, and which of them now meet the conditions that can be computed."""
        if not self._computable:
            return rows, pl.repeat(True, rows.height, eager=True)
        waiting, done, idle = rows.with_row_index(_INDEX), list[pl.DataFrame](), 0
        for number in range(1, _ROUNDS + 1):
            results = [one.fill_null(False) for one in self._calculator.each(self._computable, waiting)]
            is_done = pl.select(pl.all_horizontal(results)).to_series()
            if is_done.all() and number == 1:
                return rows, is_done
            done.append(waiting.filter(is_done))
            waiting, idle = waiting.filter(~is_done), 0 if is_done.any() else idle + 1
            if waiting.is_empty() or idle > _PATIENCE or number == _ROUNDS:
                break
            pairs = zip(self._computable, results, strict=True)
            failing = {one: met.filter(~is_done) for one, met in pairs if not met.all()}
            # The longer it takes, the fewer rows are enough to copy from.
            if number > 2 and number % 2 and 1 - waiting.height / rows.height > 3 * 0.7**number:
                waiting = self._copied(waiting, failing, pl.concat(done), shifts=number < 10)
            else:
                waiting = self._repaired(waiting, failing, number)
        together = pl.concat([*done, waiting])
        order = together[_INDEX].arg_sort()
        return together.drop(_INDEX)[order], order < together.height - waiting.height

    def _repaired(self, rows: pl.DataFrame, failing: dict[Expr, pl.Series], number: int) -> pl.DataFrame:
        repair, is_orderly = self.repair, number % 4 == 1
        # Repairs can undo each other for ever, so now and then a row starts anew.
        for condition, met in failing.items() if is_orderly and number > 1 else ():
            for column in variables_in(condition):
                rows = repair.where(~met, rows, functools.partial(repair.restart, column))
        repair.order = {column: at for at, column in enumerate(self._variables)} if is_orderly else None
        reached = connected((one for value in failing for one in variables_in(value)), self._computable)
        near = [one for one in self._computable if reached.intersection(variables_in(one))]
        repair.pinned = frozenset(one for one in reached if number < 5 and self.recipe(one).is_category)
        for condition in sorted(near, key=repair.rank) if is_orderly else self._rng.shuffled(failing):
            rows = repair.force(condition, True, rows)
        repair.order, repair.pinned = None, frozenset()
        return rows

    def _copied(
        self, rows: pl.DataFrame, failing: dict[Expr, pl.Series], done: pl.DataFrame, *, shifts: bool
    ) -> pl.DataFrame:
        """The last rows take the longest, so they copy what they lack, but for keys, from finished ones.

        With `shifts`, the copied moments move together by some days, so that they are not the same again.
        """
        models = done[self._rng.below(done.height, rows.height)]
        moments = [one for one in self._variables.values() if one.column.type.is_temporal]
        if shifts and moments and not any(one.distribution for one in moments):
            days = pl.duration(days=pl.lit(self._rng.below(57, rows.height) - 28))
            old = pl.col([one.column.name for one in moments])
            models = models.with_columns(
                pl.when(old.dt.year().is_between(2, 9998)).then(old + days).otherwise(old)
            )
        for condition, met in failing.items():
            columns = connected(variables_in(condition), self._computable).difference(*self._keys)
            rows = rows.with_columns(rows[one.name].zip_with(met, models[one.name]) for one in columns)
        return rows
