"""Putting a user's text into Markdown so that it stays text."""

import re
from collections.abc import Iterable, Sequence

import dagster as dg

# An underscore inside a word is left alone: it starts no emphasis, and some lists show this raw.
_MARKUP = re.compile(r"[\\`*\[\]<>#|~&!$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]|(?<=^\d\d)[.)]")
# What the UI would make a link of, with or without backslashes.
_ADDRESS = re.compile(r"://|www\.|\S@\S", re.IGNORECASE)


class Link(str):
    """Markdown of our own, which a table leaves as it is."""

    def __new__(cls, text: str, address: str) -> "Link":
        return super().__new__(cls, f"[{plain(text)}]({address})")


def plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {' '.join(text.split())} {fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], note: str = "") -> dg.MarkdownMetadataValue:
    lines = [_row(header), "|" + "---|" * len(header), *map(_row, rows), *(["", plain(note)] if note else [])]
    return dg.MetadataValue.md("\n".join(lines))


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(map(_cell, cells)) + " |"


def _cell(text: str) -> str:
    if isinstance(text, Link):
        return text
    # In a table a bar ends the cell even within code, unless an odd number of backslashes is before it.
    return code(re.sub(r"(\\*)\|", r"\1\1\\|", text)) if _ADDRESS.search(text) else plain(text)
