"""A date format, in Java's letters or with `%` codes, as a pattern whose groups name the parts."""

import re

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
DAY, MONTH = "3[01]|[12][0-9]|0?[1-9]", "1[0-2]|0?[1-9]"
MONTH_NAME = f"(?i:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in MONTHS)}|sept)"
OFFSET = "Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?"
# The formats that count from 1970, each with the microseconds in its unit.
EPOCH_UNITS = {"epoch_seconds": 1_000_000, "epoch_millis": 1_000}

_PARTS = {
    "Y": ("year", "[0-9]{4}"),
    "y": ("year", "[0-9]{2}"),
    "m": ("month", MONTH),
    **dict.fromkeys("bB", ("month", MONTH_NAME)),
    "d": ("day", DAY),
    "H": ("hour", "2[0-3]|[01]?[0-9]"),
    "I": ("hour", MONTH),
    "M": ("minute", "[0-5][0-9]"),
    "S": ("second", "[0-5][0-9]"),
    "f": ("fraction", "[0-9]{1,9}"),
    "p": ("half", "[AaPp][Mm]"),
    "z": ("offset", OFFSET),
    **dict.fromkeys("aA", ("weekday", "(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*")),
}
_LETTERS = {"yyyy": "Y", "YYYY": "Y", "uuuu": "Y", "yy": "y", "YY": "y", "MMMM": "B", "MMM": "b"}
_LETTERS |= {"MM": "m", "M": "m", "dd": "d", "DD": "d", "d": "d", "D": "d", "HH": "H", "H": "H"}
_LETTERS |= {"hh": "I", "h": "I", "mm": "M", "ss": "S", "a": "p", "E": "a", "EEE": "a", "EEEE": "A"}
_LETTERS |= {"S" * digits: "f" for digits in range(1, 10)} | dict.fromkeys(("X", "XX", "XXX", "Z"), "z")


def date_pattern(layout: str) -> str:
    """Raises `ValueError` for a format that cannot give one date."""

    def refuse(problem: str) -> ValueError:
        return ValueError(f"the format '{layout}' {problem}. Write it like 'dd/MM/yyyy HH:mm' or '%d/%m/%Y'.")

    def from_java(found: re.Match[str]) -> str:
        if found[1] is not None or found[0] == "T":
            return found[0].strip("'")
        if found[0] not in _LETTERS:
            raise refuse(f"has '{found[0]}', which is not supported")
        return f"%{_LETTERS[found[0]]}"

    coded = layout if "%" in layout else re.sub(r"'([^']*)'|([A-Za-z])\2*", from_java, layout)
    tokens = re.findall(r"%-?.?|.", coded.replace("%T", "%H:%M:%S").replace("%F", "%Y-%m-%d"), re.DOTALL)
    is_code = [token[0] == "%" and token != "%%" for token in tokens]
    codes = [token[-1] for token, flag in zip(tokens, is_code, strict=True) if flag]
    if unknown := [code for code in codes if code not in _PARTS]:
        raise refuse(f"has '%{unknown[0]}', which is not supported")
    parts = [_PARTS[code][0] for code in codes]
    if len(set(parts)) < len(parts) or not {"year", "month", "day"} <= set(parts):
        raise refuse("must have one year, one month and one day (MM is the month, mm the minute)")
    if ("I" in codes) != ("p" in codes):
        raise refuse("needs both a 12-hour clock (hh) and AM or PM (a), or neither")
    pattern = ""
    for position, token in enumerate(tokens):
        if not is_code[position]:
            pattern += re.escape(token[-1])
            continue
        part, spelling = _PARTS[token[-1]]
        # Digits that run together are told apart only by their number.
        neighbours = (*tokens[max(position - 1, 0) : position], *tokens[position + 1 : position + 2])
        if token[-1] in "mdHI" and any(len(other) > 1 and other[-1] in "YymdHIMS" for other in neighbours):
            spelling = spelling.replace("?", "")
        pattern += f"(?P<{part}>{spelling})"
    return f"^{pattern}$"
