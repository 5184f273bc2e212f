"""Telling apart the rows that one record became, so that one can be replayed without the others.

A row's part has a word for each step that gave its record several rows, as in `explode:2/3`. It says how
many there were, so that it names no other row once a list has changed its length.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from lakelogic_dagster.datatypes import TEXT
from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Column, Expr
from lakelogic_dagster.sql.types.to_text import json_array

# Starts the word for one of several rows that an `sql` step made of a record. Those have no order.
OF_QUERY = "query:"


@dataclass(frozen=True)
class ExplodeLevel:
    """One step that multiplies rows. The others are keys of carried columns."""

    step: str
    position: str
    count: str
    # What the row was joined with, since a link's rows can change places.
    values: tuple[str, ...] = ()


def part_of(levels: Sequence[ExplodeLevel], carried: Mapping[str, Column]) -> Expr:
    """Empty for a record's only row."""
    words = [_word(level, carried) for level in levels if level.position in carried]
    return ops.join_present(" ", words)


def _word(level: ExplodeLevel, carried: Mapping[str, Column]) -> Expr:
    position, count = (ops.convert(carried[key], TEXT) for key in (level.position, level.count))
    word = [ops.lit(f"{level.step}:"), position, ops.lit("/"), count]
    if level.values:
        word += [ops.lit(":"), digest_of(json_array([carried[key] for key in level.values]))]
    return ops.when(ops.test("gt", carried[level.count], 1), ops.concat(*word))


def digest_of(text: Expr) -> Expr:
    return ops.text("left_of", ops.text("sha256", text), 12)


def listed(parts: Iterable[str]) -> str:
    """As `is_listed` reads it."""
    return "".join(f"<{part}>" for part in sorted(parts))


def is_listed(part: Expr, parts: Expr) -> Expr:
    return ops.is_true(ops.test("contains", parts, ops.concat("<", part, ">")))


def is_within(part: str, other: str) -> bool:
    """Whether a part is another, or one that a later step made of it."""
    return not other or f"{part} ".startswith(f"{other} ")
