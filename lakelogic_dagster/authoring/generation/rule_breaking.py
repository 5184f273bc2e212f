"""Turning good rows into bad ones, each by one rule and, where that can be done, by no other."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from lakelogic_dagster.authoring.conditions.constraints import can_hold
from lakelogic_dagster.authoring.generation.goals.goals import Goal
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts
from lakelogic_dagster.authoring.generation.goals.terms import connected, is_computable, variables_in
from lakelogic_dagster.authoring.generation.good_rows import GoodRowGenerator
from lakelogic_dagster.authoring.generation.solver.solver import Solver
from lakelogic_dagster.authoring.generation.validation import RowResults
from lakelogic_dagster.authoring.generation.values.randomness import places, replaced
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column

# After this many rounds a row may break other rules too, and after twice as many it is given up.
_STRICT_ROUNDS = 4
NOBODY = -1


@dataclass(frozen=True)
class _Way:
    solver: Solver
    # The goals that cannot hold while this one is broken.
    casualties: frozenset[Goal]


class RuleBreaker:
    """Turns good rows into rows that fail one rule."""

    def __init__(self, filler: GoodRowGenerator) -> None:
        self._filler, self._generation_plan = filler, filler.generation_plan
        self._base = filler.solver(filler.conditions)
        self._ways: dict[Goal, list[_Way]] = {}
        # The names of all that any attempt has broken, and of those that one broke alone.
        self.seen: set[str] = set()
        self.seen_alone: set[str] = set()

    @functools.cached_property
    def goals(self) -> list[Goal]:
        """Those that might be broken, each once."""
        # A near miss of "Date range too long" would explode into a great many rows.
        own = [
            one for one in self._generation_plan.goals if one.tally and not one.name.startswith("Date range")
        ]
        tallies = {goal.tally: goal for goal in reversed(own)}
        return [
            goal for goal in reversed(tallies.values()) if variables_in(goal.broken) and self._ways_of(goal)
        ]

    def _ways_of(self, goal: Goal) -> list[_Way]:
        if goal not in self._ways:
            self._ways[goal] = list(itertools.islice(self._find_ways(goal), 3))
        return self._ways[goal]

    def _find_ways(self, goal: Goal) -> Iterator[_Way]:
        """A wrong value is a better witness than a missing one, and one broken rule better than two."""
        columns = set(variables_in(goal.broken))
        related = self._related(goal, columns)
        # A row that a rule quarantines goes no further, so nothing later asks anything of it.
        is_last = goal.quarantines and goal.tally is not None and goal.tally.rule is not None
        near = [one for one in related if not is_last or one.stage <= goal.stage]
        steps = [one.holds for one in near if one.tally is None]
        rules = [one for one in near if one.tally]
        present = [ops.not_null(column) for column in variables_in(goal.broken)]
        wishes = [one for one in self._filler.wishes if near == related and columns & set(variables_in(one))]
        options = [one for one in ([goal.broken, *present], [goal.broken]) if can_hold(*one, *steps)]
        alone = [one for one in options if can_hold(*one, *steps, *(rule.holds for rule in rules))]
        for start in [*alone, *(one for one in options if one not in alone)]:
            held, casualties = [*start, *steps], set[Goal]()
            for rule in rules:
                if start in alone or can_hold(*held, rule.holds):
                    held.append(rule.holds)
                else:
                    casualties.add(rule)
            for wish in wishes:
                held += [wish] if can_hold(*held, wish) else []
            yield _Way(
                self._filler.solver([part for one in held for part in conjuncts(one)]), frozenset(casualties)
            )
        for start in options[:1]:
            yield _Way(self._filler.solver([*start, *steps]), frozenset(rules))

    def _related(self, goal: Goal, columns: set[Column]) -> list[Goal]:
        others = [one for one in self._generation_plan.goals if one.tally != goal.tally]
        reached = connected(columns, [one.holds for one in others])
        return [one for one in others if reached.intersection(variables_in(one.holds))]

    def _spoiled(self, goal: Goal, rows: pl.DataFrame, number: int) -> tuple[pl.DataFrame, frozenset[Goal]]:
        ways, rng, given = self._ways_of(goal), self._filler.rng, rows
        way = ways[min(number // 2, len(ways) - 1) if number < 2 * len(ways) else number % len(ways)]
        solver, columns = way.solver, variables_in(goal.broken)
        for column in columns:
            if (recipe := solver.recipe(column)).limits != self._base.recipe(column).limits:
                rows = rows.with_columns(recipe.draw(rng, rows.height).alias(column.name))
        if not is_computable(goal.broken):
            # What looks at other rows fails for a stray value, or for one that several rows share.
            is_shared = number % 2 and rows.height > 1
            rows = (
                rows.with_columns(rows[one.name].gather([0] * rows.height) for one in columns)
                if is_shared
                else solver.repair.shake(goal.broken, rows)
            )
        rows, is_solved = solver.solve(rows)
        if not is_solved.any():
            ways.remove(way)
        parts = self._generation_plan.parts
        if any(not rows[one.name].equals(given[one.name]) for one in parts.columns.values()):
            rows = parts.assembled(rows, rng, has_several=False)
        return rows, way.casualties

    def spoil(
        self, rows: pl.DataFrame, goals: Sequence[Goal], tasks: pl.Series, *, exactly: bool
    ) -> tuple[pl.DataFrame, pl.Series]:
        """`tasks` has each row's goal, by its place in `goals`. Returns the rows, and the tasks not done.

        With `exactly`, no other row's verdicts change, and only a rule that quarantines does so.
        """
        rounds, is_careful = dict.fromkeys(range(len(goals)), 0), False
        while waiting := [
            at
            for at in sorted(tasks.unique())
            if at != NOBODY and rounds[at] < 2 * _STRICT_ROUNDS + 2 and self._ways_of(goals[at])
        ]:
            waiting = [min(waiting, key=rounds.__getitem__)] if is_careful else waiting
            is_tried, changed, casualties = tasks.is_in(waiting), [], {}
            for at in waiting:
                some, casualties[at] = self._spoiled(goals[at], rows.filter(tasks == at), rounds[at])
                changed.append(some)
            order = pl.concat([(tasks == at).arg_true() for at in waiting]).arg_sort()
            new = pl.concat(changed)[order]
            if (is_free := self._has_own_key(rows.filter(~is_tried), new)).any():
                is_tried, new = replaced(is_tried, is_tried, is_free), new.filter(is_free)
                verdicts, is_harmless = self._judged(rows, is_tried, new)
                if is_harmless or not exactly:
                    is_done = self._done(verdicts, tasks.filter(is_tried), goals, casualties, rounds, exactly)
                    is_tried = replaced(is_tried, is_tried, is_done)
                    rows = pl.concat([rows, new.filter(is_done)])[places(is_tried)]
                    tasks = tasks.set(is_tried, NOBODY)
                is_careful |= exactly and not is_harmless
            rounds.update({at: rounds[at] + 1 for at in waiting})
        return rows, tasks

    def _has_own_key(self, others: pl.DataFrame, new: pl.DataFrame) -> pl.Series:
        filler, is_free = self._filler, pl.repeat(True, new.height, eager=True)
        for key in filler.keys:
            repeats = filler.repeats(key, pl.concat([others, new])).tail(new.height)
            # Rows without a key are not duplicates.
            for value in key.values:
                repeats &= filler.calculator.one(value, new).is_not_null() if is_computable(value) else True
            is_free &= ~repeats
        return is_free

    def _judged(self, rows: pl.DataFrame, is_tried: pl.Series, new: pl.DataFrame) -> tuple[RowResults, bool]:
        """The verdicts on the new rows alone, and whether the others keep theirs."""
        judge = self._filler.judge
        if self._generation_plan.rows_are_independent:
            return judge(new), True
        before, after = judge(rows), judge(pl.concat([rows, new])[places(is_tried)])
        is_same = before.of(*before.rows) == after.of(*after.rows)
        own = RowResults(new.height, untraced=after.untraced)
        own.rows = {
            cause: [hit] for cause in after.rows if len(hit := after.of(cause).filter(is_tried).arg_true())
        }
        return own, bool((is_same | is_tried).all()) and all(one in after.rows for one in after.untraced)

    def _done(
        self,
        verdicts: RowResults,
        tasks: pl.Series,
        goals: Sequence[Goal],
        casualties: dict[int, frozenset[Goal]],
        rounds: dict[int, int],
        exactly: bool,
    ) -> pl.Series:
        self.seen |= verdicts.broken
        is_done, is_quarantined = pl.repeat(False, len(tasks), eager=True), verdicts.is_quarantined
        is_removed = verdicts.of(*(cause for cause in verdicts.rows if isinstance(cause, str)))
        for at, expected in casualties.items():
            goal = goals[at]
            assert goal.tally is not None
            is_broken = (tasks == at) & verdicts.of(goal.tally) & ~is_removed
            others = [tally for tally in verdicts.tallies if tally != goal.tally]
            if (is_broken & ~verdicts.of(*others)).any():
                self.seen_alone.add(goal.name)
            if rounds[at] < _STRICT_ROUNDS:
                is_broken &= ~verdicts.of(*set(others).difference(one.tally for one in expected))
            is_done |= is_broken & (is_quarantined == goal.quarantines) if exactly else is_broken
        return is_done


def tasks_for(counts: Sequence[int], rows: int, order: pl.Series) -> pl.Series:
    """Give each goal its count of rows, taken in an order."""
    listed = pl.concat(
        [pl.repeat(at, count, dtype=pl.Int64, eager=True) for at, count in enumerate([0, *counts], -1)]
    )
    return pl.repeat(NOBODY, rows, dtype=pl.Int64, eager=True).scatter(order.head(len(listed)), listed)
