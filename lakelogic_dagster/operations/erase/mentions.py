"""Finding a value in any text, where it is distinctive enough not to be something else."""

import json
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources.erasures import any_of, holding
from lakelogic_dagster.sources.values.arrow_columns import Column

_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?!\d).*")
# kim@example.com is not in joakim@example.com, nor in kim@example.com.au. In JSON, \\n may come before it.
_BEFORE = r"(?:^|[^\pL\pN._+-]|\\[nrt])"
_AFTER = r"(?:$|[^\pL\pN_.-]|\.(?:$|[^\pL\pN]|(?:csv|tsv|txt|jsonl?|parquet|xlsx)\b))"
_AT_ONCE = 200


def is_distinctive(value: str) -> bool:
    """An address, a full name or a long code is. 4711, Miller and a date could be any column's."""
    if "@" in value.strip("@"):
        return True
    if value.isdigit():
        return len(value) >= 11
    is_quantity = re.fullmatch(r"-?\d*[.,]\d+", value) or (_DATE.fullmatch(value) and len(value) <= 10)
    return len(value) >= 7 and not is_quantity and re.search(r"\d|\w\s+\w", value) is not None


class Mentions:
    """Tells the cells that hold one of some values, alone or within other text. It can be pickled."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values = sorted(values := set(values), key=len, reverse=True)
        forms = {form for one in values for form in (one, json.dumps(one)[1:-1])}
        escaped = sorted(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", one) for one in forms)
        groups = ("|".join(escaped[at : at + _AT_ONCE]) for at in range(0, len(escaped), _AT_ONCE))
        self._patterns = [f"(?i){_BEFORE}(?:{one}){_AFTER}" for one in groups]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def in_column(self, column: Column) -> pa.Array:
        def test(texts: pa.Array) -> pa.Array:
            return any_of((pc.match_substring_regex(texts, one) for one in self._patterns), len(texts))

        return holding(column, test) if self else pa.repeat(False, len(column))

    def in_rows(self, rows: pa.Table) -> pa.Array:
        return any_of(map(self.in_column, rows.columns), len(rows))

    def in_text(self, text: str) -> bool:
        return bool(self.in_column(pa.array([text], pa.large_string())).true_count)

    def replaced(self, text: str, by: str) -> str:
        """In a file's name or a reason, where a value may be joined to other words by any mark."""
        for value in (one for one in self._values if one.lower() in text.lower()):
            text = re.sub(rf"(?i)(?<![^\W_]){re.escape(value)}(?![^\W_])", by, text)
        return text

    def texts_in(self, column: Column) -> set[str]:
        """The texts themselves, also those in lists and structs."""
        found: set[str] = set()

        def note(texts: pa.Array) -> pa.Array:
            found.update(texts.filter(flags := self.in_column(texts)).to_pylist())
            return flags

        holding(column, note)
        return found
