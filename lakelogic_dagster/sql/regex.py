"""Regular expressions: RE2's syntax and meaning, checked once and respelled for each regex library."""

import functools
import re
from dataclasses import dataclass

from lakelogic_dagster.sql.errors import SqlError


@dataclass(frozen=True)
class RegexDialect:
    """How one library spells the constructs on which libraries differ."""

    word_boundary: str = r"\b"
    not_word_boundary: str = r"\B"
    line_start: str = "(?m:^)"
    line_end: str = "(?m:$)"
    ignore_case: str = "i"
    script: str = "{}"


@dataclass(frozen=True)
class Pattern:
    """A regular expression in one library's spelling."""

    text: str
    groups: int


_MAX_REPEAT = 1000
_MAX_DEPTH = 50
_PERL_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r\x20"}
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7F",
    "blank": r"\t\x20",
    "cntrl": r"\x00-\x1F\x7F",
    "digit": "0-9",
    "graph": r"\x21-\x7E",
    "lower": "a-z",
    "print": r"\x20-\x7E",
    "punct": r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E",
    "space": r"\x09-\x0D\x20",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_CATEGORY = re.compile("L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|S[ckmo]?|Z[lps]?|C[cfo]")
_SCRIPTS = re.compile(
    "Arabic|Armenian|Bengali|Cyrillic|Devanagari|Ethiopic|Georgian|Greek|Gujarati|Gurmukhi|Han|Hangul|Hebrew"
    "|Hiragana|Kannada|Katakana|Khmer|Lao|Latin|Malayalam|Myanmar|Sinhala|Tamil|Telugu|Thai|Tibetan"
)
_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_REPEAT = r"(?:[*+?]|\{([0-9]+)(?:,([0-9]*))?\})\??"
_ANY = r"[\x{0}-\x{10FFFF}]"


@functools.lru_cache(maxsize=4096)
def translate(pattern: str, flavour: RegexDialect = RegexDialect()) -> Pattern:
    """Raises `SqlError` for what RE2 does not have."""
    return _Translator(pattern, flavour).translate()


def escape(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else f"\\x{{{ord(c):X}}}" for c in text)


def replacement_parts(replacement: str) -> list[str | int]:
    """A replacement as literal texts and group numbers."""
    parts: list[str | int] = []
    for token in re.findall(r"\\.?|[^\\]+", replacement, re.DOTALL):
        if re.fullmatch(r"\\[0-9]", token):
            parts.append(int(token[1]))
        elif token.startswith("\\") and token != "\\\\":
            raise SqlError(
                f"in the replacement '{replacement}', a backslash needs a digit or another backslash."
            )
        else:
            parts.append("\\" if token == "\\\\" else token)
    return parts


class _Translator:
    def __init__(self, pattern: str, flavour: RegexDialect) -> None:
        self._pattern, self._flavour = pattern, flavour
        self._at = self._groups = 0

    def translate(self) -> Pattern:
        text, _ = self._alternatives(set(), 0)
        if self._at < len(self._pattern):
            raise self._fault("has a ')' without a '('")
        return Pattern(text, self._groups)

    def _fault(self, problem: str) -> SqlError:
        return SqlError(f"the pattern '{self._pattern}' {problem}. Patterns use RE2's syntax.")

    def _take(self, token: str) -> re.Match[str] | None:
        found = re.compile(token, re.DOTALL).match(self._pattern, self._at)
        self._at = found.end() if found else self._at
        return found

    def _alternatives(self, flags: set[str], depth: int) -> tuple[str, int]:
        """The text up to the end of the group, and the most that it repeats anything."""
        if depth > _MAX_DEPTH:
            raise self._fault(f"nests more than {_MAX_DEPTH} groups")
        text, most = "", 1
        while self._at < len(self._pattern) and self._pattern[self._at] != ")":
            if self._take(r"\|"):
                text += "|"
            elif switch := self._take(r"\(\?(?!\))([ims]*)(?:-([ims]+))?\)"):
                flags = (flags | set(switch[1])) - set(switch[2] or "")
            else:
                atom, repeats = self._repeated(*self._atom(flags, depth))
                text, most = text + atom, max(most, repeats)
        return text, most

    def _repeated(self, atom: str, inner: int) -> tuple[str, int]:
        if not (repeat := self._take(_REPEAT)):
            return atom, inner
        if self._take(_REPEAT):
            raise self._fault("repeats a repetition")
        low, high = int(repeat[1] or 0), int(repeat[2] or repeat[1] or 1)
        if low > high:
            raise self._fault(f"has the impossible count {repeat[0]}")
        if high * inner > _MAX_REPEAT:
            raise self._fault(f"repeats something more than {_MAX_REPEAT} times")
        return atom + repeat[0], max(high, 1) * inner

    def _atom(self, flags: set[str], depth: int) -> tuple[str, int]:
        if self._take(r"\("):
            return self._group(flags, depth)
        if self._take(_REPEAT):
            raise self._fault("has a repetition with nothing to repeat")
        flavour = self._flavour
        fixed = {
            "^": flavour.line_start if "m" in flags else r"\A",
            "$": flavour.line_end if "m" in flags else r"\z",
            r"\A": r"\A",
            r"\z": r"\z",
            r"\b": flavour.word_boundary,
            r"\B": flavour.not_word_boundary,
            ".": _ANY if "s" in flags else r"[^\n]",
        }
        if symbol := self._take(r"[$^.]|\\[AzbB]"):
            return f"(?:{fixed[symbol[0]]})", 1
        if self._take(r"\["):
            text = self._class()
        elif quoted := self._take(r"\\Q(.*?)(?=.?(?:\\E|\Z))(.?)(?:\\E)?"):
            # A repetition after the quote repeats only its last character.
            return self._cased(escape(quoted[1]), flags) + self._cased(f"(?:{escape(quoted[2])})", flags), 1
        else:
            members = self._named_class()
            text = f"[{members}]" if members else escape(self._character())
        return self._cased(text, flags), 1

    def _cased(self, text: str, flags: set[str]) -> str:
        return f"(?{self._flavour.ignore_case}:{text})" if "i" in flags else text

    def _group(self, flags: set[str], depth: int) -> tuple[str, int]:
        if self._take(r"\?<?[=!]"):
            raise self._fault("uses look-around, which not every engine has; write two rules instead")
        opening = "(?:"
        if scoped := self._take(r"\?([ims]*)(?:-([ims]+))?:"):
            flags = (flags | set(scoped[1])) - set(scoped[2] or "")
        elif self._take(r"\?P?<\w+>") or not self._take(r"\?"):
            opening, self._groups = "(", self._groups + 1
        else:
            raise self._fault("has a '(?' construct other than the flags i, m and s or a group name")
        body, most = self._alternatives(flags, depth + 1)
        if not self._take(r"\)"):
            raise self._fault("has a '(' that is never closed")
        return f"{opening}{body})", most

    def _class(self) -> str:
        negated = "^" if self._take(r"\^") else ""
        members = ""
        while not (members and self._take(r"\]")):
            if self._at == len(self._pattern):
                raise self._fault("has a '[' that is never closed")
            members += self._posix_class() or self._named_class() or self._range()
        return f"[{negated}{members}]"

    def _range(self) -> str:
        low = self._character()
        if not self._take(r"-(?=[^\]])"):
            return escape(low)
        if (high := self._character()) < low:
            raise self._fault(f"has the backward range {low}-{high}")
        return f"{escape(low)}-{escape(high)}"

    def _posix_class(self) -> str:
        if not (found := self._take(r"\[:(\^?)([a-z]+):\]")):
            return ""
        if found[2] not in _POSIX_CLASSES:
            raise self._fault(f"names the unknown class {found[0]}")
        return f"[^{_POSIX_CLASSES[found[2]]}]" if found[1] else _POSIX_CLASSES[found[2]]

    def _named_class(self) -> str:
        """The members of a class such as `\\d` or `\\p{L}`, to go between brackets."""
        if perl := self._take(r"\\([dwsDWS])"):
            members = _PERL_CLASSES[perl[1].lower()]
            return f"[^{members}]" if perl[1].isupper() else members
        if not (found := self._take(r"\\([pP])(?:\{(\^?)(\w+)\}|(\w))")):
            return ""
        name = found[3] or found[4]
        if _SCRIPTS.fullmatch(name):
            name = self._flavour.script.format(name)
        elif not _CATEGORY.fullmatch(name):
            raise self._fault(f"names '{name}', which is not a Unicode category or a common script")
        return f"\\{'P' if (found[1] == 'P') != bool(found[2]) else 'p'}{{{name}}}"

    def _character(self) -> str:
        if plain := self._take(r"[^\\]"):
            return plain[0]
        if code := self._take(r"\\x(?:([0-9A-Fa-f]{2})|\{([0-9A-Fa-f]{1,6})\})"):
            point = int(code[1] or code[2], 16)
            if point > 0x10FFFF or 0xD800 <= point <= 0xDFFF:
                raise self._fault(f"has {code[0]}, which is no character")
            return chr(point)
        if octal := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return chr(int(octal[1], 8))
        if self._take(r"\\[1-9k]"):
            raise self._fault("uses a back-reference, which not every engine has")
        if not (escaped := self._take(r"\\(.)")):
            raise self._fault("ends in a backslash")
        if escaped[1] not in _CONTROLS and (escaped[1].isalnum() or not escaped[1].isascii()):
            raise self._fault(f"has the unknown escape {escaped[0]}")
        return _CONTROLS.get(escaped[1], escaped[1])
