"""Numbers as accounts write them: with a currency sign, and negative as `(5)` or `5-`."""

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources.values.text_columns import joined, matching, text, where

_SPACE = "[ \u00a0\u202f]*"
# `R$` and `US$` are not `$`.
_SIGN = r"(?:[A-Z]{1,3})?\p{Sc}"
_MINUS = "[-\u2212]"
_DIGITS = "[.,]?[0-9](?:[-+0-9.,eE'’ \u00a0\u202f\u2009]*[0-9])?"
_SIGN_BEFORE = rf"^([-+\x{{2212}}(]?){_SPACE}{_SIGN}{_SPACE}"
_SIGN_AFTER = rf"{_SPACE}{_SIGN}{_SPACE}([-\x{{2212}})]?)$"
_NEGATIVE = rf"^(?:\({_SPACE}({_DIGITS}){_SPACE}\)|({_DIGITS}){_SPACE}{_MINUS}|{_MINUS}{_SPACE}({_DIGITS}))$"
# Finds at least every amount, and no plain number.
MAYBE = rf"\p{{Sc}}|^\(|[0-9]{_SPACE}{_MINUS}$"


def parts(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Each amount's currency sign or else "", and its number with any minus first. Null for other cells."""
    cells = where(matching(cells, MAYBE), cells)
    signs = pc.extract_regex(cells, f"(?P<sign>{_SIGN})").flatten()[0].fill_null("")
    bare = pc.if_else(
        matching(cells, _SIGN_BEFORE),
        pc.replace_substring_regex(cells, _SIGN_BEFORE, r"\1"),
        pc.replace_substring_regex(cells, _SIGN_AFTER, r"\1"),
    )
    # A spreadsheet's accounting format shows zero as `$ -`.
    bare = pc.if_else(pc.equal(bare, text("-")), text("0"), bare)
    negative = where(matching(bare, _NEGATIVE), bare)
    negative = joined("-", pc.replace_substring_regex(negative, _NEGATIVE, r"\1\2\3"))
    numbers = pc.coalesce(negative, where(matching(bare, rf"^\+?{_DIGITS}$"), bare))
    return where(numbers.is_valid(), signs), numbers
