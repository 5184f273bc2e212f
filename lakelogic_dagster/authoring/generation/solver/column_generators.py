"""How one variable's values are drawn, given what the goals say of it alone."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from lakelogic_dagster.authoring.conditions import constraints
from lakelogic_dagster.authoring.conditions.value_sets import PRESENT, ValueSet
from lakelogic_dagster.authoring.generation.goals.terms import LinkLookup, Pairs, variable_behind
from lakelogic_dagster.authoring.generation.goals.variables import Variable
from lakelogic_dagster.authoring.generation.values.name_hints import ids_among, meaning_of
from lakelogic_dagster.authoring.generation.values.numbers import NumberGenerator
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource, replaced
from lakelogic_dagster.authoring.generation.values.series import TEXTUAL, as_json, as_lists, converted
from lakelogic_dagster.authoring.generation.values.texts import TextGenerator, TextLimits, spelled
from lakelogic_dagster.datatypes import BOOLEAN, DATE, TEXT, DataType, Kind
from lakelogic_dagster.engines.polars.lowerings import polars_type
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal


@dataclass(frozen=True)
class Limits:
    """What the goals say of one variable alone."""

    values: ValueSet = PRESENT
    text: TextLimits = field(default_factory=TextLimits)
    pool: Pairs | None = None
    may_be_null: bool = True
    may_be_present: bool = True


def limits_under(goals: Sequence[Expr], variable: Variable) -> Limits:
    column = variable.column
    found = constraints.bounds(*goals, ops.not_null(column))
    may_be_null = constraints.can_hold(*goals, ops.is_null(column))
    values = text = lengths = PRESENT
    tests, pool = [(variable.pattern, True)] if variable.pattern else [], None
    for term, domain in (found or {}).items():
        if variable_behind(term) == column:
            if term.type in TEXTUAL and column.type in TEXTUAL:
                text &= domain | _mapped_into(domain, term)
            elif _is_like(term.type, variable.meant or column.type):
                values &= domain
        elif not term.children or ((subject := term.children[0]) and variable_behind(subject) != column):
            continue
        elif isinstance(term, LinkLookup) and not domain.null:
            pool = pool or term.pairs
        elif isinstance(term, Call) and term.op in ("length", "byte_length"):
            lengths &= domain
        elif (pattern := _pattern_of(term)) and (True in domain) != (False in domain):
            flags = "(?i)" * subject.contains("lower", "upper")
            tests.append((regex.translate(flags + pattern).text, True in domain))
    limits = TextLimits(text, lengths, tuple(tests))
    return Limits(values, limits, pool, may_be_null, found is not None or not may_be_null)


def _mapped_into(domain: ValueSet, term: Expr) -> ValueSet:
    """The texts that a `map_values` step turns into one of these."""
    cases = [one.args for one in term.walk() if isinstance(one, Call) and one.op == "case"]
    return ValueSet.of(
        key.value
        for args in (cases if domain.points else ())
        for test, result in zip(args[:-1:2], args[1::2], strict=True)
        if isinstance(test, Call) and test.op == "eq" and isinstance(key := test.args[1], Literal)
        if isinstance(key.value, str) and isinstance(result, Literal) and result.type == TEXT
        if result.value in domain
    )


def _pattern_of(test: Expr) -> str | None:
    if not isinstance(test, Call) or not isinstance(last := test.args[-1], Literal):
        return None
    if test.op == "regex_matches":
        return str(test.constant(1))
    around = {"starts_with": "^{}", "ends_with": "{}$", "contains": "{}"}.get(test.op)
    return around.format(regex.escape(last.value)) if around and last.value else None


def _is_like(first: DataType, second: DataType) -> bool:
    return (
        first == second
        or (first.is_number and second.is_number)
        or (first.is_temporal and second.is_temporal)
    )


_NUMBERED_KEY = pl.format("key_{}", pl.int_range(1, pl.len() + 1))


class ColumnGenerator:
    """Draws one column.

    `room` is how many different values there must be. From `turn` on, values are taken in turn.
    """

    def __init__(
        self, variable: Variable, limits: Limits, *, rows: int, room: int = 0, turn: int | None = None
    ) -> None:
        self.variable, self.limits = variable, limits
        self._rows, self._room, self.is_in_turn, self._turn = rows, room, turn is not None, turn or 0
        self._type, self._meaning = variable.column.type, meaning_of(variable.name)
        self.meant = self._type
        is_spelled = limits.text.domain.points is not None or any(must for _, must in limits.text.patterns)
        if self._type == TEXT and limits.values.spans and not is_spelled:
            is_free = limits.text == TextLimits() and not self._meaning.is_id and not variable.mentions
            self.meant = variable.meant or (self._meaning.type if is_free else TEXT)

    @functools.cached_property
    def numbers(self) -> NumberGenerator:
        domain, now = self.limits.values, self.variable.now
        if (
            now
            and self.meant.is_temporal
            and (past := domain & ValueSet.compared("le", now)).held_by(self.meant)
        ):
            domain = past
        # Whole numbers count up, so those that are never reached cost nothing.
        room = self._room * (1000 if self.is_in_turn and self.meant.bits else 1)
        return NumberGenerator(
            self.meant, domain, self._meaning, rows=self._rows, room=room, has_edges=self.variable.has_edges
        )

    @functools.cached_property
    def _texts(self) -> TextGenerator:
        return TextGenerator(self.variable.name, self.limits.text, rows=self._rows, room=self._room)

    @functools.cached_property
    def _pool(self) -> pl.Series | None:
        keys = converted(self.limits.pool.keys, self._type).drop_nulls() if self.limits.pool else None
        if keys is None or keys.is_empty():
            return None
        return keys if self._room else keys.head(max(ids_among(self._rows), 200))

    @functools.cached_property
    def _mentions(self) -> pl.Series:
        domain = self.limits.values
        listed = [one for one in self.variable.mentions if isinstance(one, str) or one in domain]
        values = pl.concat([converted(pl.Series([one]), self._type) for one in listed or [None]]).drop_nulls()
        return values.filter(self.limits.text.allows(values)) if self._type == TEXT else values

    @property
    def is_listed(self) -> bool:
        """Whether its values are particular ones, which a value near one of them is not."""
        return self._pool is not None or self.numbers.is_listed or self.variable.distribution is not None

    @property
    def is_category(self) -> bool:
        """Whether it has a few values, or shares of them that a distribution gives."""
        limits, variable = self.limits, self.variable
        is_few = limits.text.domain.points or limits.values.points or self._type == BOOLEAN
        return bool(is_few or variable.distribution or (self._type == TEXT and variable.mentions))

    @property
    def capacity(self) -> float:
        if self._pool is not None or self.meant.is_nested:
            return float("inf") if self._pool is None else len(self._pool)
        return self._texts.capacity if self.meant in TEXTUAL else self.numbers.capacity

    def draw(self, rng: RandomSource, count: int) -> pl.Series:
        if not self.limits.may_be_present:
            return pl.repeat(None, count, dtype=polars_type(self._type), eager=True)
        values, share = self.present(rng, count), self.variable.null_share
        if not (self.limits.may_be_null and share) or self.is_in_turn:
            return values
        return pl.select(pl.when(rng.hits(1 - share, count)).then(values)).to_series()

    def present(self, rng: RandomSource, count: int) -> pl.Series:
        serials = pl.int_range(self._turn, self._turn + count, eager=True) if self.is_in_turn else None
        self._turn += count
        shape = self.variable.distribution
        if shape and shape.weights and not self.is_in_turn:
            weights = [float(weight) for weight in shape.weights.values()]
            listed = converted(pl.Series(list(shape.weights)), self._type)
            return listed.gather(rng.weighted(weights, count))
        if (pool := self._pool) is not None:
            return rng.pick(pool, count) if serials is None else pool.gather(serials % len(pool))
        if layout := self.variable.layout:
            day = Variable(Column(DATE, ""), self.variable.name)
            dates = ColumnGenerator(day, Limits(), rows=self._rows, room=self._room)
            return spelled(dates.present(rng, count), layout, rng)
        values = converted(self._of_its_kind(rng, count, serials), self._type)
        is_listed = self.limits.text.domain.points is not None or self.limits.values.points is not None
        if len(self._mentions) and not (self.is_in_turn or is_listed or shape):
            is_mentioned = rng.hits(0.5 if self._type == TEXT else 0.1, count)
            values = rng.pick(self._mentions, count).zip_with(is_mentioned, values)
        return values

    def typed(self, rng: RandomSource, count: int) -> pl.Series:
        """Values as they are meant, and not as text."""
        if self._type == self.meant or self._pool is not None:
            return converted(self.present(rng, count), self.meant)
        return self._of_its_kind(rng, count, None)

    def _of_its_kind(self, rng: RandomSource, count: int, serials: pl.Series | None) -> pl.Series:
        meant, shape = self.meant, self.variable.distribution
        if meant.is_nested:
            return self._nested(rng, count)
        if meant in TEXTUAL:
            return self._texts.draw(rng, count, serials)
        if not shape or not (shape.uniform or shape.normal or shape.lognormal):
            return self.numbers.draw(rng, count) if serials is None else self.numbers.in_turn(serials)
        values = self.numbers.distributed(rng, count, shape)
        for _ in range(20):
            if missing := values.null_count():
                values = replaced(values, values.is_null(), self.numbers.distributed(rng, missing, shape))
        return values.fill_null(self.numbers.draw(rng, count)) if values.has_nulls() else values

    def _nested(self, rng: RandomSource, count: int) -> pl.Series:
        def inner(name: str, datatype: DataType, count: int) -> pl.Series:
            variable = Variable(Column(datatype, name), name)
            return ColumnGenerator(variable, Limits(), rows=self._rows).present(rng, count).alias(name)

        if self.meant.kind is Kind.STRUCT:
            values = pl.DataFrame(
                [inner(name, member, count) for name, member in self.meant.members]
            ).to_struct()
        else:
            lengths = rng.weighted([1, 4, 4, 3, 1], count)
            name = self.variable.name.removesuffix("s")
            values = as_lists(inner(name, self.meant.element, int(lengths.sum())), lengths)
            if self.meant.kind is Kind.MAP:
                values = values.list.eval(pl.element().struct.with_fields(key=_NUMBERED_KEY))
        return (
            values
            if self._type.is_nested
            else as_json(values.cast(polars_type(self.meant, "UTC")) if self.meant.has_map else values)
        )

    @functools.cached_property
    def unbound(self) -> "ColumnGenerator":
        """As if no rule spoke of it."""
        return ColumnGenerator(replace(self.variable, distribution=None), Limits(), rows=self._rows)
