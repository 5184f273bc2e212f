"""The pattern of a column of identifiers, from the shapes of its values."""

import re
from collections import Counter
from collections.abc import Sequence

from lakelogic_dagster.authoring.inference import name_hints
from lakelogic_dagster.authoring.inference.profile import KNOWN_PATTERNS, ColumnProfile
from lakelogic_dagster.contract.values.date_formats import MONTH_NAME

_RUN = re.compile(r"A+|a+|[09]+|.", re.DOTALL)
_CODE = re.compile(r"[Aa09#][Aa09_./:#-]{0,39}")
_CLASSES = {"A": "[A-Z]", "a": "[a-z]", "9": "[0-9]"}
_LONGEST_PREFIX = 8


def pattern_of(column: ColumnProfile, outliers: int) -> tuple[str, str, int] | None:
    """The pattern, what the values are in words, and how many have it."""
    for pattern, what in KNOWN_PATTERNS.items():
        if column.present - column.matching[pattern] <= outliers:
            return pattern, f"are {what}", column.matching[pattern]
    shapes = column.shapes or Counter()
    skeletons: Counter[str] = Counter()
    for shape, count in shapes.items():
        skeletons[_skeleton(shape)] += count if _CODE.fullmatch(shape) else 0
    skeleton, count = (skeletons.most_common(1) or [("", 0)])[0]
    is_named = name_hints.is_identifier(column.name) or name_hints.is_code(column.name)
    if column.present - count > outliers or not (
        is_named or ("9" in skeleton and re.match("[Aa]", skeleton))
    ):
        return None
    alike = [
        _RUN.findall(shape) for shape in shapes if _skeleton(shape) == skeleton and _CODE.fullmatch(shape)
    ]
    parts = [_part(runs, is_fixed=name_hints.is_code(column.name)) for runs in zip(*alike, strict=True)]
    if "9" not in skeleton and any(part.endswith("+") for part in parts):
        return None
    # Letters that every value starts with name the kind of thing. A month's name would change.
    prefix, sharing = ((column.prefixes or Counter()).most_common(1) or [("", 0)])[0]
    if (
        "9" in skeleton
        and column.is_varied
        and sharing >= count
        and 0 < len(prefix) <= _LONGEST_PREFIX
        and not re.fullmatch(MONTH_NAME, prefix)
    ):
        letters = len(skeleton) - len(skeleton.lstrip("Aa"))
        parts[:letters] = [prefix]
    return f"^{''.join(parts)}$", "have this form", count


def _skeleton(shape: str) -> str:
    return "".join(run[0] for run in _RUN.findall(shape.replace("0", "9")))


def _part(runs: Sequence[str], *, is_fixed: bool) -> str:
    kind, lengths = runs[0][0].replace("0", "9"), {len(run) for run in runs}
    if kind not in _CLASSES:
        return r"\." if kind == "." else kind
    if len(lengths) > 1:
        return f"{_CLASSES[kind]}+"
    # A number that is not padded with zeros may be a counter, which will grow longer.
    may_grow = kind == "9" and not is_fixed and not any(run.startswith("0") for run in runs)
    length = lengths.pop()
    if length == 1:
        return _CLASSES[kind] + "+" * may_grow
    return f"{_CLASSES[kind]}{{{length}{',' * may_grow}}}"
