"""The type names of warehouses, Spark, pandas and NumPy, as ours."""

import contextlib
import re

from lakelogic_dagster.datatypes import parse_type

_NAMES = {
    "string": r"n?(?:var)?char2?|character(?: varying)?|n?text|(?:tiny|medium|long)text|str_?|string_?|"
    r"unicode_?|bpchar|citext|clob|uuid|uniqueidentifier|object|o|category|enum|"
    r"time(?: with(?:out)? time zone)?|timetz",
    "json": "jsonb?|variant|super|array|list|struct|record|map",
    "integer": r"u?(?:tiny|small|medium|big|byte)?(?:int|integer)(?:_|[0-9]+)?(?: unsigned)?|long|short|byte|"
    "(?:small|big)?serial",
    "double": r"float(?:_|[0-9]+)?|double(?:[ _]precision)?|real|(?:big)?(?:decimal|numeric)|"
    "number|(?:small)?money",
    "boolean": "bool_?|boolean|bit",
    "date": "date(?:32)?",
    "timestamp": r"(?:small)?datetime(?:2|64|offset)?(?:\[.*\])?|timestamp_?(?:[nl]?tz)?|"
    "timestamp with(?:out)?(?: local)? time zone",
    "binary": "(?:var)?binary|bytea|bytes_?|blob",
}
# What a type says that ours does not.
_LOSSES = {
    r"(?:big)?(?:decimal|numeric)|number|(?:small)?money": (
        "it is exact, and without its digits it is a double here. Give them, as in decimal(18,2)"
    ),
    r"time(?:tz)?(?:\s*\([0-9]\))?(?: with(?:out)? time zone)?": "it is text here, which need not be a time",
    "uuid|uniqueidentifier|enum|category": "it is text here, which may have any value",
    r"u(?:tiny|small|big)?int(?:eger|[0-9]+)?|.* unsigned|(?:tiny|medium|byte)int|int[124]|short|byte|"
    r"(?:numeric|number|dec)\s*\([0-9]+(?:,\s*0)?\)": "it is an integer of 64 bits here. Add min and max",
    r"(?:float|double|real|(?:var)?binary)\s*\([0-9, ]+\)": "its size is not checked here",
}
_SIZE = re.compile(r"\s*\(\s*([0-9]+|max)\s*(?:,\s*([0-9]+)\s*)?(?:byte|char)?\)")


def our_type(written: str) -> str | None:
    """None for a name that is not known. One of our own stays as it is."""
    with contextlib.suppress(ValueError):
        parse_type(written)
        return written.strip() if "<" in written else written.strip().lower()
    text = written.strip().lower().removesuffix("()")
    if listed := re.fullmatch(r"(.+)\[\]|array\s*[<(](.+)[>)]", text):
        element = our_type(listed[1] or listed[2])
        return f"array<{element}>" if element and element != "json" else "json"
    if (mapped := re.fullmatch(r"map\s*[<(]([^,]+),(.+)[>)]", text)) and our_type(mapped[1]) == "string":
        value = our_type(mapped[2])
        return f"map<string, {value}>" if value and value != "json" else "json"
    if re.match(r"(?:struct|map|object|row)\s*[<(]", text):
        return "json"
    size = _SIZE.search(text)
    name = _SIZE.sub("", text).removesuffix("type").removesuffix("d" * text.endswith("dtype"))
    if size and size[1] != "max" and name in ("decimal", "numeric", "number", "dec", "bignumeric"):
        digits, scale = int(size[1]), int(size[2] or 0)
        if not scale and digits <= 18:
            return "integer"
        return f"decimal({digits},{scale})" if scale <= digits <= 38 else None
    return next((ours for ours, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def what_is_lost(written: str) -> str | None:
    """Why a type means something else here, if it does."""
    if not (ours := our_type(written)):
        return "it is not known here"
    text = written.strip().lower().removesuffix("[]")
    if ours == "json" and not text.startswith(("json", "variant", "super")):
        return "it is JSON text here, whose members are not checked"
    return next(
        (why for pattern, why in _LOSSES.items() if ours != text and re.fullmatch(pattern, text)), None
    )


def longest_text(written: str) -> int | None:
    """As in `varchar(18)`."""
    found = re.fullmatch(
        r"(?:n?(?:var)?char2?|character(?: varying)?|string)\s*\(\s*([0-9]+)\s*(?:byte|char)?\)",
        written.strip().lower(),
    )
    return int(found[1]) if found else None
