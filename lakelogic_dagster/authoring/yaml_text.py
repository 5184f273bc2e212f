"""YAML with comments, laid out as a person would write it. PyYAML writes it, and comments are then put in."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import yaml

from lakelogic_dagster.contract.base import as_typed

_WIDTH = 110
_RESOLVER = yaml.resolver.Resolver()
_TAG = "tag:yaml.org,2002:"
# Other text is quoted even where YAML does not need that: symbols, and what some reader takes for a value.
_UNQUOTED = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null|[0-9.]+e[-+]?[0-9]+|0o[0-7]+)\Z)"
    r"(?:[^\W\d]|[./(]|\d[\w.]* ?[A-Za-z]|\d+\.\d+\.\d)[^#]*"
)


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
        lines = list(_lines({key: value}))
        text += "\n" * (bool(text) and (was_long or len(lines) > 1)) + "\n".join(lines) + "\n"
        was_long = len(lines) > 1
    return text


class _Dumper(yaml.SafeDumper):
    """It indents a list under its key, and prefers double quotes where they need no escapes."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def write_folded(self, text: str) -> None:
        # It ends a line only after the word that passes the width.
        self.best_width = _WIDTH - 12
        super().write_folded(text)
        self.best_width = _WIDTH

    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        assert isinstance(self.event, yaml.ScalarEvent)
        return '"' if style == "'" and not re.search(r'["\\]', self.event.value) else style


def _written(node: yaml.Node, width: float = _WIDTH) -> str:
    text: str = yaml.serialize(node, Dumper=_Dumper, width=width, allow_unicode=True)
    return text


def _node(given: Any, indent: int, lead: int = 0) -> yaml.Node:
    """`lead` is the width of the key before it. An item of a list has none."""
    value, room = given.value if isinstance(given, Noted) else given, _WIDTH - indent - lead
    node: yaml.CollectionNode
    if isinstance(value, Mapping):
        pairs = [(_scalar(str(key)), _node(one, indent + 2, len(str(key)) + 2)) for key, one in value.items()]
        node = yaml.MappingNode(f"{_TAG}map", pairs)
        is_simple = indent > 0 and (lead or len(value) > 1) and "sql" not in value
        is_simple = is_simple and all(_is_flat(one) for one in value.values())
    elif isinstance(value, list | tuple):
        node = yaml.SequenceNode(f"{_TAG}seq", [_node(one, indent + 2, 0) for one in value])
        is_simple = _is_flat(value)
    else:
        return _scalar(value, room)
    node.flow_style = True
    node.flow_style = bool(is_simple) and len(_written(node, float("inf"))) <= room + 1 - 2 * (not lead)
    return node


def _is_flat(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_flat, value))
    return not isinstance(value, Mapping | Noted)


def _scalar(value: object, room: float = float("inf")) -> yaml.ScalarNode:
    text = "null" if value is None else str(as_typed(value))
    if value is None or isinstance(value, bool | int | float | Decimal):
        tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        return yaml.ScalarNode(tag, text)
    body = text.removesuffix("\n")
    is_tidy = body and body == body.strip() and body.replace("\n", "").isprintable()
    is_long = " " in body and (len(text) > room or body != text)
    block = None if not is_tidy else "|" if "\n" in body else ">" if is_long else None
    quotes = '"' if not text.isprintable() else None if _UNQUOTED.fullmatch(text) else "'"
    return yaml.ScalarNode(f"{_TAG}str", text, style=block or quotes)


def _lines(section: Mapping[str, Any]) -> Iterator[str]:
    text = _written(_node(section, -2))
    (read_back,) = yaml.compose_all(text, yaml.SafeLoader)
    notes: defaultdict[int, list[Noted]] = defaultdict(list)
    for number, noted in _places(section, read_back):
        notes[number].append(noted)
    for number, line in enumerate(text.splitlines()):
        indent = len(line) - len(line.lstrip())
        above = [one for noted in notes[number] for one in _comment(noted.comment, indent)]
        beside = f"{line}  {above[0].lstrip()}" if len(above) == 1 and not notes[number][0].is_above else ""
        yield from [beside] if 0 < len(beside) <= _WIDTH + 1 else [*above, line]


def _places(value: Any, node: yaml.Node, key: yaml.Node | None = None) -> Iterator[tuple[int, Noted]]:
    """Each comment with its line. That of a value of several lines goes above it."""
    if isinstance(value, Noted):
        line = (key or node).start_mark.line
        yield line, Noted(None, value.comment, value.is_above or node.end_mark.line > line)
        value = value.value
    if isinstance(value, Mapping):
        for inner, (name, child) in zip(value.values(), node.value, strict=True):
            yield from _places(inner, child, name)
    elif isinstance(value, list | tuple):
        for inner, child in zip(value, node.value, strict=True):
            yield from _places(inner, child)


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
