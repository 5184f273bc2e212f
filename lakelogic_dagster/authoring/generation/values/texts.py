"""Texts: in the most believable style that meets a column's patterns and lengths."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import polars as pl

from lakelogic_dagster.authoring.conditions.value_sets import BOTTOM, PRESENT, TOP, ValueSet
from lakelogic_dagster.authoring.generation.values import name_hints
from lakelogic_dagster.authoring.generation.values.numbers import EDGE_SHARE
from lakelogic_dagster.authoring.generation.values.randomness import RandomSource, replaced
from lakelogic_dagster.authoring.generation.values.regexes import Sampler
from lakelogic_dagster.sql import regex
from lakelogic_dagster.sql.ir.expressions import Call

# Texts for these serial numbers, which a style may use or not.
_Draw: TypeAlias = Callable[[RandomSource, pl.Series], pl.Series]

JUNK = ("[a-z]{3,9}", "[A-Z]{2,6}", "[0-9]{1,4}", r"[a-z]{2,5} [#?!]", "[#?!]{1,3}", " ", "")
_PROBES = 48
_LONGEST = 100_000


@dataclass(frozen=True)
class TextLimits:
    domain: ValueSet = PRESENT
    lengths: ValueSet = PRESENT
    # Each as translated, with whether it must match.
    patterns: tuple[tuple[str, bool], ...] = ()

    def allows(self, texts: pl.Series) -> pl.Series:
        fits = _among(texts, self.domain) & _among(texts.str.len_chars(), self.lengths)
        for pattern, must_match in self.patterns:
            fits &= texts.str.contains(pattern) == must_match
        return fits


def _among(values: pl.Series, domain: ValueSet) -> pl.Series:
    def plain(place: str | float) -> str | float:
        return place if isinstance(place, str) else float(place)

    if (points := domain.points) is not None and values.dtype == pl.String:
        return values.is_in(points)
    inside = pl.repeat(False, len(values), eager=True)
    for low, high in domain.spans:
        span = values.is_not_null()
        if low != BOTTOM:
            span &= values > plain(low[1]) if low[2] else values >= plain(low[1])
        if high != TOP:
            span &= values <= plain(high[1]) if high[2] else values < plain(high[1])
        inside |= span
    return inside


@dataclass(frozen=True)
class _Style:
    draw: _Draw
    capacity: float


def _sampled(sampler: Sampler) -> _Style:
    return _Style(lambda rng, serials: sampler.draw(rng, len(serials)), sampler.capacity)


def written(pattern: str, stretch: int = 6) -> Sampler:
    return Sampler(regex.translate(pattern).text, stretch)


def spelled(dates: pl.Series, layout: tuple[Call, ...], rng: RandomSource) -> pl.Series:
    pieces = zip(layout, ("%Y", "%m", "%d"), strict=True)
    given = {group.constant(2): dates.dt.strftime(piece) for group, piece in pieces}
    return written(layout[0].constant(1), stretch=0).draw(rng, len(dates), given)


class TextGenerator:
    """Draws texts. `room` is how many different texts there must be, if the limits allow them."""

    def __init__(self, name: str, limits: TextLimits, *, rows: int, room: int) -> None:
        self._name, self._limits, self._room = name, limits, room
        self._meaning = name_hints.meaning_of(name)
        self._ids = max(name_hints.ids_among(rows), room)
        self._lengths = [
            (max(first or 0, 0), last)
            for first, last in limits.lengths.on_grid(Fraction(1))
            if (last is None or last >= 0) and (first or 0) < _LONGEST
        ] or [(0, None)]
        # The choice of a style does not depend on the seed.
        rng, best = RandomSource(name), (-1.0, 0.0)
        for style in self._styles():
            share = (
                float(limits.allows(style.draw(rng, pl.int_range(_PROBES, eager=True) + rows)).sum())
                / _PROBES
            )
            score = (min(share * style.capacity, max(room, 1)), min(share, 0.25))
            if score > best:
                self._style, best = style, score
            if best == (max(room, 1), 0.25):
                break
        self.capacity = self._style.capacity

    def _styles(self) -> Iterator[_Style]:
        limits, meaning = self._limits, self._meaning
        if (points := limits.domain.points) is not None:
            listed = pl.Series(points or [""], dtype=pl.String)
            listed = fitting if len(fitting := listed.filter(limits.allows(listed))) else listed
            yield _Style(lambda _, serials: listed.gather(serials % len(listed)), len(listed))
            return
        needed = [pattern for pattern, must_match in limits.patterns if must_match]
        hinted = [
            style
            for hint, styles in ((regex.escape("@"), name_hints.EMAILS), ("http", name_hints.URLS))
            for style in (styles if any(hint in pattern for pattern in needed) else ())
        ]
        if meaning.is_id and not hinted:
            prefix = re.sub("[^A-Za-z]", "", self._name.rpartition("_")[0])[:3].upper() or "ID"
            yield _Style(lambda _, serials: f"{prefix}-" + _digits(serials).str.zfill(6), math.inf)
        believable = [written(style) for style in (*meaning.styles, *hinted) or name_hints.WORDS]
        yield from map(_sampled, believable)
        if self._room:
            yield from map(_numbered, believable)
        for stretch in (6, 2, 0, 12, 24, 64, *(first + 8 for first, _ in self._lengths if first > 50)):
            samplers = [Sampler(pattern, stretch, zeros=4 * meaning.is_phone) for pattern in needed]
            yield from (style for one in samplers for style in (_widened(one), _sampled(one)))
            if len(samplers) > 1:
                yield _sampled(Sampler("".join(f"(?:{one})" for one in needed), stretch))
        starts = [regex.escape(low[1]) for low, _ in limits.domain.spans if low != BOTTOM]
        for first, last in self._lengths:
            least = max(first, min(3, last if last is not None else 3))
            most = least + 9 if last is None else min(last, least + 9)
            for letters in ("[a-z]", "[A-Z]", "[0-9]", "[0-9A-Za-z]"):
                yield _sampled(Sampler(f"{letters}{{{least},{most}}}", 9))
        yield from (_sampled(written(f"{start}[a-z]{{0,4}}")) for start in starts)
        yield from (_sampled(written(junk)) for junk in JUNK)

    def draw(self, rng: RandomSource, count: int, serials: pl.Series | None = None) -> pl.Series:
        """With `serials`, a style that counts gives a different text for each."""

        def some(count: int) -> pl.Series:
            limit = self._ids if self.capacity == math.inf else int(min(self.capacity, 2**62))
            return self._style.draw(rng, rng.below(limit, count))

        texts, limits = some(count) if serials is None else self._style.draw(rng, serials), self._limits
        if limits == TextLimits():
            return texts
        longest = self._lengths[-1][1]
        if longest is not None and longest < 1000 and serials is None:
            padded = texts.str.pad_start(longest, "x")
            texts = padded.zip_with(rng.hits(EDGE_SHARE / 2, count) & limits.allows(padded), texts)
        for _ in range(12):
            if not (unfit := limits.allows(texts).not_()).any():
                break
            texts = replaced(texts, unfit, some(int(unfit.sum())))
        return texts


def _digits(serials: pl.Series) -> pl.Series:
    return (serials + 1).cast(pl.String)


def _numbered(sampler: Sampler) -> _Style:
    """An address gets its number in front, so that its domain stays."""

    def draw(rng: RandomSource, serials: pl.Series) -> pl.Series:
        texts, numbers = sampler.draw(rng, len(serials)), _digits(serials)
        return (numbers + "." + texts).zip_with(texts.str.contains("@"), texts + " " + numbers)

    return _Style(draw, math.inf)


def _widened(sampler: Sampler) -> _Style:
    """For a pattern that says only how a text starts or ends, or what it holds."""
    filler = f"[0-9a-z]{{{sampler.stretch}}}"
    is_domain = sampler.pattern.startswith(regex.escape("@"))
    start = regex.translate(name_hints.MAILBOX).text if is_domain else filler
    before = "" if r"\A" in sampler.pattern or r"\z" not in sampler.pattern else start
    after = "" if r"\z" in sampler.pattern else filler
    return _sampled(Sampler(f"{before}(?:{sampler.pattern}){after}", sampler.stretch, sampler.zeros))
