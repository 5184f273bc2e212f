"""A file's bytes, uncompressed."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from lakelogic_dagster.engines.protocol import ParquetDecoder
from lakelogic_dagster.errors import SourceError
from lakelogic_dagster.sources import limits

BLOCK_BYTES = 4 << 20
_COMPRESSIONS = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P))"
)


@dataclass(frozen=True)
class RawFile:
    """A file's bytes, wherever they are. Only the first `size` belong to this run."""

    name: str
    size: int
    declared_format: str | None
    open: Callable[[], pa.NativeFile]
    decoder: ParquetDecoder | None = None

    def error(self, problem: str) -> SourceError:
        return SourceError(f"{self.name}: {problem}")


def compression_of(start: bytes) -> str | None:
    """By content, because names lie: browsers and object stores unpack files and keep the `.gz`."""
    found = _COMPRESSIONS.match(start)
    return found.lastgroup if found else None


class _Counted(io.RawIOBase):
    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream, self.taken = stream, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._stream.read(size)
        self.taken += len(data)
        return data


def blocks_of(file: RawFile) -> Iterator[bytes]:
    with file.open() as opened:
        stored = _Counted(opened.get_stream(0, file.size))
        stream, size, expanded = stored, min(file.size, BLOCK_BYTES), 0
        if compression := compression_of(opened.read_at(min(file.size, 10), 0)):
            stream, size = pa.CompressedInputStream(pa.PythonFile(stored, "r"), compression), BLOCK_BYTES
        while block := stream.read(size):
            # Against what was taken so far, so that a large bomb is refused as soon as a small one.
            if (expanded := expanded + len(block)) > limits.expanded_bytes(stored.taken):
                raise file.error(limits.EXPANDS_TOO_FAR)
            yield block
