"""A type for each column, and the options that its cells need. A trial run has the last word."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lakelogic_dagster import datatypes as dt
from lakelogic_dagster.authoring.inference import dialect, name_hints
from lakelogic_dagster.authoring.inference.cells import SURELY_MISSING, CellCounts, CellKind
from lakelogic_dagster.authoring.inference.reading import RawSample, SeenColumn
from lakelogic_dagster.authoring.yaml_text import Noted
from lakelogic_dagster.contract.sections.source_options import SourceOptions
from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.sources.cells.pii_detection import CARDS

UNCLEAR_DATES = "dates, but the file does not say how to read them: set source.options.date_formats"
UNCLEAR_NUMBERS = "numbers, but the file does not say what a comma means: set source.options.decimal_comma"
_SHORT_YEAR = re.compile(r"[0-9]{1,2}([-/]|\.(?=[0-9]{2}\.))(?:[0-9]{1,2}|[A-Za-z]{3})\1[0-9]{2}(?: .*)?")


@dataclass(frozen=True)
class Proposal:
    """The type that is proposed for a column, and the comment on it."""

    type: DataType
    comment: str = ""
    # Whether a person has to decide something.
    is_open: bool = False


def tolerated(name: str, values: int) -> int:
    """How many of a column's values may be outliers. In an identifier, a few letters are likely meant."""
    return values // 1000 if name_hints.is_identifier(name) else max(values // 100, int(values >= 20))


def propose(look: RawSample, given: SourceOptions) -> tuple[list[Proposal], dict[str, Any]]:
    texts = [column for column in look.columns if column.type == dt.TEXT]
    options: dict[str, Any] = {}
    comma = given.decimal_comma
    if look.dialects and comma is None and (comma := _decimal_comma(texts)) is not None:
        has_groups = any(one.cells.doubtful or one.cells.only_in[True] for one in texts if _are_numbers(one))
        options = {"decimal_comma": comma} if comma or has_groups else {}

    def proposals(missing: Sequence[str]) -> list[Proposal]:
        return [_proposal(column, look, given, comma, missing) for column in look.columns]

    found = proposals(())
    if (
        look.dialects
        and not given.null_values
        and (missing := _missing_words(look.columns, found, proposals))
    ):
        options["null_values"] = Noted(missing, "these stand among numbers or dates")
        found = proposals(missing)
    dated = [column.cells for column, one in zip(look.columns, found, strict=True) if one.type.is_temporal]
    if look.dialects and not given.date_formats and (formats := dialect.date_formats(dated)):
        options["date_formats"] = formats
    return found, options


def _missing_words(
    columns: Sequence[SeenColumn],
    strict: Sequence[Proposal],
    proposals: Callable[[list[str]], list[Proposal]],
) -> list[str]:
    """Those that keep a column from its type. The option holds for all columns, so none may mean them."""
    every = [word for column in columns for word in column.cells.missing_words]
    needed: dict[str, None] = {}
    meant: set[str] = set()
    for column, before, after in zip(columns, strict, proposals(every), strict=True):
        if after.type == dt.TEXT:
            meant.update(column.cells.missing_words)
        elif before.type == dt.TEXT:
            needed |= dict.fromkeys(column.cells.missing_words)
    return [word for word in needed if word in SURELY_MISSING or word not in meant]


def _plain_numbers(cells: CellCounts) -> int:
    return cells.looks[CellKind.WHOLE] + cells.looks[CellKind.COMPACT_DAY] + cells.looks[CellKind.LONG_WHOLE]


def _in_style(cells: CellCounts, comma: bool) -> int:
    """The cells that only this style reads."""
    return cells.only_in[comma] + (
        0 if comma else cells.looks[CellKind.CENTS] + cells.looks[CellKind.LONG_FRACTION]
    )


def _are_numbers(column: SeenColumn) -> bool:
    cells = column.cells
    numbers = _plain_numbers(cells) + cells.in_either_style + _in_style(cells, True) + _in_style(cells, False)
    values = cells.values - cells.missing_words.total()
    return not name_hints.is_code(column.name) and values - numbers <= tolerated(column.name, values)


def _decimal_comma(columns: Sequence[SeenColumn]) -> bool | None:
    """None if nothing decides, or if the cells point both ways."""
    votes = Counter(
        {
            comma: sum(_in_style(one.cells, comma) for one in columns if _are_numbers(one))
            for comma in (False, True)
        }
    )
    (style, most), (_, fewest) = votes.most_common()
    return style if most and fewest <= tolerated("", most + fewest) else None


def _proposal(
    column: SeenColumn, look: RawSample, given: SourceOptions, comma: bool | None, missing: Sequence[str]
) -> Proposal:
    if column.type not in (dt.TEXT, dt.NULL) or column.objects.are_all(column.cells.values):
        return _own_type(column)
    name, cells, looks = column.name, column.cells, column.cells.looks
    values = cells.values - sum(cells.missing_words[word] for word in set(missing))
    if not values:
        return Proposal(dt.TEXT, "no value shows its type")

    def suffices(count: int) -> bool:
        return count > 0 and values - count <= tolerated(name, values)

    if suffices(
        looks[CellKind.TRUE_FALSE] + (looks[CellKind.YES] + looks[CellKind.NO] if looks[CellKind.YES] else 0)
    ):
        return Proposal(dt.BOOLEAN)
    compact = (
        looks[CellKind.COMPACT_DAY] if name_hints.is_day(name) and not name_hints.is_identifier(name) else 0
    )
    if suffices(looks[CellKind.ISO_DAY] + looks[CellKind.ISO_MOMENT] + compact + cells.spelled_dates):
        spelling, examples = cells.dates.spelling(), cells.date_examples
        if given.date_formats or not spelling or spelling.note or suffices(values - cells.spelled_dates):
            has_time = looks[CellKind.ISO_MOMENT] or any(":" in example for example in examples)
            return Proposal(dt.TIMESTAMP if has_time else dt.DATE)
        if all(map(_SHORT_YEAR.fullmatch, examples)):
            return Proposal(dt.TEXT, UNCLEAR_DATES, is_open=True)
    # A format with types of its own has said that its identifiers are text.
    if name_hints.is_code(name) or (name_hints.is_identifier(name) and not look.is_delimited):
        return Proposal(dt.TEXT)
    return _number(column, comma, values)


def _number(column: SeenColumn, comma: bool | None, values: int) -> Proposal:
    name, cells, looks = column.name, column.cells, column.cells.looks
    styles = (False, True) if comma is None else (comma,)
    fractions = sum(cells.fractions[style] for style in styles)
    if comma is not True:
        fractions += looks[CellKind.CENTS] + looks[CellKind.LONG_FRACTION]
    numbers = _plain_numbers(cells) + cells.in_either_style + sum(_in_style(cells, style) for style in styles)
    numbers += looks[CellKind.POWER] if fractions else 0
    codes, allowed = looks[CellKind.ZERO_LED] + looks[CellKind.CODE], tolerated(name, values)
    if values - numbers - codes > allowed:
        is_mixed = numbers * 10 > values * 9
        return Proposal(dt.TEXT, f"{numbers:,} of its {values:,} values are numbers" if is_mixed else "")
    # Here a cast would change a value and not refuse it, so one cell is enough.
    if codes > (allowed if fractions * 2 > values else 0) or (looks[CellKind.LONG_WHOLE] and fractions):
        return Proposal(
            dt.TEXT, "a code: " + ("it has leading zeros" if looks[CellKind.ZERO_LED] else "it is too long")
        )
    if CARDS in column.personal.kinds or (fractions and name_hints.is_identifier(name)):
        return Proposal(dt.TEXT)
    if not fractions and name_hints.is_fractional(name) and not looks[CellKind.LONG_WHOLE]:
        return Proposal(dt.FLOAT, "whole numbers so far")
    if not fractions:
        return Proposal(dt.INT64)
    if looks[CellKind.LONG_FRACTION]:
        return Proposal(dt.decimal(38, 18), "more digits than a double holds")
    cents = cells.comma_cents if comma else looks[CellKind.CENTS]
    is_exact = name_hints.is_money(name) and cents == numbers
    return Proposal(dt.decimal(18, 2) if is_exact else dt.FLOAT)


def _own_type(column: SeenColumn) -> Proposal:
    datatype = column.objects.drafted()
    return Proposal(datatype, "its keys vary" if datatype.has_map and not column.type.has_map else "")


def as_text(column: SeenColumn, refused: Proposal, mismatches: int, *, is_file: bool) -> Proposal:
    """For a column whose type too many values did not fit."""
    cells = column.cells
    if is_file and refused.type.is_temporal and cells.spelled_dates:
        return Proposal(dt.TEXT, UNCLEAR_DATES, is_open=True)
    if is_file and refused.type.is_number and (cells.doubtful or cells.only_in[True]):
        return Proposal(dt.TEXT, UNCLEAR_NUMBERS, is_open=True)
    return Proposal(dt.TEXT, f"{mismatches:,} of its values do not fit {refused.type}")
