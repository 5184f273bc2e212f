"""What a column's name says about its values."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

from lakelogic_dagster.names import spaced_key, squeezed_key

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SYMBOLS = {"%": " pct ", "#": " no ", "'": "", "’": ""}


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDENTIFIERS = vocabulary("id key uuid guid code no nr num number ref reference sku pk sk identifier")
# Written in digits, and never counted with.
_CODES = vocabulary(
    "zip zipcode postcode postal plz phone telephone tel mobile msisdn fax ssn iban isbn ean upc gtin "
    "barcode imei version"
)
_MEASURES = vocabulary("count total sum avg amount price cost fee rate length size share ratio score minutes")
_MONEY = vocabulary(
    "amount price cost total subtotal fee tax revenue salary balance fare tip charge payment paid"
)
# Not `amount`, which is often in cents.
_FRACTIONAL = vocabulary("price cost fee tax fare tip discount rate ratio")
_CATEGORIES = vocabulary(
    "type status state flag level rating stars priority class category kind tier grade severity method mode "
    "segment channel"
)
# Next month has other values.
_OPEN_ENDED = vocabulary(
    "id name city town date day week month quarter year period season time batch run file version release "
    "campaign comment comments note notes description message text title url sku"
)
_SIGNED = vocabulary(
    "lat latitude lon lng longitude temp temperature balance profit margin net delta change diff difference "
    "offset growth variance adjustment altitude elevation delay return pnl x y z"
)
_TIMES = vocabulary("date day dt on dob birthday")


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def is_identifier(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _IDENTIFIERS or words[0] == "id")


def is_code(name: str) -> bool:
    words = words_of(name)
    is_card = "card" in words and (words[-1] == "card" or is_identifier(name))
    return is_card or (bool(_CODES.intersection(words)) and (words[-1] in _CODES or is_identifier(name)))


def is_measure(name: str) -> bool:
    return bool(_MEASURES.intersection(words_of(name)[-1:]))


def is_money(name: str) -> bool:
    return bool(_MONEY.intersection(words_of(name))) and "rate" not in words_of(name)


def is_fractional(name: str) -> bool:
    return bool(_FRACTIONAL.intersection(words_of(name)[-1:]))


def is_category(name: str) -> bool:
    return bool(_CATEGORIES.intersection(words_of(name)[-1:]))


def is_open_ended(name: str) -> bool:
    return bool(_OPEN_ENDED.intersection(words_of(name)[-1:]))


def is_signed(name: str) -> bool:
    return bool(_SIGNED.intersection(words_of(name)))


def is_day(name: str) -> bool:
    return bool(_TIMES.intersection(words_of(name)))


def field_names(headers: Sequence[str]) -> list[str]:
    """Headers that were written for people become `order_id`. Without its punctuation, one needs an alias."""
    names = list(headers)
    if any(" " in header for header in headers):
        can_split = len(set(map(squeezed_key, headers))) == len(headers)
        names = [spaced_key(re.sub("(?<=[a-z])(?=[A-Z])", " ", one) if can_split else one) for one in headers]
    for at, name in enumerate(names):
        if (stem := _without_punctuation(name) or f"column_{at + 1}") != name:
            others = {squeezed_key(one) for one in (*names[:at], *names[at + 1 :])}
            numbered = (f"{stem}_{number}" for number in itertools.count(2))
            names[at] = next(
                one for one in itertools.chain([stem], numbered) if squeezed_key(one) not in others
            )
    return names


def _without_punctuation(name: str) -> str:
    # Not by `\w`, which leaves out the vowel signs of many scripts.
    spelled = (
        one if one == "_" or unicodedata.category(one)[0] in "LMN" else _SYMBOLS.get(one, " ") for one in name
    )
    if (text := "".join(spelled)) == name:
        return name
    return re.sub("[ _]+", "_", text).strip("_")


def singular(word: str) -> str:
    return re.sub("ies$", "y", word).removesuffix("s")
