"""What a condition says of values, read off its typed tree: ranges, sets, presence and contradictions.

A term is a column, or any expression that is not understood further. Terms are taken to be independent, so
what is found impossible is impossible, while what is found possible may not be.
"""

import datetime
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from lakelogic_dagster.authoring.conditions.evaluation import folded
from lakelogic_dagster.authoring.conditions.value_sets import (
    ANYTHING,
    FALSE,
    MISSING,
    PRESENT,
    TRUE,
    ValueSet,
)
from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.datatypes import BOOLEAN, FLOAT, INT64, NULL, Schema, wider
from lakelogic_dagster.names import matches
from lakelogic_dagster.plan.flow.row_checks import as_test
from lakelogic_dagster.plan.rules.row_rules import PlannedRowRule
from lakelogic_dagster.sql.binder import parser
from lakelogic_dagster.sql.binder.bind import bind_row_expression
from lakelogic_dagster.sql.binder.scope import Environment
from lakelogic_dagster.sql.errors import SqlError
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.builder import ColumnFactory, NamedRelation
from lakelogic_dagster.sql.ir.expressions import Call, Column, Expr, Literal
from lakelogic_dagster.sql.ir.relations import Scan

_Key = TypeVar("_Key")

MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# Operations that can have a value although an argument has none.
TAKE_NULLS = frozenset(
    {"and", "or", "case", "coalesce", "is_null", "same", "greatest", "least", "concat_ws", "opaque"}
    | {"make_list", "make_struct", "list_map"}
)
CASTS = ("cast", "cast_written", "convert")
_MOST_GUESSES = 500


@dataclass(frozen=True)
class _Is:
    term: Expr
    domain: ValueSet


@dataclass(frozen=True)
class _Group:
    needs_all: bool
    parts: tuple["_Formula", ...]


_Formula: TypeAlias = _Is | _Group
Bounds: TypeAlias = dict[Expr, ValueSet]


def bounds(*conditions: Expr) -> Bounds | None:
    """The values that each term can have where all conditions are true. None if they never are."""
    return _narrowed(_all_true(conditions), {})


def can_hold(*conditions: Expr) -> bool:
    """False only if no row can make them all true."""
    waiting: list[tuple[tuple[_Formula, ...], Bounds]] = [((_all_true(conditions),), {})]
    for _ in range(_MOST_GUESSES):
        if not waiting:
            return False
        formulas, known = waiting.pop()
        if (narrowed := _narrowed(_all(*formulas), known)) is None:
            continue
        choices = [one for one in _all(*formulas).parts if isinstance(one, _Group)]
        if not choices:
            return True
        waiting += [((option, *choices[1:]), narrowed) for option in choices[0].parts]
    return True


def implies(condition: Expr, other: Expr) -> bool:
    """True only if every row that passes `condition` passes `other`."""
    return not can_hold(condition, fails(other))


def fails(condition: Expr) -> Expr:
    return ops.not_(ops.is_true(condition))


def contradiction(conditions: Mapping[_Key, Expr], *given: Expr) -> list[_Key]:
    """Conditions that cannot hold together, none of which can be left out. Empty if none are found."""
    if can_hold(*conditions.values(), *given):
        return []
    needed = dict(conditions)
    for key in conditions:
        if not can_hold(*(one for other, one in needed.items() if other != key), *given):
            del needed[key]
    return list(needed)


def rule_condition(
    rule: PlannedRowRule, contract: Contract, now: datetime.datetime, types: Schema | None = None
) -> Expr:
    """A rule over columns that go by their names in lower case, so that two contracts' rules can meet.

    Columns have `types`, else those of the fields. A rule that looks at other rows is one term.
    """
    known = {field.name: field.datatype for field in contract.fields} | (types or {})
    known |= {name: NULL for name in parser.column_names(rule.sql) if not matches(name, known)}
    columns = {name: Column(datatype, name.lower()) for name, datatype in known.items()}
    whole = ops.test("opaque", rule.condition, Column(NULL, ""))
    if parser.compares_rows(rule.sql):
        return whole
    table = NamedRelation(Scan("source", tuple(columns.values())), columns)
    environment = Environment({"source": table, contract.name: table}, now, ColumnFactory())
    try:
        return folded(as_test(bind_row_expression(rule.condition, table, environment)))
    except SqlError:
        # It was written for the columns as they are between two steps, or loading reports it.
        return whole


def bare(value: Expr) -> Expr:
    """Without the casts around it that change no value."""
    while isinstance(value, Call) and value.op in CASTS:
        inner = value.args[0].type
        is_wider = wider(inner, value.type) == value.type or (inner.is_number and value.type == FLOAT)
        if not is_wider or inner == NULL:
            break
        value = value.args[0]
    return value


def _all_true(conditions: Sequence[Expr]) -> _Formula:
    return _all(*(_read(folded(condition), TRUE) for condition in conditions))


def _all(*parts: _Formula) -> _Group:
    flat = [one.parts if isinstance(one, _Group) and one.needs_all else (one,) for one in parts]
    return _Group(True, tuple(part for some in flat for part in some))


def _any(*parts: _Formula) -> _Formula:
    return parts[0] if len(parts) == 1 else _Group(False, parts)


def _is_constant(value: Expr) -> bool:
    if not isinstance(value, Literal) or value.type.is_nested:
        return False
    return not isinstance(value.value, float) or math.isfinite(value.value)


@functools.lru_cache(maxsize=16384)
def _read(value: Expr, wanted: ValueSet) -> _Formula:
    """What it takes for a value to lie in a domain."""
    value = bare(value)
    if not (wanted := wanted.held_by(value.type)):
        return _any()
    if isinstance(value, Literal) and _is_constant(value):
        return _all() if value.value in wanted else _any()
    if not isinstance(value, Call):
        return _Is(value, wanted)
    if value.op == "coalesce" and value.args[1:] == (ops.FALSE,):
        return _read(value.args[0], wanted | MISSING if False in wanted else wanted & PRESENT)
    if value.op == "coalesce":
        first, rest = value.args[0], ops.coalesce(*value.args[1:]) if value.args[1:] else ops.null(value.type)
        options = _any(_read(first, wanted & PRESENT), _all(_read(first, MISSING), _read(rest, wanted)))
        return _all(_Is(value, wanted), options)
    if value.op == "case" and value.type == BOOLEAN:
        test, result, *others = value.args
        rest = value.but(args=tuple(others)) if len(others) > 1 else others[0]
        taken = _all(_read(test, TRUE), _read(result, wanted))
        return _any(taken, _all(_read(test, ~TRUE), _read(rest, wanted)))
    if value.type == BOOLEAN and (formula := _read_test(value, wanted)):
        return formula
    return _term(value, wanted)


def _term(value: Call, wanted: ValueSet) -> _Formula:
    if wanted.null or value.op in TAKE_NULLS:
        return _Is(value, wanted)
    present = [_read(one, PRESENT) for one in value.args if not isinstance(one, Literal)]
    is_size = value.op in ("length", "list_length", "abs")
    return _all(_Is(value, wanted & ValueSet.compared("ge", 0) if is_size else wanted), *present)


def _read_test(test: Call, wanted: ValueSet) -> _Formula | None:
    def split(true: ValueSet, false: ValueSet, null: ValueSet = MISSING) -> ValueSet:
        outcomes = ((True, true), (False, false), (None, null))
        return functools.reduce(ValueSet.__or__, (one for key, one in outcomes if key in wanted), ~ANYTHING)

    first, last = test.args[0], test.args[-1]
    if test.op == "not":
        return _read(first, split(FALSE, TRUE))
    if test.op == "is_null":
        return _read(first, split(MISSING, PRESENT, ~ANYTHING))
    if test.op in ("and", "or"):
        is_and = test.op == "and"
        neutral, decisive = (TRUE, FALSE) if is_and else (FALSE, TRUE)
        unknown = wanted & MISSING
        undecided = _all(*(_read(one, neutral | unknown) for one in test.args))
        if wanted & decisive:
            some = [_read(one, decisive | unknown) for one in test.args]
            return _any(*some, *([undecided] if wanted & neutral else []))
        if wanted & neutral:
            return undecided
        return _all(undecided, _any(*(_read(one, MISSING) for one in test.args)))
    if test.op == "is_in":
        listed = ValueSet.of(test.constant(1))
        return _read(first, split(listed, ~listed & PRESENT))
    if test.op not in (*MIRRORED, "same") or first.type.is_nested:
        return None
    op = "eq" if test.op == "same" else test.op
    if _is_constant(first):
        op, first, last = MIRRORED[op], last, first
    if isinstance(last, Literal) and _is_constant(last):
        if last.value is None:
            return None if test.op == "same" else _all() if wanted.null else _any()
        true = ValueSet.compared(op, last.value)
        is_total = test.op == "same"
        return _read(first, split(true, ~true, ~ANYTHING) if is_total else split(true, ~true & PRESENT))
    if test.op == "same":
        return None
    # The order of two values is one term, however the comparison is written.
    first, last = bare(first), bare(last)
    if hash(first) > hash(last):
        op, first, last = MIRRORED[op], last, first
    true = ValueSet.compared(op, 0)
    return _read(Call(INT64, "order", (first, last)), split(true, ~true & PRESENT))


def _narrowed(formula: _Formula, known: Bounds) -> Bounds | None:
    if isinstance(formula, _Is):
        domain = (known.get(formula.term, ANYTHING) & formula.domain).held_by(formula.term.type)
        return {**known, formula.term: domain} if domain else None
    if formula.needs_all:
        choices: list[_Formula] = [part for part in formula.parts if isinstance(part, _Group)]
        # What one choice settles may settle another.
        facts: list[_Formula] = [part for part in formula.parts if isinstance(part, _Is)]
        for part in [*facts, *choices, *choices[:-1]]:
            if (narrowed := _narrowed(part, known)) is None:
                return None
            known = narrowed
        return known
    options = [found for part in formula.parts if (found := _narrowed(part, known)) is not None]
    if len(options) < 2:
        return options[0] if options else None
    return {
        term: domain if all(one[term] is domain for one in options) else _union(term, options)
        for term, domain in options[0].items()
        if all(term in one for one in options)
    }


def _union(term: Expr, options: list[Bounds]) -> ValueSet:
    return functools.reduce(ValueSet.__or__, (one[term] for one in options))
