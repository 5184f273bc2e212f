"""What the cells of a column of text look like, counted over all rows."""

from collections import Counter
from enum import Enum

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources.cells import currency, epochs
from lakelogic_dagster.sources.cells.date_formats import LOOKS_LIKE_A_DATE, DateEvidence
from lakelogic_dagster.sources.cells.number_formats import NumberFormat
from lakelogic_dagster.sources.values.text_columns import matching
from lakelogic_dagster.sql.types import grammar

# These mean nothing else in any column.
SURELY_MISSING = (
    *("N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaT", "(null)", "0000-00-00"),
    "0000-00-00 00:00:00",
)
_PERHAPS_MISSING = ("-", "--", "–", "—", ".", "..", "?", "None", "none", "nil", "NIL", "missing")
_MOST_SHAPES, _EXAMPLES_OF_A_SHAPE = 200, 4


class CellKind(Enum):
    """A cell has the first of these that it matches."""

    COMPACT_DAY = epochs.COMPACT_DAY
    WHOLE = r"^(?:-?(?:0|[1-9][0-9]{0,14})|\+(?:0|[1-9][0-9]{0,5}))$"
    CENTS = r"^-?(?:0|[1-9][0-9]{0,12})\.[0-9]{2}$"
    ISO_DAY = "^[1-9][0-9]{3}-[0-9]{1,2}-[0-9]{1,2}$"
    ISO_MOMENT = grammar.TIMESTAMP
    ZERO_LED = "^[-+]?0[0-9]+(?:[.,][0-9]+)?$"
    # More digits than a float holds.
    LONG_WHOLE = "^-?[0-9]{16,18}$"
    LONG_FRACTION = r"^-?(?:[1-9][0-9]{0,19}\.[0-9]{17,18}|[1-9][0-9]{13,19}\.[0-9]{2,18})$"
    CODE = r"^(?:-?[0-9]{19,}|\+[0-9]{7,})$"
    # Among integers, 12E3 is a code.
    POWER = "^[0-9]+[eE][0-9]+$"
    TRUE_FALSE = "^(?i:true|false)$"
    YES = "^(?i:yes)$"
    NO = "^(?i:no)$"


class CellCounts:
    def __init__(self) -> None:
        self.values = 0
        self.looks: Counter[CellKind] = Counter()
        self.missing_words: Counter[str] = Counter()
        # The other numbers. By decimal comma or not: those that only it reads, and those with its mark.
        self.in_either_style = 0
        self.only_in: Counter[bool] = Counter()
        self.fractions: Counter[bool] = Counter()
        self.comma_cents = 0
        # Like `1,234`, which nothing but the rest of the file can decide.
        self.doubtful = 0
        self.spelled_dates = 0
        self.dates = DateEvidence()
        self._dates_by_shape: dict[str, list[str]] = {}

    @property
    def date_examples(self) -> list[str]:
        return [example for examples in self._dates_by_shape.values() for example in examples]

    def add(self, cells: pa.Array) -> None:
        """`cells` are trimmed, and none is missing."""
        self.values += len(cells)
        # A reader takes amounts for numbers, and the trial shows whether their signs agree.
        is_amount = matching(cells, currency.MAYBE)
        left = _Distinct(pc.coalesce(currency.parts(cells)[1], cells) if is_amount.true_count else cells)
        words = pa.array([*SURELY_MISSING, *_PERHAPS_MISSING], cells.type)
        is_word = pc.is_in(left.values, words)
        self.missing_words.update(left.counted(is_word))
        left.take(is_word)
        for look in CellKind:
            self.looks[look] += left.take(matching(left.values, look.value))
        self._add_numbers(left)
        is_dated = matching(left.values, LOOKS_LIKE_A_DATE)
        if is_dated.true_count:
            self._keep_examples(left.values.filter(is_dated))
            self.spelled_dates += left.take(is_dated)
        if self.spelled_dates or self.looks[CellKind.ISO_DAY] or self.looks[CellKind.ISO_MOMENT]:
            self.dates.add(cells)

    def _add_numbers(self, left: "_Distinct") -> None:
        values = left.values
        point = pc.or_(NumberFormat(False).fits(values), matching(values, grammar.FLOAT))
        comma = NumberFormat(True).fits(values)
        either = pc.and_(point, comma)
        if not pc.or_(point, comma).true_count:
            return
        self.in_either_style += left.count(either)
        self.doubtful += left.count(pc.and_(either, matching(values, ",")))
        self.comma_cents += left.count(pc.and_(comma, matching(values, ",[0-9]{2}$")))
        for style, fits, mark in ((False, point, "[.eE]"), (True, comma, "[,eE]")):
            self.only_in[style] += left.count(pc.and_not(fits, either))
            self.fractions[style] += left.count(pc.and_(fits, matching(values, mark)))
        left.take(pc.or_(point, comma))

    def _keep_examples(self, dates: pa.Array) -> None:
        for ordered in (dates, dates[::-1]):
            shapes = pc.replace_substring_regex(
                pc.replace_substring_regex(ordered, "[0-9]", "9"), "[A-Za-z]+", "a"
            )
            distinct = pc.unique(shapes)[:_MOST_SHAPES]
            firsts = ordered.take(pc.index_in(distinct, shapes))
            for shape, example in zip(distinct.to_pylist(), firsts.to_pylist(), strict=True):
                kept = self._dates_by_shape.get(shape, [])
                if len(kept) < _EXAMPLES_OF_A_SHAPE and (kept or len(self._dates_by_shape) < _MOST_SHAPES):
                    self._dates_by_shape[shape] = [*kept, example]


class _Distinct:
    """The values that have not been told yet, each once, with their counts."""

    def __init__(self, cells: pa.Array) -> None:
        self.values, self._counts = pc.value_counts(cells).flatten()

    def count(self, flags: pa.Array) -> int:
        return int(pc.sum(self._counts.filter(flags), min_count=0).as_py())

    def counted(self, flags: pa.Array) -> dict[str, int]:
        return dict(
            zip(self.values.filter(flags).to_pylist(), self._counts.filter(flags).to_pylist(), strict=True)
        )

    def take(self, flags: pa.Array) -> int:
        if not flags.true_count:
            return 0
        count, others = self.count(flags), pc.invert(flags)
        self.values, self._counts = self.values.filter(others), self._counts.filter(others)
        return count
