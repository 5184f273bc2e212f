"""`source.options`: how to read a file, where detection is not wanted or cannot decide."""

import codecs
import zoneinfo
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lakelogic_dagster.contract.base import Count, Name, OneOrMore, Section, Text
from lakelogic_dagster.contract.values.date_formats import EPOCH_UNITS, date_pattern
from lakelogic_dagster.names import suggest

_ANY_FILE = {"recursiveFileLookup", "null_values", "decimal_comma", "date_formats", "timezone"}
_GRID = {"skip_rows", "skip_footer", "has_header", "header", "comment_prefix"}
_TEXT = {"encoding", "multiLine"}
_APPLY_TO = {
    **dict.fromkeys(("csv", "tsv"), _ANY_FILE | _GRID | _TEXT | {"delimiter", "sep", "quote_char"}),
    **dict.fromkeys(("json", "jsonl", "ndjson"), _ANY_FILE | _TEXT | {"records_at"}),
    **dict.fromkeys(("xlsx", "excel"), _ANY_FILE | _GRID | {"sheet"}),
    "parquet": _ANY_FILE,
}


def _delimiter(written: str) -> str:
    delimiter = "\t" if written.lower() in ("\\t", "tab") else written
    if len(delimiter) > 8 or any(one.isalnum() or one in "\r\n" for one in delimiter):
        raise ValueError(f"{written!r} cannot separate cells. Give the symbol itself, such as ';' or '\\t'.")
    return delimiter


def _quote(quote: str) -> str:
    if len(quote) > 1 or not quote.isascii() or quote.isalnum() or quote.isspace() or quote == "\\":
        raise ValueError(f"{quote!r} cannot quote cells. Give one symbol, or '' for a file without quoting.")
    return quote


def _encoding(name: str) -> str:
    try:
        "a".encode(name).decode(name, "replace")
    except (LookupError, ValueError):
        raise ValueError(f"'{name}' is not an encoding. Try utf-8, utf-16, cp1252 or shift_jis.") from None
    return codecs.lookup(name).name


def _date_format(layout: str) -> str:
    if layout not in EPOCH_UNITS:
        date_pattern(layout)
    return layout


def _zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = suggest(name, sorted(zoneinfo.available_timezones())) or " Write it like Europe/Oslo."
        raise ValueError(f"'{name}' is not a time zone.{hint}") from None
    return name


ZoneName = Annotated[Name, AfterValidator(_zone)]


class SourceOptions(Section):
    delimiter: Annotated[Name, AfterValidator(_delimiter)] | None = None
    encoding: Annotated[Name, AfterValidator(_encoding)] | None = None
    skip_rows: Count | None = None
    skip_footer: Count | None = None
    has_header: bool | None = None
    quote_char: Annotated[Text, AfterValidator(_quote)] | None = None
    null_values: OneOrMore[Text | None] = ()
    comment_prefix: Name | None = None
    decimal_comma: bool | None = None
    date_formats: OneOrMore[Annotated[Name, AfterValidator(_date_format)]] = ()
    timezone: ZoneName | None = None
    sheet: Annotated[Name, Field(description="A sheet's name, or its number from 1.")] | None = None
    records_at: (
        Annotated[Name, Field(description="The keys that lead to the list, as in data.items.")] | None
    ) = None
    # Spark's names.
    header: bool | None = None
    sep: Annotated[Name, AfterValidator(_delimiter)] | None = None
    multiLine: bool | None = None
    recursiveFileLookup: bool | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for ours, sparks in (("delimiter", "sep"), ("has_header", "header")):
            if len({getattr(self, ours), getattr(self, sparks)} - {None}) > 1:
                raise ValueError(f"'{ours}' and '{sparks}' are one option, and they differ. Remove one.")
        if self.quote_char != "" and (self.quote_char or '"') in (self.separator or ""):
            raise ValueError("the delimiter holds the quote character. Change one of them.")
        if self.epoch_units[:1] == ("epoch_millis",) and "epoch_seconds" in self.date_formats:
            raise ValueError("epoch_millis would read seconds too. Put epoch_seconds first in date_formats.")
        return self

    @property
    def epoch_units(self) -> tuple[str, ...]:
        return tuple(one for one in self.date_formats if one in EPOCH_UNITS)

    @property
    def date_layouts(self) -> tuple[str, ...]:
        return tuple(one for one in self.date_formats if one not in EPOCH_UNITS)

    @property
    def separator(self) -> str | None:
        return self.delimiter or self.sep

    @property
    def is_headed(self) -> bool:
        return False not in (self.has_header, self.header)

    @property
    def missing_texts(self) -> tuple[str, ...]:
        """YAML reads an unquoted `null` as no value, and here it can only mean the word."""
        return tuple("null" if text is None else text for text in self.null_values)

    def check_for(self, kind: str) -> None:
        """Raises `ValueError` if an option cannot apply to this file format or kind of source."""
        if idle := sorted(self.model_fields_set - _APPLY_TO.get(kind, set())):
            names = ", ".join(f"'{name}'" for name in idle)
            raise ValueError(f"{names} in source.options cannot apply to a {kind} source. Remove it.")
