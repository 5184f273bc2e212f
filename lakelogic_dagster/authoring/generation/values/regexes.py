"""Texts that match a regular expression. Patterns are as `sql.patterns.translate` respells them."""

import functools
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from lakelogic_dagster.authoring.generation.values.randomness import RandomSource

_CODE = re.compile(r"\\x\{([0-9A-F]+)\}")
_REPEAT = re.compile(r"(?:([*+?])|\{([0-9]+)(,?)([0-9]*)\})\??")
_OPENING = re.compile(r"\((\?[a-z]*:)?")
_ANCHOR = re.compile(r"\\[AzbB]|[$^]")
# A class is drawn from the first of these in which it has members, else from the members that it names.
_ALPHABETS = (
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
    " ",
    "!#$%&()*+,-./:;<=>?@[]^_{|}~\"'\\`",
    "éÉßøαβΩджЖאבابաբকখकखሀለაბકખਕਖ中文한글あいアイಕಖកខກຂകഖကခකඛகஙకఖกขཀཁǅʰ\u0301\u0903\u20ddⅣ½€«»\u200b\u2028\u2029\t\n",
)
_MOST_LISTED = 4096


@dataclass(frozen=True)
class _Words:
    texts: tuple[str, ...]


@dataclass(frozen=True)
class _Row:
    parts: tuple["_Node", ...]


@dataclass(frozen=True)
class _Choice:
    options: tuple["_Node", ...]
    # Its number, if it captures.
    group: int = 0


@dataclass(frozen=True)
class _Repeat:
    part: "_Node"
    least: int
    most: int | None


_Node: TypeAlias = _Words | _Row | _Choice | _Repeat
_NOTHING = _Words(("",))


@dataclass(frozen=True)
class Sampler:
    """Draws texts that match a pattern. `stretch` is how often an open repetition may go beyond its least."""

    pattern: str
    stretch: int = 6
    # How many of the first free digits are the lowest allowed, so that no telephone answers the number.
    zeros: int = 0

    @property
    def capacity(self) -> float:
        return self._capacity(_parsed(self.pattern)[0])

    def group(self, number: int) -> str:
        return _parsed(self.pattern)[1][number] if number else self.pattern

    def draw(self, rng: RandomSource, count: int, groups: Mapping[int, pl.Series] | None = None) -> pl.Series:
        """`groups` gives the texts of capturing groups."""
        return self._draw(_parsed(self.pattern)[0], rng, count, groups or {}, [self.zeros])

    def _most(self, node: _Repeat) -> int:
        return min(node.least + self.stretch, node.most if node.most is not None else 1 << 30)

    def _capacity(self, node: _Node) -> float:
        match node:
            case _Words():
                return len(node.texts)
            case _Row():
                return min(math.prod(map(self._capacity, node.parts)), 1e18)
            case _Choice():
                return sum(map(self._capacity, node.options))
        return math.exp(min(math.log(max(self._capacity(node.part), 1)) * self._most(node), 42))

    def _draw(
        self, node: _Node, rng: RandomSource, count: int, groups: Mapping[int, pl.Series], zeros: list[int]
    ) -> pl.Series:
        def draw(part: _Node) -> pl.Series:
            return self._draw(part, rng, count, groups, zeros)

        if isinstance(node, _Words):
            texts = node.texts
            if zeros[0] > 0 and len(texts) > 1 and all(text.isdigit() for text in texts):
                zeros[0], texts = zeros[0] - 1, (min(texts),)
            return (
                rng.pick(texts, count) if len(texts) > 1 else pl.repeat(texts[0], count, eager=True)
            ).cast(pl.String)
        if isinstance(node, _Choice):
            if node.group in groups:
                return groups[node.group]
            if len(node.options) == 1:
                return draw(node.options[0])
            drawn = pl.concat([draw(option) for option in node.options])
            return drawn.gather(rng.below(len(node.options), count) * count + pl.int_range(count, eager=True))
        if isinstance(node, _Row):
            return _joined([draw(part) for part in node.parts or (_NOTHING,)])
        fixed = [node.part] * node.least
        parts = [draw(part) for part in (fixed if self.zeros else _in_blocks(fixed)) or [_NOTHING]]
        if extra := self._most(node) - node.least:
            # Few rows have none of an optional run.
            wanted, empty = rng.weighted([1 / extra] + [1] * extra, count), draw(_NOTHING)
            parts += [draw(node.part).zip_with(wanted > at, empty) for at in range(extra)]
        return _joined(parts)


def _joined(parts: list[pl.Series]) -> pl.Series:
    return pl.select(pl.concat_str([part.alias(str(at)) for at, part in enumerate(parts)])).to_series()


def _in_blocks(parts: list[_Node]) -> list[_Node]:
    """Neighbouring lists of words as one list, so that one draw gives several characters."""
    blocks: list[_Node] = []
    for part in parts:
        last = blocks[-1] if blocks else None
        if isinstance(last, _Words) and isinstance(part, _Words) and (both := _product(last, part)):
            blocks[-1] = both
        else:
            blocks.append(part)
    return blocks


@functools.lru_cache(maxsize=1024)
def _product(first: _Words, second: _Words) -> _Words | None:
    if len(first.texts) * len(second.texts) > _MOST_LISTED:
        return None
    return _Words(tuple(map("".join, itertools.product(first.texts, second.texts))))


@functools.lru_cache(maxsize=1024)
def _members(members: str) -> _Words:
    named = "".join(chr(int(code, 16)) for code in _CODE.findall(members))
    for alphabet in (*_ALPHABETS, named):
        letters = pl.Series(list(alphabet), dtype=pl.String)
        if found := letters.filter(letters.str.contains(members)).to_list():
            # Mixed case is only noise where any letter will do.
            plain = [one for one in found if not one.isupper()]
            return _Words(tuple(plain if len(found) > 52 else found))
    return _NOTHING


@functools.lru_cache(maxsize=1024)
def _parsed(pattern: str) -> tuple[_Node, dict[int, str]]:
    parser = _Parser(pattern)
    return parser.choice(0), parser.groups


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern, self._at = pattern, 0
        self.groups: dict[int, str] = {}

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def choice(self, group: int) -> _Node:
        start, options = self._at, [list[_Node]()]
        while self._at < len(self._pattern) and self._pattern[self._at] != ")":
            if self._pattern[self._at] == "|":
                self._at += 1
                options.append([])
            else:
                options[-1].append(self._repeated(self._atom()))
        if group:
            self.groups[group] = self._pattern[start : self._at]
        rows = [_fused(parts) for parts in options]
        if all(isinstance(row, _Words) for row in rows):
            words = (word for row in rows if isinstance(row, _Words) for word in row.texts)
            rows = [_Words(tuple(words))]
        return rows[0] if len(rows) == 1 and not group else _Choice(tuple(rows), group)

    def _repeated(self, atom: _Node) -> _Node:
        if not (found := self._take(_REPEAT)):
            return atom
        if found[1]:
            return _Repeat(atom, int(found[1] == "+"), 1 if found[1] == "?" else None)
        return _Repeat(atom, int(found[2]), int(found[4] or found[2]) if found[4] or not found[3] else None)

    def _atom(self) -> _Node:
        if opening := self._take(_OPENING):
            group = 0 if opening[1] else len(self.groups) + 1
            if group:
                self.groups[group] = ""
            inner = self.choice(group)
            self._at += 1
            return inner
        if self._take(_ANCHOR):
            return _NOTHING
        if code := self._take(_CODE):
            return _Words((chr(int(code[1], 16)),))
        start, depth = self._at, 0
        while self._at == start or depth:
            depth += (self._pattern[self._at] == "[") - (self._pattern[self._at] == "]")
            self._at += 1
        text = self._pattern[start : self._at]
        return _members(text) if len(text) > 1 else _Words((text,))


def _fused(parts: list[_Node]) -> _Node:
    """With each run of plain characters as one word."""
    fused: list[_Node] = []
    for part in parts:
        last = fused[-1] if fused else None
        if isinstance(last, _Words) and isinstance(part, _Words) and len(last.texts) == len(part.texts) == 1:
            fused[-1] = _Words((last.texts[0] + part.texts[0],))
        else:
            fused.append(part)
    return fused[0] if len(fused) == 1 else _Row(tuple(fused))
