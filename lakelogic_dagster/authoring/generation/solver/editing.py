"""Giving an expression other values, by changing the variables that it is made from."""

import abc
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import polars as pl

from lakelogic_dagster.authoring.conditions.constraints import CASTS, TAKE_NULLS
from lakelogic_dagster.authoring.conditions.value_sets import position, step_of
from lakelogic_dagster.authoring.generation.goals.terms import (
    RESPELLINGS,
    Calculator,
    LinkLookup,
    variables_in,
)
from lakelogic_dagster.authoring.generation.solver.column_generators import ColumnGenerator
from lakelogic_dagster.authoring.generation.values.numbers import from_positions, positions
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource, places
from lakelogic_dagster.authoring.generation.values.series import as_json, converted
from lakelogic_dagster.authoring.generation.values.texts import JUNK, TextGenerator, TextLimits, written
from lakelogic_dagster.datatypes import BOOLEAN, TEXT
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal
from lakelogic_dagster.sql.types.calendar import DAY

Change: TypeAlias = Callable[[pl.DataFrame], pl.DataFrame]
# Takes one result of a choice, the rows that now take it, and which of all rows those are.
OnBranch: TypeAlias = Callable[[Expr, pl.DataFrame, pl.Series], pl.DataFrame]


@functools.cache
def _junk() -> pl.Series:
    return written("|".join(filter(None, JUNK))).draw(RandomSource(), 1000)


class Editor(abc.ABC):
    """Changes drawn values. Each method returns as many rows as it is given, in their order."""

    def __init__(
        self, recipe: Callable[[Column], ColumnGenerator], calculator: Calculator, rng: RandomSource
    ) -> None:
        self.recipe, self.value, self.rng = recipe, calculator.one, rng
        self.matching = functools.cache(self._matching)
        # While it is given, only the last variable of a comparison changes, so no repair undoes another.
        self.order: Mapping[Column, int] | None = None
        # Categories, such as a status. The other values follow them, so that each keeps its share of rows.
        self.pinned: frozenset[Column] = frozenset()

    def is_pinned(self, value: Expr) -> bool:
        return self.pinned.issuperset(variables_in(value))

    def rank(self, value: Expr) -> int:
        return max(self.order[one] for one in variables_in(value)) if self.order else 0

    def movable(self, values: Sequence[Expr]) -> list[Expr]:
        free = [one for one in values if variables_in(one)]
        free = [one for one in free if not self.is_pinned(one)] or free
        return [one for one in free if self.rank(one) == max(map(self.rank, free))]

    @abc.abstractmethod
    def force(self, condition: Expr, truth: bool, rows: pl.DataFrame) -> pl.DataFrame: ...

    def _matching(self, variable: Column | None, pattern: str) -> TextGenerator:
        name = self.recipe(variable).variable.name if variable else ""
        limits = TextLimits(patterns=((regex.translate(pattern).text, True),))
        return TextGenerator(name, limits, rows=0, room=0)

    def where(self, chosen: pl.Series, rows: pl.DataFrame, change: Change) -> pl.DataFrame:
        chosen = chosen.fill_null(False)
        if not chosen.any():
            return rows
        if chosen.all():
            return change(rows)
        return pl.concat([rows, change(rows.filter(chosen))])[places(chosen)]

    def one_of(self, changes: Sequence[Change], weights: Sequence[float], rows: pl.DataFrame) -> pl.DataFrame:
        if len(changes) == 1:
            return changes[0](rows)
        chosen = self.rng.weighted(weights or [1], rows.height)
        for index, change in enumerate(changes):
            rows = self.where(chosen == index, rows, change)
        return rows

    def branch(self, choice: Call, rows: pl.DataFrame, change: OnBranch) -> pl.DataFrame:
        """For CASE and COALESCE: change the result that a row takes, after sending some rows to another."""
        if choice.op == "coalesce":
            results, tests = list(choice.args), [ops.not_null(one) for one in choice.args[:-1]]
        else:
            results, tests = [*choice.args[1::2], choice.args[-1]], list(choice.args[:-1:2])
        open_ones = [at for at, one in enumerate(results) if one not in (ops.null(one.type), ops.FALSE)] or [
            0
        ]
        now = self.value(ops.case([(test, at) for at, test in enumerate(tests)], len(tests)), rows)
        can_change = now.is_in([at for at in open_ones if variables_in(results[at])])
        stays = can_change & self.rng.hits(1 if all(map(self.is_pinned, tests)) else 0.8, rows.height)
        taken = now.zip_with(stays, self.rng.pick(open_ones, rows.height))

        def take(at: int, chosen: pl.Series, some: pl.DataFrame) -> pl.DataFrame:
            for test in tests[:at]:
                some = self.force(ops.is_true(test), False, some)
            some = self.force(tests[at], True, some) if at < len(tests) else some
            return change(results[at], some, chosen)

        for at in sorted(taken.unique()):
            rows = self.where(taken == at, rows, functools.partial(take, at, taken == at))
        return rows

    def put(self, target: Expr, values: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
        """A row whose value is null, or does not fit, stays as it is."""
        if isinstance(target, Column):
            new = converted(values, target.type)
            return rows.with_columns(new.zip_with(new.is_not_null(), rows[target.name]).alias(target.name))
        if not variables_in(target):
            return rows
        if isinstance(target, LinkLookup):
            firsts = target.pairs.values.arg_unique()
            known, keys = target.pairs.values.gather(firsts), target.pairs.keys.gather(firsts)
            wanted = converted(values, target.type).replace_strict(known, keys, default=None)
            return self.put(target.key, wanted, rows)
        assert isinstance(target, Call)
        inner = target.args[0]
        if target.op in CASTS and inner.type == TEXT and target.type.is_nested:
            return self.put(inner, as_json(values), rows)
        if target.op in (*CASTS, *RESPELLINGS, "finite", "replace", "regex_replace_all"):
            return self.put(inner, converted(values, inner.type), rows)
        if target.op in ("case", "coalesce"):
            return self.branch(
                target, rows, lambda one, some, chosen: self.put(one, values.filter(chosen), some)
            )
        if target.op == "split":
            return self.put(inner, values.list.join(target.constant(1)), rows)
        if target.op == "list_item" and isinstance(inner, Call) and inner.op == "split":
            return self._put_piece(target, inner, values, rows)
        if target.op == "regex_group":
            whole, old = self.value(inner, rows), self.value(target, rows)
            start = whole.str.find(pl.lit(old.fill_null("")), literal=True)
            changed = whole.str.head(start) + values + whole.str.slice(start + old.str.len_chars())
            new = written(target.constant(1)).draw(self.rng, rows.height, {target.constant(2): values})
            return self.put(inner, changed.fill_null(new), rows)
        if target.op == "slice":
            rows = self.fill(inner, rows)
            whole, start = self.value(inner, rows), self.value(target.args[1], rows)
            rest = whole.str.slice(start + values.str.len_chars())
            return self.put(inner, whole.str.head(start) + values + rest, rows)
        if target.type == BOOLEAN:
            for truth in (True, False):
                rows = self.where(values == truth, rows, functools.partial(self.force, target, truth))
            return rows
        return self.shake(target, rows)

    def _put_piece(self, item: Call, split: Call, values: pl.Series, rows: pl.DataFrame) -> pl.DataFrame:
        text, number, separator = split.args[0], item.args[1], split.constant(1)
        if not isinstance(number, Literal) or (number.value or 0) < 1:
            return self.shake(item, rows)
        rows = self.fill(text, rows)
        old, least = self.value(text, rows), max(number.value, 2)
        pieces = old.str.split(separator)
        pieces = pieces.zip_with(
            pieces.list.len() >= least, pl.select(pl.concat_list([old] * least)).to_series()
        )
        new = pl.concat_list(pieces.list.head(number.value - 1), values, pieces.list.slice(number.value))
        return self.put(text, pl.select(new.list.join(separator)).to_series(), rows)

    def blank(self, target: Expr, rows: pl.DataFrame) -> pl.DataFrame:
        if isinstance(target, Column):
            return rows.with_columns(pl.lit(None, rows.schema[target.name]).alias(target.name))
        parts = [part for part in target.children if variables_in(part)]
        if isinstance(target, Call) and target.op in TAKE_NULLS and target.op != "case":
            return functools.reduce(lambda some, part: self.blank(part, some), parts, rows)
        changes = [functools.partial(self.blank, one) for one in parts]
        # A value is also missing where a cast fails, a link lacks the key or a CASE has no branch.
        if (
            not isinstance(target, Call)
            or target.op == "case"
            or target.args[0].type == TEXT
            or target.op == "divide"
        ):
            changes.append(functools.partial(self.shake, target))
        return self.one_of(changes, [1] * len(changes), rows)

    def fill(self, target: Expr, rows: pl.DataFrame) -> pl.DataFrame:
        def filled(some: pl.DataFrame) -> pl.DataFrame:
            if isinstance(target, Column):
                return self.redraw(target, some)
            if isinstance(target, LinkLookup):
                keys = target.pairs.keys.filter(target.pairs.values.is_not_null())
                return self.put(target.key, self.rng.pick(keys, some.height), some) if len(keys) else some
            if isinstance(target, Call) and target.op in ("case", "coalesce"):
                return self.branch(target, some, lambda one, taken, _: self.fill(one, taken))
            if isinstance(target, Call) and target.op == "regex_group":
                return self.force(ops.matches(target.args[0], target.constant(1)), True, some)
            for part in target.children:
                some = self.fill(part, some)
            return self.where(self.value(target, some).is_null(), some, functools.partial(self.shake, target))

        return self.where(self.value(target, rows).is_null(), rows, filled) if variables_in(target) else rows

    def redraw(self, variable: Column, rows: pl.DataFrame) -> pl.DataFrame:
        return self.put(variable, self.recipe(variable).present(self.rng, rows.height), rows)

    def restart(self, variable: Column, rows: pl.DataFrame) -> pl.DataFrame:
        """The usual size of a number is a guess, so smaller ones are tried too."""
        recipe, rows = self.recipe(variable), self.redraw(variable, rows)
        if not recipe.meant.is_number or recipe.is_listed or recipe.is_in_turn:
            return rows
        small = recipe.numbers.small(self.rng, rows.height)
        return self.put(variable, small.set(self.rng.hits(0.4, rows.height), None), rows)

    def shake(self, target: Expr, rows: pl.DataFrame) -> pl.DataFrame:
        """For what cannot be followed: give one of its variables another value, usual or not."""
        variables = [one for one in self.movable(variables_in(target)) if isinstance(one, Column)]
        changes = [functools.partial(self.redraw, one) for one in variables]
        changes += [functools.partial(self._stray, one, target) for one in variables]
        return self.one_of(changes, [2] * len(variables) + [1] * len(variables), rows)

    def _stray(self, variable: Column, near: Expr, rows: pl.DataFrame) -> pl.DataFrame:
        count, rng, recipe = rows.height, self.rng, self.recipe(variable)
        constants = [part for part in near.walk() if isinstance(part, Literal) and part.value is not None]
        options = [usual := recipe.unbound.present(rng, count)]
        if variable.type == TEXT:
            options += [
                rng.pick(_junk(), count),
                "x" + usual.str.to_uppercase(),
            ]
            options += (
                [rng.pick(texts, count)]
                if (texts := [one.value for one in constants if one.type == TEXT])
                else []
            )
        elif variable.type.is_number or variable.type.is_temporal:
            is_moment, step = variable.type.is_temporal, float(step_of(variable.type) or 0.01)
            alike = [one for one in constants if (one.type.is_temporal if is_moment else one.type.is_number)]
            marks = [float(position(one.value)) for one in alike] + ([] if is_moment else [0.0])
            usual = positions(usual)
            far = (
                usual + rng.normal(count) * 3650 * DAY
                if is_moment
                else usual * rng.pick([-1, 10, 1000], count)
            )
            beside = [rng.pick(marks, count) + (rng.below(3, count) - 1) * step] if marks else []
            options += [from_positions(one, variable.type) for one in (far, *beside)]
        chosen = rng.below(len(options), count) * count + pl.int_range(count, eager=True)
        return self.put(variable, pl.concat(options).gather(chosen), rows)
