"""The one grammar by which text becomes a value: its patterns, and the constants of a contract."""

import datetime
import decimal
import itertools
import math
import re

from lakelogic_dagster.datatypes import DataType, Kind

SPACES = " \t\r\n\u00a0"
_MISSING_WORDS = ("na", "n/a", "null", "nan")
# The words in every letter case, so that no cell has to be folded.
MISSING = (
    "",
    "\\N",
    *dict.fromkeys(
        "".join(letters)
        for word in _MISSING_WORDS
        for letters in itertools.product(*zip(word, word.upper(), strict=True))
    ),
)
TRUE_WORDS = ("true", "t", "yes", "y", "1")
FALSE_WORDS = ("false", "f", "no", "n", "0")

INTEGER = r"^(?:\+|(-))?([0-9]+)(?:\.0*)?$"
FLOAT = r"^[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$"
# A decimal with an exponent. Groups: the sign, the digits before and after the point, the exponent.
SCIENTIFIC = r"^([+-]?)([0-9]*)\.?([0-9]*)[eE]([+-]?0*[0-9]{1,2})$"
_HOUR, _SIXTY = "([01]?[0-9]|2[0-3])", "([0-5][0-9])"
OFFSET = "[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
_DAY = r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})"
DATE = rf"^{_DAY}(?:[Tt ]0?0:00(?::00(?:[.,]0+)?)? ?(?:[Zz]|UTC|[+-]00(?::?00)?)?)?$"
# Groups: year, month, day, hour, minute, second, fraction, offset.
TIMESTAMP = (
    rf"^{_DAY}(?:[Tt ]{_HOUR}:{_SIXTY}(?::{_SIXTY}(?:[.,]([0-9]+))?)?"
    rf"(?: ?(?:[Zz]|UTC|({OFFSET})))?)?$"
)
# ISO 8601's compact spellings are respelled with separators first.
COMPACT = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})($|[Tt ])", r"\1-\2-\3\4"),
    (r"^([0-9-]{10}[Tt])([0-9]{2})([0-9]{2})([0-9]{2})", r"\1\2:\3:\4"),
)


def decimal_pattern(datatype: DataType) -> str:
    """Groups: the minus sign, the whole digits, the digits of the scale. A digit must be there too."""
    return rf"^(?:\+|(-))?0*([0-9]{{0,{datatype.whole_digits}}})(?:\.([0-9]{{0,{datatype.scale}}})0*)?$"


def read_constant(written: str, datatype: DataType) -> object | None:
    """The value that text stands for, or None if it is not one of this type."""
    text = written.strip(SPACES)
    match datatype.kind:
        case Kind.TEXT | Kind.NULL:
            return written
        case Kind.BINARY:
            return written.encode()
        case Kind.BOOLEAN:
            return True if text.lower() in TRUE_WORDS else False if text.lower() in FALSE_WORDS else None
        case Kind.INTEGER if re.match(INTEGER, text):
            whole, limit = int(decimal.Decimal(text)), 2 ** (datatype.bits - 1)
            return whole if -limit <= whole < limit else None
        case Kind.FLOAT if re.match(FLOAT, text):
            return float(text) if math.isfinite(float(text)) else None
        case Kind.DECIMAL if re.match(FLOAT, text):
            text = f"{decimal.Decimal(text):f}" if re.match(SCIENTIFIC, text) else text
            if re.match(decimal_pattern(datatype), text):
                return decimal.Decimal(f"{decimal.Decimal(text):.{datatype.scale}f}")
        case Kind.DATE | Kind.TIMESTAMP:
            return _read_instant(text, datatype.kind)
    return None


def _read_instant(text: str, kind: Kind) -> datetime.date | None:
    for pattern, respelled in COMPACT:
        text = re.sub(pattern, respelled, text, count=1)
    if not (found := re.match(DATE if kind is Kind.DATE else TIMESTAMP, text)):
        return None
    try:
        day = datetime.date(*map(int, found.groups()[:3]))
        if kind is Kind.DATE:
            return day
        hour, minute, second, fraction, offset = found.groups("0")[3:]
        time = datetime.time(int(hour), int(minute), int(second), int(f"{fraction}00000"[:6]))
        size = datetime.timedelta(hours=int(offset[1:3] or 0), minutes=int(offset[3:].lstrip(":") or 0))
        return datetime.datetime.combine(day, time) + (size if offset[0] == "-" else -size)
    except (ValueError, OverflowError):
        return None
