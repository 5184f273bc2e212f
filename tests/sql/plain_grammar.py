"""The cast grammar, read again in plain Python. It shares no code and no pattern with the package."""

import datetime
import math
from decimal import Decimal
from fractions import Fraction

MISMATCH = "mismatch"


def read(text, type_name):
    """The value, None if it is missing, or MISMATCH."""
    word = text.strip(" \t\r\n\u00a0")
    if word == "\\N" or (word.isascii() and word.lower() in ("", "na", "n/a", "null", "nan")):
        return None
    name, _, size = type_name.rstrip(")").partition("(")
    try:
        return _READERS[name](word, *map(int, filter(None, size.split(","))))
    except (ValueError, OverflowError):
        return MISMATCH


def _require(condition):
    if not condition:
        raise ValueError


def _digits(text, fewest=1, most=math.inf):
    _require(fewest <= len(text) <= most and all(character in "0123456789" for character in text))
    return int(text or 0)


def _unsigned(word):
    return word[1:] if word[:1] in ("+", "-") else word


def _exact(word):
    whole, _, fraction = _unsigned(word).partition(".")
    return Fraction(_digits(whole + fraction), 10 ** len(fraction)) * (-1 if word[0] == "-" else 1)


def _integer(word, bits=64):
    value = _exact(word)
    _require(
        _unsigned(word)[0] != "." and value.denominator == 1 and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)
    )
    return int(value)


def _double(word):
    mantissa, marker, exponent = word.lower().partition("e")
    _exact(mantissa)
    _digits(_unsigned(exponent) if marker else "0")
    _require(math.isfinite(float(word)))
    return float(word)


def _decimal(word, precision, scale):
    mantissa, marker, exponent = word.lower().partition("e")
    _require(not marker or _digits(_unsigned(exponent)) < 100)
    units = _exact(mantissa) * Fraction(10) ** (scale + int(exponent or 0))
    _require(units.denominator == 1 and abs(units) < 10**precision)
    return Decimal(f"{units}e-{scale}")


def _boolean(word):
    _require(word.lower() in ("true", "t", "yes", "y", "1", "false", "f", "no", "n", "0"))
    return word.lower()[0] in "ty1"


def _parts(word):
    """The day, the time of day with all of its digits, and the offset."""
    cut = next((at for at, character in enumerate(word) if character in "Tt "), len(word))
    written, rest = word[:cut], word[cut + 1 :]
    is_compact = "-" not in written and len(written) == 8
    year, month, day = (written[:4], written[4:6], written[6:]) if is_compact else written.split("-")
    date = datetime.date(_digits(year, 4, 4), _digits(month, 1, 2), _digits(day, 1, 2))
    if cut == len(word):
        return date, 0, 0
    if word[cut] != " " and len(year + month + day) == 8 and len(rest) >= 6 and rest[:6].isdigit():
        rest = f"{rest[:2]}:{rest[2:4]}:{rest[4:]}"
    end = next((at for at, character in enumerate(rest) if character not in "0123456789:.,"), len(rest))
    return date, _seconds(rest[:end]), _offset(rest[end:].removeprefix(" "))


def _seconds(clock):
    whole, point, fraction = clock.replace(",", ".").partition(".")
    hour, minute, *second = whole.split(":")
    _require(len(second) == 1 if point else len(second) <= 1)
    time = datetime.time(
        _digits(hour, 1, 2), _digits(minute, 2, 2), _digits(second[0], 2, 2) if second else 0
    )
    part = Fraction(_digits(fraction), 10 ** len(fraction)) if point else 0
    return time.hour * 3600 + time.minute * 60 + time.second + part


def _offset(zone):
    if zone in ("", "Z", "z", "UTC"):
        return 0
    _require(zone[0] in "+-")
    minutes = _digits(zone[3:].removeprefix(":"), 2, 2) if zone[3:] else 0
    size = datetime.time(_digits(zone[1:3], 2, 2), minutes)
    return (size.hour * 3600 + size.minute * 60) * (-1 if zone[0] == "-" else 1)


def _date(word):
    day, seconds, offset = _parts(word)
    _require(seconds == offset == 0)
    return day


def _timestamp(word):
    day, seconds, offset = _parts(word)
    micros = math.floor((seconds - offset) * 10**6)
    return datetime.datetime.combine(day, datetime.time()) + datetime.timedelta(microseconds=micros)


_READERS = {
    "integer": _integer,
    "smallint": lambda word: _integer(word, 16),
    "double": _double,
    "decimal": _decimal,
    "boolean": _boolean,
    "date": _date,
    "timestamp": _timestamp,
}
