"""Changing rows so that a condition becomes true or false, by following it down to the variables.

Each change is a guess that is likely to work. The caller computes the condition again to know.
"""

import functools
from collections.abc import Callable, Sequence

import polars as pl

from lakelogic_dagster.authoring.conditions import constraints
from lakelogic_dagster.authoring.conditions.constraints import MIRRORED, bare
from lakelogic_dagster.authoring.conditions.value_sets import BOTTOM, TOP, step_of
from lakelogic_dagster.authoring.generation.goals.simplifying import conjuncts
from lakelogic_dagster.authoring.generation.goals.terms import variable_behind, variables_in
from lakelogic_dagster.authoring.generation.solver.editing import Editor
from lakelogic_dagster.authoring.generation.solver.range_solving import TargetRange, aim
from lakelogic_dagster.authoring.generation.values.numbers import positions
from lakelogic_dagster.authoring.generation.values.series import TEXTUAL
from lakelogic_dagster.authoring.generation.values.texts import written
from lakelogic_dagster.datatypes import BOOLEAN
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr

_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_INFINITY = float("inf")


class Repair(Editor):
    """Changes drawn values until a condition is true, or false."""

    def force(self, condition: Expr, truth: bool, rows: pl.DataFrame) -> pl.DataFrame:
        if not variables_in(condition):
            return rows
        wrong = self.value(condition, rows).ne_missing(truth)
        return self.where(wrong, rows, lambda some: self._force(condition, truth, some))

    def _force(self, test: Expr, truth: bool, rows: pl.DataFrame) -> pl.DataFrame:
        if not isinstance(test, Call) or test.op in constraints.CASTS:
            return self.put(test, pl.repeat(truth, rows.height, eager=True), rows)
        first, last = test.args[0], test.args[-1]
        match test.op:
            case "not":
                return self.force(first, not truth, rows)
            case "and" | "or":
                return self._connective(test, truth, rows)
            case "coalesce" | "case":
                return self.branch(test, rows, lambda result, some, _: self.force(result, truth, some))
            case "is_null":
                return self.blank(first, rows) if truth else self.fill(first, rows)
            case "same" if truth:
                return self._either_side("eq", first, last, rows, keeps_nulls=True)
            case "same":
                return self._compare("ne", first, last, rows)
            case op if op in MIRRORED:
                return self._compare(op if truth else _NEGATED[op], first, last, rows)
            case "is_in" if truth:
                choices = pl.Series(test.constant(1), dtype=polars_type(first.type))
                return self.put(first, self.rng.pick(choices, rows.height), rows)
            case "regex_matches" if truth:
                return self._match(first, test.constant(1), rows)
            case "starts_with" | "ends_with" | "contains" | "list_contains" if truth:
                rows = self.fill(last, self.fill(first, rows))
                whole, part = self.value(first, rows), self.value(last, rows)
                if test.op == "list_contains":
                    return self.put(first, pl.select(pl.concat_list(whole, part)).to_series(), rows)
                return self.put(first, part + whole if test.op == "starts_with" else whole + part, rows)
            case "json_valid" if truth:
                return self.put(first, written(r'\{"size": [1-9]\d?\}').draw(self.rng, rows.height), rows)
        return self.shake(test, rows)

    def _connective(self, test: Call, truth: bool, rows: pl.DataFrame) -> pl.DataFrame:
        parts = [part for part in test.args if variables_in(part)]
        if (test.op == "and") != truth:
            return self._any(parts, truth, rows)
        # Both ends of a BETWEEN are aimed at together.
        for term, domain in (constraints.bounds(test if truth else ops.not_(test)) or {}).items():
            is_computed = isinstance(term, Call) and term.op != "order" and term.type.is_number
            if is_computed and len(domain.spans) == 1 and not {BOTTOM, TOP} & set(domain.spans[0]):
                low, high = (pl.repeat(float(cut[1]), rows.height, eager=True) for cut in domain.spans[0])
                rows = aim(self, term, TargetRange(low, high), rows)
        for part in self.rng.shuffled(parts):
            rows = self.force(part, truth, rows)
        return rows

    def _any(self, parts: list[Expr], truth: bool, rows: pl.DataFrame) -> pl.DataFrame:
        """Force one part for each row: if it can be, one that leaves the row's categories alone."""
        # A missing value is the dull way to pass `x IS NULL OR ...`.
        weights = [0.05 if isinstance(one, Call) and one.op == "is_null" and truth else 1 for one in parts]
        waits = [-self.rng.shares(rows.height).log() / weight for weight in weights]
        for at, part in enumerate(parts):
            for needed in filter(self.is_pinned, conjuncts(part) if truth else [part]):
                waits[at] += self.value(needed, rows).ne_missing(truth).cast(pl.Float64) * 1e6
        chosen = pl.select(pl.concat_list(waits).list.arg_min()).to_series()
        for at, part in enumerate(parts):
            rows = self.where(chosen == at, rows, functools.partial(self.force, part, truth))
        return rows

    def _compare(self, op: str, left: Expr, right: Expr, rows: pl.DataFrame) -> pl.DataFrame:
        if not any(rows[one.name].has_nulls() for one in (*variables_in(left), *variables_in(right))):
            return self._either_side(op, left, right, rows)
        rows = self.fill(right, self.fill(left, rows))
        still_wrong = self.value(ops.test(op, left, right), rows).ne_missing(True)
        return self.where(still_wrong, rows, lambda some: self._either_side(op, left, right, some))

    def _either_side(
        self, op: str, left: Expr, right: Expr, rows: pl.DataFrame, *, keeps_nulls: bool = False
    ) -> pl.DataFrame:
        free = [side for side in (left, right) if not self.is_pinned(side)]
        plain = [side for side in free if op == "eq" and self.order and variable_behind(side)]
        # Of two values that exclude each other, either may be the missing one.
        is_even = all(isinstance(side, Call) and side.op == "is_null" for side in (left, right))
        movable = free if is_even and free else self.movable(plain or [left, right])
        sides = [one for one in ((op, left, right), (MIRRORED[op], right, left)) if one[1] in movable]
        # A plain column is the easier side to set, and the one written first is meant to follow the other.
        weights = [(4 if variable_behind(side) else 1) * (2 if side is left else 1) for _, side, _ in sides]
        moves: Sequence[Callable[[pl.DataFrame], pl.DataFrame]] = [
            functools.partial(self._move, *one, keeps_nulls) for one in sides
        ]
        return self.one_of(moves, weights, rows)

    def _move(self, op: str, side: Expr, other: Expr, keeps_nulls: bool, rows: pl.DataFrame) -> pl.DataFrame:
        """Make `side op other` true by changing that side."""
        goal, count = self.value(other, rows), rows.height
        if goal.has_nulls() and not keeps_nulls:
            rows = self.fill(other, rows)
            goal = self.value(other, rows)
        if op == "eq" and keeps_nulls:
            rows = self.where(goal.is_null(), rows, lambda some: self.blank(side, some))
        if op == "eq" and (side.type in (*TEXTUAL, BOOLEAN) or isinstance(bare(side), Column)):
            return self.put(side, goal, rows)
        if side.type == BOOLEAN:
            return self.put(side, goal.not_(), rows)
        if op == "ne" and (side.type in TEXTUAL or isinstance(bare(side), Column)):
            return self.shake(side, rows)
        if side.type in TEXTUAL:
            goal = goal.cast(pl.String)
            moved = goal + written("[a-z]").draw(self.rng, count) if op[0] == "g" else goal.str.head(-1)
            return self.put(side, moved, rows)
        place = positions(goal)
        step = step_of(side.type)
        margin = 0.0 if op in ("le", "ge", "eq") else float(step) if step else (place.abs() + 1) * 1e-5
        is_above = self.rng.hits(0.5 if op == "ne" else op in ("gt", "ge"), count)
        ends = pl.repeat(_INFINITY, count, eager=True)
        low, high = (place + margin).zip_with(is_above, -ends), ends.zip_with(is_above, place - margin)
        return aim(self, side, TargetRange(place, place) if op == "eq" else TargetRange(low, high), rows)

    def _match(self, text: Expr, pattern: str, rows: pl.DataFrame) -> pl.DataFrame:
        """A new text, or the old one with what the pattern looks for added to it."""
        count, old = rows.height, self.value(text, rows).fill_null("")
        new = self.matching(variable_behind(text), pattern).draw(self.rng, count)
        part = written(pattern, stretch=1).draw(self.rng, count)
        size = part.str.len_chars()
        ways = [
            new,
            new,
            old + part,
            part + old,
            part + old.str.slice(size),
            old.str.head(-size.cast(pl.Int64)) + part,
        ]
        # Adding to an address could make it someone's.
        way = self.rng.below(len(ways), count) * (old + new).str.contains("@|://").not_().cast(pl.Int64)
        return self.put(text, pl.concat(ways).gather(way * count + pl.int_range(count, eager=True)), rows)
