"""A long `list_map` as several short ones, which hand values on in a struct per element.

A body cannot have columns of its own, so it would otherwise spell a shared value out at each use.
"""

from collections import Counter

from lakelogic_dagster.sql.ir import ops
from lakelogic_dagster.sql.ir.expressions import Call, Element, Expr

# A body of up to this many operations, when spelled out, is left as it is.
_SHORT = 30


def in_passes(values: Expr, body: Expr, max_height: int) -> Expr:
    while _size(body, {}) > _SHORT and (first := _to_compute_first(body, max_height)):
        values, body = _with_pass(values, body, first)
    return ops.list_map(values, body)


def _inside(part: Expr) -> list[Expr]:
    """The arguments that differ by element. The body of an inner `list_map` has another element."""
    is_map = isinstance(part, Call) and part.op == "list_map"
    return [child for child in (part.children[:1] if is_map else part.children) if child.reads_element]


def _is_given(part: Expr) -> bool:
    is_member = isinstance(part, Call) and part.op == "struct_member"
    return isinstance(part.children[0] if is_member else part, Element)


def _size(part: Expr, known: dict[Expr, int]) -> int:
    if part not in known:
        known[part] = 1 + sum(_size(child, known) for child in _inside(part))
    return known[part]


def _reached(body: Expr, ends: frozenset[Expr] = frozenset()) -> Counter[Expr]:
    """How often each part is used, down to the element's own values and to `ends`."""
    uses, waiting = Counter[Expr](), [body]
    while waiting:
        part = waiting.pop()
        uses[part] += 1
        if uses[part] == 1 and not (part in ends or _is_given(part)):
            waiting += _inside(part)
    return uses


def _to_compute_first(body: Expr, max_height: int) -> frozenset[Expr]:
    """The shared or tall parts that have no such part inside them."""
    uses, chosen = _reached(body), set[Expr]()
    heights: dict[Expr, int | None] = {}

    def height(part: Expr) -> int | None:
        """None for a part that is chosen, or waits for one."""
        if part not in heights:
            below = [] if _is_given(part) else [*map(height, _inside(part))]
            heights[part] = own = None if None in below else max((one or 0 for one in below), default=-1) + 1
            if own and part != body and (uses[part] > 1 or own >= max_height):
                chosen.add(part)
                heights[part] = None
        return heights[part]

    height(body)
    return frozenset(chosen)


def _with_pass(values: Expr, body: Expr, first: frozenset[Expr]) -> tuple[Expr, Expr]:
    needed = [part for part in _reached(body, first) if part in first or _is_given(part)]
    members = {f"v{position}": part for position, part in enumerate(needed)}
    passed = ops.list_map(values, ops.make_struct(members))
    changed = {part: ops.member(ops.element_of(passed), name) for name, part in members.items()}

    def rewritten(part: Expr) -> Expr:
        if part not in changed:
            if isinstance(part, Call) and part.op == "list_map":
                changed[part] = part.but(args=(rewritten(part.args[0]), part.args[1]))
            else:
                changed[part] = part.map(rewritten) if part.reads_element else part
        return changed[part]

    return passed, rewritten(body)
