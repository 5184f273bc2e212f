"""Telling personal data by its values."""

import ipaddress
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources.values.text_columns import among

CARDS = "card numbers"
_EMAILS, IPS, _PHONES, _NAMES = "email addresses", "IP addresses", "phone numbers", "people's names"
_CHECKED = 200
_COMMON_NAMES = (
    "aaron adam ahmed aisha alan alex alexander ali alice amanda amelia amir amy ana andrea andrew angela "
    "ann anna anne anthony antonio arjun ashley barbara ben benjamin betty bob brian carlos carol charles "
    "charlie charlotte chen chloe chris christopher claire daniel dave david deborah diana diego donald "
    "dorothy edward elena elizabeth emily emma eric erik eva eve fatima francesco frank gary george giulia "
    "grace hannah hans harry helen henry hiroshi ian ingrid isabella ivan jack jacob james jan jane jason "
    "javier jean jeffrey jennifer jessica joao joe john jonathan jorge jose joseph joshua juan julia julie "
    "karen kate katherine kenneth kevin kim kimberly lars laura leo li liam linda lisa lucas lucy luis "
    "lukas marco margaret maria marie mark marta martin mary matthew mei melissa mia michael michelle "
    "miguel mike mohamed mohammed muhammad nancy nicholas nicole nina noah olga oliver olivia omar oscar "
    "patricia patrick paul pedro peter pierre priya rachel rahul raj rebecca richard robert ryan sam samuel "
    "sandra sara sarah scott sean sofia sophia sophie stephanie stephen steven susan thomas tim timothy tom "
    "victor wei william yuki zoe"
)
_GIVEN_NAMES = frozenset(_COMMON_NAMES.split())


def _is_card(text: str) -> bool:
    digits = [int(one) for one in reversed(re.sub(r"\D", "", text))]
    return sum(sum(divmod(digit * (1 + at % 2), 10)) for at, digit in enumerate(digits)) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(one, 36)) for one in compact[4:] + compact[:4])) % 97 == 1


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_interface(text)
    except ValueError:
        return False
    return True


def _is_long(text: str) -> bool:
    return sum(map(str.isdigit, text)) >= 10


def _is_name(text: str) -> bool:
    return any(word in _GIVEN_NAMES for word in text.lower().replace(",", " ").split()[:2])


class _Sign(NamedTuple):
    what: str
    pattern: str
    # Of the column's distinct values. With 0, one value is enough, wherever it stands in a text.
    share: float
    check: Callable[[str], bool] = bool


_PHONE = r"\+[1-9][0-9]{0,2}[ .-]?\(?[0-9](?:[ .)-]{0,2}[0-9]){6,12}"
_LOCAL_PHONE = r"(?:1[ .-])?(?:\([0-9]{3}\) ?|[0-9]{3}[ .-])[0-9]{3}[ .-][0-9]{4}"
_IPV4 = r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
# RE2 is slow to compile its own class of letters.
_ABC = r"A-Za-z\x{c0}-\x{10ffff}"
_SIGNS = (
    _Sign(_EMAILS, rf"[{_ABC}\d._%+-]+@[{_ABC}\d-]+(?:\.[{_ABC}\d-]+)*\.[{_ABC}]{{2,}}", 0),
    _Sign("IBANs", r"\b[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", 0.03, _is_iban),
    _Sign(CARDS, r"^[2-6][0-9]{12,18}$", 0.6, _is_card),
    _Sign(CARDS, r"\b[2-6][0-9]{3}(?:(?:[ -][0-9]{4}){3}|[ -][0-9]{6}[ -][0-9]{5})\b", 0.3),
    _Sign(CARDS, r"[A-Za-z:] [2-6][0-9]{3}(?:[ -]?[0-9]{4}){3}\b", 0, _is_card),
    _Sign(IPS, rf"\b{_IPV4}\b|^[0-9A-Fa-f]{{0,4}}(?::[0-9A-Fa-f]{{0,4}}){{2,7}}$", 0.3, _is_ip),
    _Sign("social security numbers", r"\b[0-9]{3}-[0-9]{2}-[0-9]{4}\b", 0.3),
    _Sign(_PHONES, rf"(?:^|[\s:])(?:{_PHONE}|{_LOCAL_PHONE})(?:$|[\s,;x]|\.$)", 0.02),
    _Sign(_PHONES, r"^\(?0[1-9][0-9]{0,3}\)?(?:[ /-][0-9]{3,8}|(?: [0-9]{2,4}){2,4})$", 0.5, _is_long),
    _Sign(_PHONES, r"^0[67][0-9]{8,9}$", 0.9),
    _Sign(_NAMES, rf"^[{_ABC}][{_ABC}'.-]*(?:,? [{_ABC}][{_ABC}'.-]*){{0,3}}$", 0.25, _is_name),
)


class PersonalValues:
    """How many of a column's values are of each personal kind. Checksums are tried on a sample."""

    def __init__(self) -> None:
        self._values = 0
        self._found: Counter[_Sign] = Counter()

    def add(self, cells: pa.Array) -> None:
        distinct = pc.unique(cells)
        self._values += len(distinct)
        possible = among(distinct, "|".join(sign.pattern for sign in _SIGNS))
        for sign in _SIGNS if len(possible) else ():
            if len(found := among(possible, sign.pattern)):
                sample = found[:: len(found) // _CHECKED + 1]
                parts = pc.extract_regex(sample, f"(?P<part>{sign.pattern})").field(0).to_pylist()
                self._found[sign] += round(len(found) * sum(map(sign.check, parts)) / len(parts))

    @property
    def kinds(self) -> list[str]:
        found = [sign for sign in _SIGNS if self._found[sign] > self._values * sign.share]
        # One name among a few values may be a month or a city.
        return [
            sign.what for sign in found if sign.what != _NAMES or self._found[sign] >= min(self._values, 2)
        ]

    def would_have(self, header: str) -> bool:
        """Whether a header is one more of the column's personal values."""
        return is_personal_text(header) or (_NAMES in self.kinds and " " in header and _is_name(header))

    @property
    def has_any(self) -> bool:
        """Whether even one value may be personal, so that none should be quoted."""
        return any(self._found.values())


def is_personal_text(text: str) -> bool:
    """For what should be a name of a column or a member, and may be a value."""
    if not re.search("@|[0-9:]{2}|[0-9][.]", text):
        return False
    values = PersonalValues()
    values.add(pa.array([text], pa.large_string()))
    return bool(set(values.kinds) - {_NAMES})


def personal_among(values: Iterable[str]) -> set[str]:
    """Those that may be personal, each judged alone, and so must not be quoted."""
    cells = among(pa.array(list(set(values)), pa.large_string()), "|".join(sign.pattern for sign in _SIGNS))
    return {
        text
        for sign in (_SIGNS if len(cells) else ())
        for text, part in zip(
            cells.to_pylist(), pc.extract_regex(cells, f"(?P<part>{sign.pattern})").to_pylist(), strict=True
        )
        if part and sign.check(part["part"])
    }
