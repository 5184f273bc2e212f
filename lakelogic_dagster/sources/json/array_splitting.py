"""Cutting a run of a JSON array's objects at once, where a program wrote them all alike."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources.records.encodings import as_array

_GAP = r"[ \t\r\n]*"
_STRING = r'"(?:[^"\\\r\n]|\\[^\r\n])*"'
# From the end of one object to the end of the next one's first key.
_JOINT = re.compile(rb'\}([\s,]*+)\{\s*+"[^"\\]*+"')


def _object(levels: int) -> str:
    """Strict about strings and what follows them, which is all that decides where an object ends."""
    value = f"{_STRING}|-?[0-9][-+.0-9eE]*|true|false|null"
    if levels:
        inner = f"(?:{value}|{_object(levels - 1)}){_GAP}"
        value = rf"{inner}|\[{_GAP}(?:{inner}(?:,{_GAP}{inner})*)?\]"
    member = f"{_STRING}{_GAP}:{_GAP}(?:{value}){_GAP}"
    return rf"\{{{_GAP}(?:{member}(?:,{_GAP}{member})*)?\}}"


_WHOLE_OBJECT = rf"\A{_object(2)}\z"


def objects_after(text: bytes, end: int) -> tuple[pa.Array, pa.Array] | None:
    """The objects after the one that ends here, and their ends, up to the first that is not well formed.

    They are cut wherever the text repeats what joins the first two, and then each is checked.
    """
    if not (joint := _JOINT.match(text, end - 1)):
        return None
    start, gap = joint.end(1), len(joint[1])
    opening = len(joint[0]) - gap - 1
    between = pc.split_pattern(as_array(text[start + opening :]), joint[0]).flatten()[:-1]
    sizes = pc.add(pc.binary_length(between), opening + 1)
    # Each object, and then the gap after it.
    steps = pc.if_else(
        pc.equal(pc.bit_wise_and(numbers := pa.arange(0, 2 * len(sizes)), 1), 0),
        sizes.take(pc.shift_right(numbers, 1)),
        gap,
    )
    edges = pc.cumulative_sum(pa.concat_arrays([pa.array([start]), steps]))
    both = pa.Array.from_buffers(
        pa.large_binary(), len(steps), [None, edges.buffers()[1], pa.py_buffer(text)]
    )
    evens = pa.arange(0, len(steps), 2)
    objects = both.take(evens)
    first_odd = pc.index(pc.match_substring_regex(objects, _WHOLE_OBJECT), False).as_py()
    count = len(objects) if first_odd < 0 else first_odd
    return (objects[:count], edges[1:].take(evens[:count])) if count else None
