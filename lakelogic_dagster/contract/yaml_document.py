"""YAML read as people mean it, with the line of every key."""

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeAlias

import yaml

from lakelogic_dagster.errors import ContractError, Fault, first_line

KeyPath: TypeAlias = tuple[str | int, ...]

_MAX_VALUES = 1_000_000
_MAX_DEPTH = 64
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,37}")
_FRACTION = re.compile(r"-?[0-9]+\.[0-9]+")


class Place(NamedTuple):
    """A file, and a line in it."""

    file: str
    line: int | None


class Keys(dict[str, Any]):
    """A mapping that knows where each key was written."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: object, place: Place) -> None:
        self[key], self.places[key] = value, place


class Items(list[Any]):
    """A list that knows each item's index and place as written, also after others are taken out."""

    def __init__(self) -> None:
        super().__init__()
        self.places: list[tuple[int, Place]] = []

    def add(self, item: object, place: Place) -> None:
        self.places.append((len(self), place))
        self.append(item)


@dataclass(frozen=True)
class Membership:
    """What a contract's project says of it, beyond keys of its own."""

    # The folder of the outermost project file above it.
    root: Path | None = None
    # Other names by which `depends_on` may call it.
    entities: tuple[str, ...] = ()
    expected_tables: frozenset[str] = frozenset()
    not_used: tuple[str, ...] = ()
    # The environment and the placeholders that it was loaded with.
    settings: tuple[str | None, dict[str, str]] = field(default_factory=lambda: (None, {}))


@dataclass
class Document:
    """A contract's keys and values, and where they came from."""

    file: Path | None
    root: Keys = field(default_factory=Keys)
    faults: list[Fault] = field(default_factory=list)
    membership: Membership = field(default_factory=Membership)

    @functools.cached_property
    def label(self) -> str:
        if self.file is None:
            return "contract"
        return str(self.file.relative_to(Path.cwd()) if self.file.is_relative_to(Path.cwd()) else self.file)

    def fault(self, path: KeyPath, message: str) -> Fault:
        """A fault at `path`, or at as much of it as is written. That may be in a project's file."""
        node: Any = self.root
        place, key = Place(self.label, 1 if self.file else None), ""
        for part in path:
            if isinstance(node, Keys) and isinstance(part, str) and part in node:
                place, key, node = node.places[part], f"{key}.{part}", node[part]
            elif isinstance(node, Items) and isinstance(part, int) and part < len(node):
                index, place = node.places[part]
                key, node = f"{key}[{index}]", node[part]
            else:
                break
        return Fault(*place, key.lstrip("."), message)


def from_mapping(data: Mapping[str, Any]) -> Document:
    return Document(None, placed(data, Place(Document(None).label, None)))


def placed(value: Any, place: Place) -> Any:
    """Plain data as keys and items, all written at one place."""
    if isinstance(value, Mapping):
        keys = Keys()
        for key, inner in value.items():
            keys.put(str(key).lower() if isinstance(key, bool) else str(key), placed(inner, place), place)
        return keys
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        items = Items()
        for inner in value:
            items.add(placed(inner, place), place)
        return items
    return str(value) if isinstance(value, PurePath) else value


def from_file(file: Path, *, may_be_empty: bool = False) -> Document:
    document = Document(file.absolute())

    def refusal(message: str, line: int | None = None) -> ContractError:
        return ContractError([Fault(document.label, line, "", message)])

    try:
        text = _decode(file.read_bytes())
        node = _compose(text)
    except OSError as error:
        raise refusal(f"cannot read the contract ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError as error:
        lines_before = error.object[: error.start].count(b"\n")
        raise refusal("this line is not UTF-8. Save the file as UTF-8.", lines_before + 1) from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        line = mark.line + 1 if mark else None
        raise refusal(f"not valid YAML: {problem}. {_advice(text, line)}", line) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise refusal(f"not valid YAML: {first_line(error)}.") from None
    if node is None and may_be_empty:
        return document
    if not isinstance(node, yaml.MappingNode):
        raise refusal("a contract is a mapping of keys. Start it with 'version: 1.0.0'.", 1)
    document.root = _Composer(document).value(node, "", 0)
    return document


def _compose(text: str) -> yaml.Node | None:
    """libyaml is several times as fast. What it refuses is read again, for the better message."""
    if yaml.__with_libyaml__:
        with contextlib.suppress(yaml.YAMLError):
            return _QuickLoader(text).get_single_node()
    return yaml.BaseLoader(text).get_single_node()


class _QuickLoader(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """libyaml's events under Python's composer, as its own would overflow the stack on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        events = yaml.CBaseLoader(text)
        self.check_event, self.peek_event, self.get_event = (
            events.check_event,
            events.peek_event,
            events.get_event,
        )


def _advice(text: str, line: int | None) -> str:
    near = "".join(text.split("\n")[max(line - 2, 0) : line]) if line else ""
    if "\u00a0" in near:
        return "There is a no-break space here or on the line before. Replace it with a plain one."
    if "\t" in near:
        return "Indent with spaces, not tabs."
    return "Check the indentation, and quote any text that holds ': ' or starts with a symbol."


def _decode(content: bytes) -> str:
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def _scalar(node: yaml.ScalarNode) -> object:
    """Only what prints back as it was typed is a number or a boolean: `NO`, `010` and `1.10` are text."""
    text: str = node.value
    if node.style:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FRACTION.fullmatch(text) and repr(float(text)) == text:
        return float(text)
    return text


class _Composer:
    """Turns YAML's nodes into values, and notes the line of each key."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def value(self, node: yaml.Node, key: str, depth: int) -> Any:
        self._values += 1
        if self._values > _MAX_VALUES or depth > _MAX_DEPTH:
            limits = f"{_MAX_VALUES:,} values or {_MAX_DEPTH} levels"
            message = f"with its aliases written out, the contract has more than {limits}. Use fewer aliases."
            raise ContractError([Fault(*self._place(node), "", message)])
        if node.tag.startswith("!"):
            self._report(node, key, f"YAML reads '{node.tag}' as a tag. Put the value in quotes.")
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        items = Items()
        for index, item in enumerate(node.value):
            items.add(self.value(item, f"{key}[{index}]", depth + 1), self._place(item))
        return items

    def _mapping(self, node: yaml.MappingNode, key: str, depth: int) -> Keys:
        keys, inherited = Keys(), []
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                self._report(
                    name_node, key, "a key must be plain text. Quote any value that starts with '{'."
                )
                continue
            name = name_node.value
            inner_key = f"{key}.{name}".lstrip(".")
            value = self.value(value_node, inner_key, depth + 1)
            if name == "<<" and not name_node.style:
                inherited += [(name_node, one) for one in (value if isinstance(value, Items) else [value])]
            elif name in keys:
                message = f"'{name}' is already set on line {keys.places[name].line}. Merge the two."
                self._report(name_node, inner_key, message)
            else:
                keys.put(name, value, self._place(name_node))
        for name_node, parent in inherited:
            if not isinstance(parent, Keys):
                self._report(name_node, key, "'<<' takes a mapping, such as an alias of one.")
                continue
            for name in (name for name in parent if name not in keys):
                keys.put(name, parent[name], parent.places[name])
        return keys

    def _place(self, node: yaml.Node) -> Place:
        return Place(self._document.label, node.start_mark.line + 1)

    def _report(self, node: yaml.Node, key: str, message: str) -> None:
        self._document.faults.append(Fault(*self._place(node), key, message))
