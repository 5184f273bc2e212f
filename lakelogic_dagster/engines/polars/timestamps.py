"""Parsing timestamps that are known to have the usual spelling."""

import re

import polars as pl

_WHOLE = "%Y-%m-%d %H:%M:%S"
# Polars has a quick parser for a fraction only if it is told that these are its digits.
_QUICK = re.compile(r".{10}(?P<middle>[T ]).{8}(?:\.(?P<digits>\d{3}|\d{6}))?(?P<zone>Z?)")


def parse(text: pl.Expr) -> pl.Expr:
    """A layout with a fraction is six times as slow, so it gets only the texts that have one."""
    plain = text.str.strip_suffix("Z").str.replace("T", " ", literal=True)
    is_whole = plain.str.len_bytes() == len("2024-03-04 10:00:00")
    return pl.coalesce(
        _parsed(pl.when(is_whole).then(plain), _WHOLE),
        _parsed(pl.when(~is_whole).then(plain), f"{_WHOLE}%.f"),
    )


def parse_like(example: str, text: pl.Expr) -> pl.Expr:
    """NULL for a text that is laid out in another way."""
    if not (found := _QUICK.fullmatch(example)):
        return parse(text)
    fraction = f".%{len(found['digits'])}f" if found["digits"] else ""
    layout = _WHOLE.replace(" ", found["middle"]) + fraction + found["zone"]
    return _parsed(pl.when(text.str.len_bytes() == len(example)).then(text), layout)


def _parsed(text: pl.Expr, layout: str) -> pl.Expr:
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
