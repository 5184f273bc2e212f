"""Small Arrow arrays, built from their bytes.

Handed any Python value, pyarrow imports pandas to see whether it is one of its own. That takes longer than a
small run does, and the memory is never given back. So what every run needs is built here.
"""

import array
import itertools
from collections.abc import Iterable

import pyarrow as pa


def integers(values: Iterable[int]) -> pa.Array:
    packed = array.array("q", values)
    return pa.Array.from_buffers(pa.int64(), len(packed), [None, pa.py_buffer(packed.tobytes())])


def texts(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = integers(itertools.accumulate(map(len, encoded), initial=0)).buffers()[1]
    return pa.Array.from_buffers(
        pa.large_string(), len(encoded), [None, offsets, pa.py_buffer(b"".join(encoded))]
    )


def scalar(value: int | None, datatype: pa.DataType) -> pa.Scalar:
    """An integer, a boolean, or a null of any type."""
    return (pa.nulls(1, datatype) if value is None else integers([value]).cast(datatype))[0]
