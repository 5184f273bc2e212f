"""A batch of rows that all pass: draw, repair, run the contract, and draw again for those that it refuses."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from lakelogic_dagster.authoring.conditions import constraints
from lakelogic_dagster.authoring.generation.generation_plan import GenerationPlan
from lakelogic_dagster.authoring.generation.goals.goals import Goal, Key
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts
from lakelogic_dagster.authoring.generation.goals.terms import Calculator, is_computable, variables_in
from lakelogic_dagster.authoring.generation.solver.solver import Solver
from lakelogic_dagster.authoring.generation.validation import RowResults
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource
from lakelogic_dagster.errors import ContractError
from lakelogic_dagster.sql.ir.expressions import Column, Expr

_PROBE = 64
# The first draw is no larger, so that a contract that cannot be met is found out quickly.
_FIRST = 5000
_STALLS = 3
_ROUNDS = 60


@dataclass(frozen=True)
class DrawStrategy:
    """One way to draw. The next is tried where the rows that it gives do not pass."""

    is_untidy: bool = False
    has_wishes: bool = True
    # How many rows share what they are grouped by. 0 leaves that to chance.
    group_size: int = 0
    shakes: bool = False


class GoodRowGenerator:
    """Draws rows until it has enough that pass the contract."""

    def __init__(self, generation_plan: GenerationPlan, rng: RandomSource, rows: int) -> None:
        self.generation_plan, self.rng, self.rows, self.calculator = generation_plan, rng, rows, Calculator()
        self.keys = list(generation_plan.keys)
        self.manner = DrawStrategy()
        # What dataset rules have come to ask of every row.
        self.demands: list[Expr] = []

    def solver(self, conditions: Sequence[Expr], turn: int | None = None) -> Solver:
        variables = self.generation_plan.variables
        return Solver(
            variables, conditions, self.calculator, self.rng, rows=self.rows, keys=self.keys, turn=turn
        )

    @functools.cached_property
    def wishes(self) -> list[Expr]:
        """Those that can be had beside the goals, and beside the wishes before them."""
        generation_plan = self.generation_plan
        estimates = [goal.holds for goal in generation_plan.goals if goal.is_grouped]
        parts = dict.fromkeys(
            part for one in (*estimates, *generation_plan.wishes) for part in conjuncts(one)
        )
        wanted = [one for one in parts if is_computable(one) and variables_in(one)]

        def can_have(some: list[Expr]) -> bool:
            conditions = [*generation_plan.conditions, *some]
            if not constraints.can_hold(*conditions):
                return False
            solver = self.solver(conditions)
            return solver.solve(solver.draw(_PROBE))[1].sum() >= _PROBE // 4

        if not wanted or can_have(wanted):
            return wanted
        return functools.reduce(
            lambda had, one: [*had, one] if can_have([*had, one]) else had, wanted, list[Expr]()
        )

    @property
    def conditions(self) -> list[Expr]:
        return [
            *self.generation_plan.conditions,
            *self.demands,
            *(self.wishes if self.manner.has_wishes else ()),
        ]

    def judge(self, rows: pl.DataFrame) -> RowResults:
        """A failure of a row that an aggregate made is laid on the rows that would fail alone."""
        verdicts = self.generation_plan.trial.run(self.generation_plan.frame(rows))
        for goal in self.generation_plan.goals:
            if goal.tally in verdicts.untraced and goal.tally and is_computable(goal.broken):
                alone = self.calculator.one(goal.broken, rows).arg_true()
                verdicts.rows.update({goal.tally: [alone]} if len(alone) else {})
        return verdicts

    def repeats(self, key: Key, rows: pl.DataFrame) -> pl.Series:
        """For each row, whether an earlier one has its key."""
        values = [
            one for value in key.values for one in ([value] if is_computable(value) else variables_in(value))
        ]
        if not values:
            return pl.repeat(False, rows.height, eager=True)
        columns = pl.DataFrame(self.calculator.each(values, rows))
        return (columns.to_struct() if values[1:] else columns.to_series()).is_first_distinct().not_()

    def fill(self, *, at_most: bool = False, apart: bool = False) -> pl.DataFrame:
        """With `at_most`, keys may run out. With `apart`, each row is a group of its own if that can be."""
        refusal, keys = None, self.keys
        for manner in self._manners(apart):
            self.manner = manner
            spread = self.generation_plan.reading.groupings if self.manner.group_size == 1 else []
            self.keys = [*keys, *(Key("", (), values) for values in spread)]
            rows, causes = self._filled()
            is_out_of_keys = isinstance(cause := next(iter(causes.most_common(1)), [None])[0], Key)
            if rows.height == self.rows or (at_most and rows.height and is_out_of_keys):
                return rows
            if isinstance(cause, Key) and not cause.name and cause in keys:
                # Another contract's key is only a wish.
                self.keys = [key for key in keys if key != cause]
                return self.fill(at_most=at_most, apart=apart)
            refusal = refusal or self._refusal(rows, causes)
            if self._contradiction:
                break
        assert refusal is not None
        raise refusal

    def _manners(self, apart: bool) -> Iterator[DrawStrategy]:
        generation_plan = self.generation_plan
        has_groups = bool(generation_plan.reading.groupings)
        yield from [DrawStrategy(group_size=1)] if apart and has_groups else []
        yield DrawStrategy(is_untidy=True)
        yield from [DrawStrategy()] if generation_plan.contract.has_steps else []
        yield from (DrawStrategy(group_size=size) for size in (1, 4, 40, self.rows) if has_groups)
        if not all(is_computable(goal.holds) for goal in generation_plan.goals) or generation_plan.wishes:
            yield from (
                DrawStrategy(has_wishes=False),
                DrawStrategy(shakes=True),
                DrawStrategy(has_wishes=False, shakes=True),
            )

    def _filled(self) -> tuple[pl.DataFrame, Counter[Key | Goal | None]]:
        """As many rows as could be made, and why the last ones that were drawn were refused."""
        solver = self.solver(self.conditions, turn=0)
        is_independent = self.generation_plan.rows_are_independent
        kept, size, stalls = pl.DataFrame(), min(self.rows, _FIRST), 0
        causes: Counter[Key | Goal | None] = Counter()
        for _ in range(_ROUNDS):
            before, causes = kept.height, Counter()
            rows = pl.concat(
                [*([kept] if before else []), *([self._drawn(solver, size, kept)] if size else [])]
            )
            for key in self.keys:
                causes[key] = int((repeats := self.repeats(key, rows)).sum())
                rows = rows.filter(~repeats)
            start = before if is_independent else 0
            is_refused = (
                self._refused(rows[start:], causes) if rows.height > start else pl.Series(dtype=pl.Boolean)
            )
            passed = pl.concat([rows[:start], rows[start:].filter(~is_refused)])
            kept = passed.head(self.rows)
            if kept.height == self.rows and (is_independent or kept.height == rows.height):
                return kept, causes
            gained = passed.height - before
            stalls = 0 if gained > 0 or not size else stalls + 1
            if stalls > _STALLS or (stalls and self._contradiction):
                break
            missing = self.rows - kept.height
            enough = (
                missing
                if gained == size
                else int(missing * size / gained * 1.1) + 8
                if gained > 0
                else size * 6
            )
            size = missing and min(max(enough, _PROBE * stalls, 1), max(2 * self.rows, 20_000))
        # The batch as a whole did not pass.
        return kept.head(self.rows - 1), causes

    def _drawn(self, solver: Solver, count: int, kept: pl.DataFrame) -> pl.DataFrame:
        generation_plan, manner, rng = self.generation_plan, self.manner, self.rng
        rows = solver.draw(count)
        if manner.shakes:
            for goal in (goal for goal in generation_plan.goals if not is_computable(goal.holds)):
                rows = solver.repair.where(
                    rng.hits(0.7, count), rows, functools.partial(solver.repair.shake, goal.holds)
                )
        rows, is_solved = solver.solve(rows)
        # The conditions are a guide, and the run decides. But a wish is one that the run knows nothing of.
        if self.wishes and manner.has_wishes and is_solved.sum() > count // 8:
            rows = rows.filter(is_solved)
        if manner.group_size > 1:
            groups = max(rows.height // manner.group_size, 1)
            leaders = pl.int_range(rows.height, eager=True) % groups
            shared = {
                one.name
                for values in generation_plan.reading.groupings
                for value in values
                for one in variables_in(value)
            }
            rows = rows.with_columns(rows[name].gather(leaders) for name in sorted(shared))
        for child, parent in generation_plan.reading.self_references:
            rows = self._referring(rows, child, parent, kept if kept.height else rows, solver)
        rows = generation_plan.untidy(rows, rng) if manner.is_untidy else rows
        return generation_plan.parts.assembled(rows, rng, has_several=manner.is_untidy)

    @property
    def referred_to(self) -> int:
        """How many of the first rows others may refer to."""
        return max(self.rows // 20, 1) if self.generation_plan.reading.self_references else 0

    def _referring(
        self, rows: pl.DataFrame, child: Column, parent: Column, first: pl.DataFrame, solver: Solver
    ) -> pl.DataFrame:
        parents = self.rng.pick(first[parent.name].head(self.referred_to), rows.height)
        is_first = pl.int_range(rows.height, eager=True) < (self.referred_to if first is rows else 0)
        rows = solver.repair.put(child, parents.set(rows[child.name].is_null(), None), rows)
        if solver.recipe(child).limits.may_be_null:
            return solver.repair.where(is_first, rows, functools.partial(solver.repair.blank, child))
        return rows

    def _refused(self, rows: pl.DataFrame, causes: Counter[Key | Goal | None]) -> pl.Series:
        verdicts = self.judge(rows)
        goals = {goal.tally or goal.name: goal for goal in self.generation_plan.goals}
        causes.update({goals.get(cause): sum(map(len, found)) for cause, found in verdicts.rows.items()})
        if untraced := [tally for tally in verdicts.untraced if tally not in verdicts.rows]:
            causes[goals.get(untraced[0])] += rows.height
            return pl.repeat(True, rows.height, eager=True)
        return verdicts.of(*verdicts.rows)

    @functools.cached_property
    def _contradiction(self) -> list[Goal]:
        return constraints.contradiction(
            {goal: goal.holds for goal in self.generation_plan.goals if not goal.is_grouped}
        )

    def _refusal(self, rows: pl.DataFrame, causes: Counter[Key | Goal | None]) -> ContractError:
        contract, (cause, most) = self.generation_plan.contract, causes.most_common(1)[0]
        if isinstance(cause, Key) and not self._contradiction:
            message = (
                f"'{cause.name}' needs {self.rows:,} different values, and only {rows.height:,} were found "
                "that pass the rules. Ask for fewer rows."
            )
            return ContractError([contract.fault(cause.path, message)])
        goals = self._contradiction or [
            one for one, count in causes.most_common(4) if isinstance(one, Goal) and count * 4 > most
        ]
        names = " and ".join(f"'{goal.name}'" for goal in goals) or "the contract"
        if self._contradiction:
            message = f"no row can pass {names}{' together' * (len(goals) > 1)}. Loosen or remove one."
        else:
            message = (
                f"too few rows were found that pass {names}. If some can, give the fields a 'distribution'."
            )
        return ContractError([contract.fault(goals[-1].path if goals else (), message)])
