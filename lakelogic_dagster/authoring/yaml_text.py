"""YAML with comments, laid out as a person would write it."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import yaml

from lakelogic_dagster.contract.base import as_typed

_WIDTH = 110
_BARE = re.compile(r"(?:[^\W\d]|[./(]|\d[\w.]* ?[A-Za-z]|\d+\.\d+\.\d)[^#]*(?<![ :])")
_NOT_IN_FLOW = re.compile(r"[,\[\]{}:?]")
# Booleans or null to some readers of YAML, in any case.
_WORDS = frozenset({"y", "n", "yes", "no", "on", "off", "true", "false", "null"})
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_RESOLVER = yaml.resolver.Resolver()


@dataclass(frozen=True)
class Noted:
    """A value with a comment, which goes beside it if there is room and above it if not."""

    value: Any
    comment: str
    is_above: bool = False


def bare(value: Any) -> Any:
    """Without comments."""
    if isinstance(value, Noted):
        return bare(value.value)
    if isinstance(value, Mapping):
        return {key: bare(inner) for key, inner in value.items()}
    return [bare(inner) for inner in value] if isinstance(value, list | tuple) else value


def to_yaml(document: Mapping[str, Any], heading: str = "") -> str:
    """Sections of several lines stand apart."""
    text, was_long = "".join(f"{line}\n" for line in _comment(heading, 0)), bool(heading)
    for key, value in document.items():
        lines = list(_entry(f"{_scalar(str(key), in_flow=True)}:", value, 0))
        text += "\n" * (bool(text) and (was_long or len(lines) > 1)) + "\n".join(lines) + "\n"
        was_long = len(lines) > 1
    return text


def _comment(text: str, indent: int) -> Iterator[str]:
    for paragraph in text.split("\n") if text else ():
        safe = "".join(one if one.isprintable() else " " for one in paragraph)
        hanging = "  " * safe.startswith("- ")
        lines = textwrap.wrap(
            safe,
            _WIDTH - indent - 2,
            subsequent_indent=hanging,
            break_long_words=False,
            break_on_hyphens=False,
        )
        yield from (f"{' ' * indent}# {line}".rstrip() for line in lines or [""])


def _entry(lead: str, value: Any, indent: int) -> Iterator[str]:
    """`lead` is a key with its colon, or a list's dash."""
    if not isinstance(value, Noted):
        yield from _lines(lead, value, indent)
        return
    lines, comment = list(_lines(lead, value.value, indent)), list(_comment(value.comment, indent))
    if (
        len(lines) == len(comment) == 1
        and not value.is_above
        and len(lines[0] + comment[0]) - indent < _WIDTH
    ):
        yield f"{lines[0]}  {comment[0].lstrip()}"
    else:
        yield from (*comment, *lines)


def _lines(lead: str, value: Any, indent: int) -> Iterator[str]:
    start, inner = " " * indent + lead, indent + 2
    if not isinstance(value, Mapping | list | tuple):
        yield from _text_lines(start, value, inner)
        return
    flow = _flow(value) if not value or _suits_one_line(value, lead, indent) else None
    if flow and (len(start) + len(flow) < _WIDTH or not value):
        yield f"{start} {flow}"
    elif isinstance(value, Mapping):
        keys = (f"{_scalar(str(key), in_flow=True)}:" for key in value)
        lines = [
            line for key, one in zip(keys, value.values(), strict=True) for line in _entry(key, one, inner)
        ]
        yield from (f"{start} {lines[0].lstrip()}", *lines[1:]) if lead == "-" else (start, *lines)
    else:
        yield start
        yield from (line for item in value for line in _entry("-", item, inner))


def _suits_one_line(value: Mapping[str, Any] | list[Any] | tuple[Any, ...], lead: str, indent: int) -> bool:
    if not isinstance(value, Mapping):
        return not any(isinstance(item, Mapping | Noted) for item in value)
    if not indent or (lead == "-" and len(value) == 1) or "sql" in value or value != bare(value):
        return False
    return not any(
        isinstance(one, Mapping) or (isinstance(one, list) and not _suits_one_line(one, "", indent))
        for one in value.values()
    )


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_scalar(str(key), in_flow=True)}: {_flow(inner)}" for key, inner in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    return _scalar(bare(value), in_flow=True)


def _text_lines(start: str, value: object, indent: int) -> Iterator[str]:
    line = f"{start} {_scalar(value, in_flow=False)}"
    whole = value if isinstance(value, str) else ""
    text = whole.removesuffix("\n")
    ending = "-" * (text == whole)
    parts = text.split("\n")
    is_tidy = text == text.strip() and all(part.isprintable() and part == part.rstrip() for part in parts)
    if is_tidy and len(parts) > 1:
        yield f"{start} |{ending}"
        yield from (f"{' ' * indent}{part}".rstrip() for part in parts)
    elif is_tidy and (len(line) > _WIDTH or not ending) and " " in text and "  " not in text:
        yield f"{start} >{ending}"
        folded = textwrap.wrap(text, _WIDTH - indent, break_long_words=False, break_on_hyphens=False)
        yield from (" " * indent + part for part in folded)
    else:
        yield line


def _scalar(value: object, *, in_flow: bool) -> str:
    if value is None:
        return "null"
    text = str(as_typed(value))
    if isinstance(value, bool | int | float | Decimal):
        return text
    if not text.isprintable():
        return '"' + "".join(map(_escaped, text)) + '"'
    if (
        _BARE.fullmatch(text)
        and ": " not in text
        and not (in_flow and _NOT_IN_FLOW.search(text))
        and text.lower() not in _WORDS
        and not text.startswith("...")
        and _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)).endswith(":str")  # type: ignore[no-untyped-call]
        and not re.fullmatch(r"[0-9.]+[eE][-+]?[0-9]+|0o[0-7]+", text)
    ):
        return text
    return "'" + text.replace("'", "''") + "'" if "\\" in text or '"' in text else f'"{text}"'


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"
