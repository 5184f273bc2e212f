"""What a column's name says of its values.

Nothing here names anyone: surnames are made up, and domains, telephone numbers, network addresses and
account numbers come from ranges that are reserved for examples or that fail their checksums.
"""

import datetime
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lakelogic_dagster.datatypes import BOOLEAN, DATE, FLOAT, INT64, TEXT, TIMESTAMP, DataType


@dataclass(frozen=True)
class NameHint:
    """What a column's name suggests of its type and values."""

    # The type that such a column has, where nothing else says.
    type: DataType = TEXT
    # Patterns for its text, the most believable first.
    styles: tuple[str, ...] = ()
    usual: tuple[Any, Any] | None = None
    digits: int = 2
    # Whether small values are the common ones.
    is_skewed: bool = False
    is_id: bool = False
    is_phone: bool = False


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})"


def _text(*styles: str) -> NameHint:
    return NameHint(styles=styles)


def _listed(words: str) -> NameHint:
    return _text(f"(?:{'|'.join(words.split())})")


_GIVEN = _one_of(
    "Ada Aiko Amara Anders Ana Arjun Ben Bo Carla Chen Dara Diego Elif Emma Erik Farah Felix Grace Hana Hugo "
    "Ines Ivan Jonas Julia Kai Kofi Lea Liam Lina Luca Maya Mei Milo Nadia Noah Nora Omar Oscar Priya Rosa "
    "Sami Sara Tariq Tomas Uma Vera Wei Yara Yusuf Zoe"
)
_STEMS = _one_of("Example Sample Fixture Dummy Stub Lorem Ipsum Foobar Dataset Schema Testcase Pretend")
_FAMILY = _STEMS + _one_of("son sen ton by berg stein ova ez ini ski worth field")
_HOST = r"example\.(?:com|org|net)"
_WORD = _one_of(
    "amber birch cedar delta ember fjord grove harbor island juniper kestrel lagoon meadow north orchard "
    "pebble quartz river summit timber upland valley willow yarrow zephyr basalt canyon dune estuary fern"
)
_ADJECTIVE = _one_of("Classic Compact Deluxe Everyday Folding Heavy Light Modern Rustic Slim Sturdy Travel")
_THING = _one_of("Backpack Blanket Bottle Chair Desk Grinder Jacket Kettle Lamp Mug Notebook Speaker Teapot")
_CITY = _one_of(
    "Amsterdam Berlin Cairo Chicago Lagos Lima Lisbon London Madrid Mumbai Oslo Paris Seoul Tokyo"
)
_AREA = _one_of("202 206 212 213 303 305 312 404 415 503 512 602 617 702 713 718 801 808 901 919")
_UUID = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
_PHONES = (
    *(rf"\+1{gap}{_AREA}{gap}555{gap}01\d\d" for gap in ("", " ", "-")),
    *(rf"{_AREA}{gap}555{gap}01\d\d" for gap in ("-", "", " ")),
    rf"\({_AREA}\) 555-01\d\d",
    r"555-01\d\d",
    *(rf"{start}7700{gap}900\d{{3}}" for gap in ("", " ") for start in (rf"\+44{gap}", "0")),
)
MAILBOX = rf"{_GIVEN.lower()}\.{_FAMILY.lower()}[0-9]{{0,4}}"
EMAILS = (
    f"{MAILBOX}@{_HOST}",
    *(rf"{_GIVEN.lower()}{_FAMILY.lower()}[a-z]{{0,3}}@example\.{end}" for end in ("com", "org", "net")),
    rf"[a-z]{{1,8}}@{_HOST}",
    r"[a-z]{1,3}@[a-z]\.test",
)
URLS = (
    rf"https://{_HOST}/{_WORD}/\d{{1,5}}",
    rf"https?://www\.{_WORD}\.{_HOST}",
    rf"https://{_WORD}\.{_HOST}",
)
WORDS = (f"{_WORD} {_WORD}", _WORD)
_MOMENTS = (datetime.datetime(2024, 1, 1), datetime.datetime(2025, 12, 31))

# The first entry whose pattern matches the end of the name, in whole words.
_MEANINGS: dict[str, NameHint] = {
    r"(is|has|can|was)_.*|flag|enabled|active|deleted": NameHint(BOOLEAN),
    r"e_?mail(_address)?": _text(*EMAILS),
    r"(phone|telephone|mobile|tel|fax|msisdn)(_number|_no)?": NameHint(styles=_PHONES, is_phone=True),
    r"ip(v4)?(_addr(ess)?)?": _text(
        r"(?:192\.0\.2|198\.51\.100|203\.0\.113)\.(?:[1-9]\d?|1\d\d|2[0-4]\d)",
        "2001:db8::[1-9a-f][0-9a-f]{3}:[1-9a-f][0-9a-f]{3}",
    ),
    r"url|uri|link|website|homepage|referr?er": _text(*URLS),
    r"domain|host(_?name)?": _text(rf"{_WORD}\d{{0,3}}\.{_HOST}", _HOST),
    r"iban": _text(r"GB00TEST\d{14}", r"DE00\d{18}"),
    r"(credit_)?card(_number|_no)?|pan": _text(r"0000\d{12}", r"0000(?: \d{4}){3}", r"0000(?:-\d{4}){3}"),
    r"ssn|social_security(_number)?": _text(r"000-\d\d-\d{4}", r"000\d{6}"),
    r"uuid|guid": _text(_UUID),
    r"hash|checksum|token": _text("[0-9a-f]{32}"),
    r"(first|given)_?name": _text(_GIVEN),
    r"(last|family|sur)_?name": _text(_FAMILY),
    r"user_?name|login|handle": _text(rf"{_STEMS.lower()}_{_GIVEN.lower()}\d{{0,3}}"),
    r"job(_title)?|role|position|occupation": _text(
        _one_of("Accountant Analyst Buyer Designer Driver Engineer Manager Nurse Planner Technician")
    ),
    r"(department|dept|team|division)(_name)?": _listed("Engineering Finance Legal Marketing Sales Support"),
    r"gender|sex": _listed("female male other"),
    r"priority|severity": _listed("low medium high critical"),
    r"user_agent": _text(r"Mozilla/5\.0 \((?:Windows|Macintosh|X11)\) (?:Chrome|Firefox)/1[0-3]\d\.0"),
    r"time_?zone|tz": _listed("UTC Europe/Berlin Europe/London America/New_York Asia/Tokyo"),
    r"(product|item|article)(_name)?|title": _text(f"{_ADJECTIVE} {_THING}"),
    r"(company|vendor|supplier|merchant|employer|brand)(_name)?": _text(
        f"{_FAMILY} {_one_of('Ltd Inc GmbH Group Trading Works')}"
    ),
    r"(city|town)(_name)?": _text(_CITY),
    r"country_name": _text(_one_of("Brazil Canada France Germany India Japan Kenya Norway Spain")),
    r"country(_code|_iso)?": _listed("AU BR CA DE ES FR GB IN IT JP KE MX NL NO SE US"),
    r"(event|screen|page|file|table|field)_name": _text(f"{_WORD}_{_WORD}"),
    r"name|customer|author|owner|contact|employee|manager": _text(f"{_GIVEN} {_FAMILY}"),
    r"address(_line)?(_?\d)?|street": _text(rf"[1-9]\d{{0,2}} {_STEMS} {_one_of('Street Road Lane Way')}"),
    r"zip(_?code)?|post(al)?_?code": _text(r"\d{5}"),
    r"currency(_code)?": _listed("USD EUR GBP JPY CHF CAD AUD SEK"),
    r"lang(uage)?(_code)?|locale": _listed("en de es fr it ja nl pt sv"),
    r"region|zone": _listed("north south east west central"),
    r"status|state|stage": _listed("new pending active completed cancelled"),
    r"payment(_method|_type)?": _listed("card cash transfer wallet voucher"),
    r"platform|os|device": _listed("ios android web"),
    r"channel|source|medium": _listed("web store email partner phone"),
    r"type|kind|category|class|tier|segment|plan|level": _listed("basic standard plus premium custom"),
    r"colou?r": _listed("black blue green grey red white yellow"),
    r"version": _text(r"[1-4]\.\d\.\d"),
    r"json|payload|properties": _text(rf'\{{"label": "{_WORD}", "size": [1-9]\d?\}}'),
    r"reason|notes?|comments?|description|message|text|remarks?|body": _text(
        f"{_one_of('Arrived Changed Checked Confirmed Reported Requested Returned Updated')} "
        f"{_one_of('after_a_call at_the_desk by_mistake by_the_team last_week on_request too_late twice')}"
    ),
    r"account": _text(r"[1-9]\d{5}"),
    r"sku": _text(r"[A-Z]{3}-\d{4}"),
    r"code|plate": _text("[A-Z]{3}", r"[A-Z]{2}\d{4}"),
    r"id|key|sk|number|no|nr|ref": NameHint(INT64, is_id=True),
    r"(date_of_)?birth(_?date|day)?|dob|born(_on)?": NameHint(
        DATE, usual=(datetime.date(1950, 1, 1), datetime.date(2005, 12, 31))
    ),
    r"at|time|timestamp|ts|datetime": NameHint(TIMESTAMP),
    r"date|day|on|dt|since|until|(valid|effective)_(from|to)": NameHint(DATE),
    r"age": NameHint(INT64, usual=(18, 90)),
    r"year": NameHint(INT64, usual=(2000, 2025)),
    r"month": NameHint(INT64, usual=(1, 12)),
    r"hour": NameHint(INT64, usual=(0, 23)),
    r"lat(itude)?": NameHint(FLOAT, usual=(-60, 70), digits=5),
    r"lon(gitude)?|lng": NameHint(FLOAT, usual=(-180, 180), digits=5),
    r"rating|stars": NameHint(FLOAT, usual=(1, 5), digits=1),
    r"score|percent(age)?|pct": NameHint(FLOAT, usual=(0, 100), digits=1),
    r"ratio|rate|share|probability|discount": NameHint(FLOAT, usual=(0, 1)),
    r"multiplier|factor": NameHint(FLOAT, usual=(1, 3), digits=1, is_skewed=True),
    r"temp(erature)?": NameHint(FLOAT, usual=(-10, 35), digits=1),
    r"quantity|qty|count|units|items|(num|n)(_.*)?": NameHint(INT64, usual=(1, 20), is_skewed=True),
    r"duration|minutes|seconds|days|hours": NameHint(INT64, usual=(1, 120), is_skewed=True),
    r"distance|weight|km|kg|miles": NameHint(FLOAT, usual=(0.1, 60), is_skewed=True),
    r"salary|income": NameHint(FLOAT, usual=(25_000, 180_000), digits=0, is_skewed=True),
    r"tip|fee|tax|tip_amount": NameHint(FLOAT, usual=(0, 25), is_skewed=True),
    r"price|amount|total|cost|fare|revenue|balance|spend|value|net|gross": NameHint(
        FLOAT, usual=(1, 500), is_skewed=True
    ),
}


# Words in the names of moments that, in life, come in this order.
_SEQUENCES = (
    ("created", "updated|modified|deleted|closed|cancelled|paid"),
    ("order|ordered|placed", "ship|shipped", "delivery|delivered"),
    ("start|started|begin|from|pickup|departure", "end|ended|finished|to|until|dropoff|arrival"),
)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


def in_sequence(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs of these moments of which the first is usually the earlier."""
    for sequence in _SEQUENCES:
        found = [[name for name in names if set(_words(name)) & set(words.split("|"))] for words in sequence]
        for earlier, later in itertools.pairwise(filter(None, found)):
            yield from ((earlier[0], one) for one in later if one not in earlier and not earlier[1:])


@functools.lru_cache(maxsize=4096)
def meaning_of(name: str) -> NameHint:
    words = "_".join(_words(name))
    for pattern, meaning in _MEANINGS.items():
        if re.fullmatch(rf"(.*_)?({pattern})(_?\d+)?", words):
            return meaning
    # As in `email_work` or `price_eur`.
    return meaning_of(words.rpartition("_")[0]) if "_" in words else NameHint()


def usual_range(meaning: NameHint, datatype: DataType, rows: int) -> tuple[Any, Any]:
    if meaning.usual and meaning.type.is_temporal == datatype.is_temporal:
        return meaning.usual
    if datatype.is_temporal:
        return _MOMENTS
    return (1, ids_among(rows)) if meaning.is_id else (0, 1000)


def ids_among(rows: int) -> int:
    """How many things the rows refer to, so that most are referred to more than once."""
    return max(rows // 5, 50)
