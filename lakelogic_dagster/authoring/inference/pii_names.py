"""Telling personal data by a column's name."""

import re

from lakelogic_dagster.authoring.inference import name_hints
from lakelogic_dagster.authoring.inference.name_hints import vocabulary, words_of
from lakelogic_dagster.datatypes import DataType, Kind

PERSONS_IDENTIFIER = "a person's identifier"
_PERSON, _PERSONS_NAME = "a person", "a person's name"
_EMAIL, _BIRTH = "an email address", "a date of birth"
_PEOPLE = vocabulary(
    "customer cust user client patient employee emp staff member driver rider passenger person people "
    "student teacher guest subscriber buyer shopper visitor applicant candidate contact owner holder "
    "cardholder author recipient sender payer payee beneficiary doctor manager citizen resident donor "
    "player courier mother father spouse agent assignee approver reviewer requester reporter supervisor "
    "rep representative salesperson cashier clerk nurse physician technician instructor attendee "
    "participant respondent volunteer worker borrower policyholder claimant guardian traveler traveller"
)
_PLACES = vocabulary(
    "store shop company warehouse office branch site station plant hotel school server depot"
)
_THINGS = vocabulary("product item article category brand city country region event project tag plan")
_OF_A_PERSON = "id|key|uuid|guid|no|nr|num|number|ref|code|name|login"
# After one of these, a column is about the thing and does not hold it.
_ABOUT = vocabulary(
    "type status flag verified valid enabled optin consent domain provider brand model sent opened source "
    "category"
)
# They say which one it is, as in `phone_home`.
_WHICH = vocabulary(
    "home work business personal private primary secondary main alt other billing shipping src dst dest "
    "from to old new raw hash hashed first last middle full given family"
)
# `customer`, `assigned_user` and `created_by`, but not `staff`, `critic_user` or `debts_owed_by`.
_REFERS_TO_ONE = re.compile(
    rf"(?!staff$|people$)(?:(?:{'|'.join(sorted(_WHICH))}|by|sales|\w+ed) )*\w+|(?:\w+ )*(?:assigned to|"
    r"(?:creat|updat|modifi|chang|edit|delet|approv|review|submitt|request|report|enter|clos|open|handl|manag|own|"
    r"referr|post|plac|process|sign)ed by(?: \w+)?)"
)
# Each is looked for at the end of the name's words, run together, before any `number` or `address`.
_BY_NAME = {
    _EMAIL: "e?mail",
    "a phone number": "(?:tele|cell)?phone|telefono?|tel|mobile|msisdn|fax",
    "a payment card": "(?:credit|debit|payment)card|card(?:number|num|no)|cc(?:number|num)|pan|cvv|cvc",
    "a bank account": "iban|bankaccount|account(?:number|num|no)",
    "an IP or device address": "ip|ipv|mac|imei|deviceid",
    _PERSONS_NAME: "(?:first|last|middle|given|family|full|maiden|sur|fore|nick|user|f|l|vor|nach|display|"
    "legal|real|preferred|billing|(?:ship|bill)to)name|prenom|apellido",
    "a personal identifier": "ssn|nino|passport|socialsecurity|national(?:id|insurance)|taxid|nhs|mrn|"
    "drivers?s?licen[cs]e|licen[cs]eplate|password",
    _BIRTH: "dob|birth(?:date|day|year)?|dateofbirth",
    "part of an address": "address(?:line)?|addr|street(?:name)?|postcode|postalcode|zip|zipcode",
    "a personal trait": "gender|sex|ethnicity|religion",
}


def is_of_people(dataset: str) -> bool:
    return bool(_PEOPLE.intersection(map(name_hints.singular, words_of(dataset))))


def personal_by_name(name: str, datatype: DataType, dataset: str) -> str | None:
    """What a column of this name and type holds, if that is personal."""
    what = _by_name(name, dataset)
    if not what or not datatype.is_number or what == PERSONS_IDENTIFIER:
        return what if not datatype.is_temporal or what == _BIRTH else None
    # A number can stand for a person, but most that are named after people count or measure something.
    own = words_of(name)
    if what == _PERSON:
        return what if datatype.kind is Kind.INTEGER and _REFERS_TO_ONE.fullmatch(" ".join(own)) else None
    is_plural = re.search("[^s]s$", own[-1]) and own[-1] != "nhs"
    return None if is_plural or _PERSONS_NAME in what or what == _EMAIL else what


def _by_name(name: str, dataset: str) -> str | None:
    own = words_of(name)
    if not own or own[-1] in _ABOUT or name_hints.is_measure(name) or own[0] in ("is", "has", "num", "n"):
        return None
    if own == ["name"] and not (_THINGS | _PLACES).intersection(map(name_hints.singular, words_of(dataset))):
        return f"perhaps {_PERSONS_NAME}"
    if own == ["id"]:
        own = [*words_of(dataset)[-1:], *own]
    if own[-2:] == ["assigned", "to"] or re.search(r"ed by$", " ".join(own)):
        return _PERSON
    if len(own) > 1 and own[-1] in _WHICH:
        own = [own[-1], *own[:-1]]
    subject, last = name_hints.singular(own[-2]) if len(own) > 1 else "", own[-1]
    stem = re.sub(f"(?:{_OF_A_PERSON})$", "", last)
    if stem != last and (stem or subject) in _PEOPLE:
        return _PERSONS_NAME if last.endswith("name") else PERSONS_IDENTIFIER
    if last in _PEOPLE:
        return _PERSON
    if _PLACES.intersection(own):
        return None
    endings = ["".join(own[start:]) for start in range(len(own))]
    for what, pattern in _BY_NAME.items():
        if any(
            re.fullmatch(f"(?:{pattern})(?:e?s|number|num|no|ad?dresse?|addr|hash)?", one) for one in endings
        ):
            return what
    return None
