"""The lineage picture: what feeds what, laid out from left to right."""

import graphlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from statistics import fmean

from lakelogic_dagster.contract.model import Contract
from lakelogic_dagster.governance.catalog import Catalog

WIDTH, HEIGHT = 176, 58
_ACROSS, _DOWN, _LANE, _MARGIN = 52, 14, 4, 4
_LINE_LENGTH, _SWEEPS = 23, 4
# How much more a line that carries rows wants to be straight.
_PULL = 8


@dataclass(frozen=True)
class LineageNode:
    # dataset, source or consumer.
    kind: str
    name: str

    @property
    def lines(self) -> list[str]:
        lines = [""]
        for word in re.findall(rf"[^_\s/]{{1,{_LINE_LENGTH - 1}}}[_\s/]?|.", self.name):
            if len(lines[-1] + word) > _LINE_LENGTH:
                lines.append("")
            lines[-1] += word
        return lines if len(lines) < 3 else [lines[0], f"{lines[1][: _LINE_LENGTH - 1]}…"]


@dataclass(frozen=True)
class Edge:
    start: LineageNode
    end: LineageNode
    # Whether rows flow along it, or it is only looked up in or waited for.
    carries_rows: bool


@dataclass(frozen=True)
class LineageDiagram:
    width: float
    height: float
    # The top left corner of each.
    nodes: dict[LineageNode, tuple[float, float]]
    # Each with its SVG path.
    edges: dict[Edge, str]


def edges_of(catalog: Catalog) -> list[Edge]:
    return list(dict.fromkeys(edge for one in catalog.contracts.values() for edge in _edges(one)))


def _edges(contract: Contract) -> Iterator[Edge]:
    own, source = LineageNode("dataset", contract.name), contract.source
    if source.type == "database":
        yield Edge(LineageNode("source", source.table_name or f"query for {contract.name}"), own, True)
    elif source.path and not source.table:
        yield Edge(
            LineageNode("source", "/".join(source.path.partition("?")[0].rstrip("/").split("/")[-2:])),
            own,
            True,
        )
    for link in (link for link in contract.links if not link.dataset):
        yield Edge(LineageNode("source", link.name), own, False)
    for name in (name for name in contract.dependencies if name != contract.name):
        yield Edge(LineageNode("dataset", name), own, name == source.table)
    for name in [*(one.name for one in contract.consumers), *(one.name for one in contract.downstream)]:
        yield Edge(own, LineageNode("consumer", name), True)


def picture(edges: Collection[Edge], names: Collection[str]) -> LineageDiagram:
    """Of these datasets and what touches them."""
    wanted = dict.fromkeys(LineageNode("dataset", name) for name in names)
    shown = [edge for edge in edges if edge.start in wanted or edge.end in wanted]
    rank = _ranks(shown, wanted)
    # An edge that skips a column gets a lane through it, so that it passes behind no box.
    routes: dict[Edge, list[Hashable]] = {}
    columns: defaultdict[int, list[Hashable]] = defaultdict(list)
    for node in sorted(rank, key=lambda node: node.name):
        columns[rank[node]].append(node)
    for edge in shown:
        lanes = {at: (edge.start, at) for at in range(rank[edge.start] + 1, rank[edge.end])}
        for at, lane in lanes.items():
            columns[at] += [lane] * (lane not in columns[at])
        routes[edge] = [edge.start, *lanes.values(), edge.end]
    middle = _middles(
        [columns[at] for at in sorted(columns)],
        [routes[edge] for edge in shown for _ in range(_PULL if edge.carries_rows else 1)],
    )
    left = {item: _MARGIN + at * (WIDTH + _ACROSS) for at, items in columns.items() for item in items}

    def path(route: list[Hashable]) -> str:
        parts = [f"M{left[route[0]] + WIDTH},{middle[route[0]]}"]
        for one, other in itertools.pairwise(route):
            bend, end = left[other] - _ACROSS / 2, f"{left[other]},{middle[other]}"
            parts.append(f"C{bend},{middle[one]} {bend},{middle[other]} {end}")
            parts += [f"h{WIDTH}"] * (not isinstance(other, LineageNode))
        return " ".join(parts)

    return LineageDiagram(
        max(left.values(), default=0) + WIDTH + _MARGIN,
        max(middle.values(), default=0) + HEIGHT / 2 + _MARGIN,
        {node: (left[node], middle[node] - HEIGHT / 2) for node in rank},
        {edge: path(route) for edge, route in routes.items()},
    )


def _ranks(edges: Collection[Edge], alone: Collection[LineageNode]) -> dict[LineageNode, int]:
    before: dict[LineageNode, list[LineageNode]] = {node: [] for node in alone}
    after: defaultdict[LineageNode, list[LineageNode]] = defaultdict(list)
    for edge in edges:
        before.setdefault(edge.end, []).append(edge.start)
        after[edge.start].append(edge.end)
    rank: dict[LineageNode, int] = {}
    for node in graphlib.TopologicalSorter(before).static_order():
        rank[node] = max((rank[one] + 1 for one in before.get(node, ())), default=0)
    for node in (node for node in after if not before.get(node)):
        rank[node] = min(rank[one] for one in after[node]) - 1
    return rank


def _middles(columns: list[list[Hashable]], routes: list[list[Hashable]]) -> dict[Hashable, float]:
    """Each item moves towards its neighbours, in sweeps back and forth, which undoes most crossings."""
    near: tuple[defaultdict[Hashable, list[Hashable]], ...] = (defaultdict(list), defaultdict(list))
    for one, other in (pair for route in routes for pair in itertools.pairwise(route)):
        near[0][other].append(one)
        near[1][one].append(other)
    middle: dict[Hashable, float] = dict.fromkeys(itertools.chain(*columns), 0)
    for sweep in range(_SWEEPS + 1):
        for items in reversed(columns) if sweep % 2 else columns:
            wish = {item: fmean([middle[one] for one in near[sweep % 2][item] or [item]]) for item in items}
            items.sort(key=wish.__getitem__)
            # Only the last sweep leaves gaps, or the picture would grow with each.
            free, keeps_gaps = float(_MARGIN), sweep == _SWEEPS
            for item in items:
                half = (HEIGHT if isinstance(item, LineageNode) else _LANE) / 2
                middle[item] = round(max(free + half, wish[item] * keeps_gaps))
                free = middle[item] + half + _DOWN
    return middle
