"""A text file as UTF-8. Bytes that its encoding does not have stay invalid, and cost only their record."""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.records.raw_files import RawFile, blocks_of

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_KEEP_INVALID = "lakelogic.keep_invalid"


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff" + "".join(f"\\x{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_KEEP_INVALID, _keep_invalid)


@dataclass(frozen=True)
class Encoding:
    name: str
    has_mark: bool = False

    @property
    def notes(self) -> list[str]:
        return [self.name] * (self.name != "utf-8") + ["byte-order mark"] * self.has_mark

    @property
    def fault(self) -> str:
        return f"it is not valid {self.name}. If the file has another encoding, set source.options.encoding"


def encoding_of(file: RawFile, start: bytes, declared: str | None) -> Encoding:
    """UTF-8, or what its byte-order mark or the contract says."""
    declared = declared and declared.removesuffix("-sig")
    if marked := next((name for mark, name in _MARKS if start.startswith(mark)), None):
        if declared and not marked.startswith(declared):
            raise file.error(
                f"its byte-order mark says {marked}, not {declared}. Remove source.options.encoding."
            )
        return Encoding(marked, has_mark=True)
    if declared in ("utf-16", "utf-32") and start:
        raise file.error(
            f"it has no byte-order mark. Set source.options.encoding to {declared}-le or {declared}-be."
        )
    return Encoding(declared or "utf-8")


def text_of(file: RawFile, encoding: Encoding) -> Iterator[bytes]:
    blocks = blocks_of(file)
    if encoding.name != "utf-8":
        texts = codecs.iterdecode(blocks, encoding.name, _KEEP_INVALID)
        blocks = (text.encode(errors="surrogateescape") for text in texts)
    for number, block in enumerate(blocks):
        yield block if number else block.removeprefix(codecs.BOM_UTF8)


def lines_of(file: RawFile, encoding: Encoding) -> Iterator[bytes]:
    """Blocks of whole lines. The last line is given a line end if it has none."""
    rest = b""
    for block in text_of(file, encoding):
        if len(rest) + len(block) > limits.RECORD_BYTES:
            first_end = re.search(rb"[\r\n]|\Z", block)
            if first_end and len(rest) + first_end.start() > limits.RECORD_BYTES:
                raise file.error(limits.RECORD_TOO_LONG)
        end = block.rfind(b"\n") + 1
        if end := block.rfind(b"\r", end) + 1 or end:
            yield rest + memoryview(block)[:end]
            rest = block[end:]
        else:
            rest += block
    if rest:
        yield rest + b"\n"


def seam_of(earlier: RawFile, encoding: Encoding) -> int:
    """Where an earlier, shorter version of a file ends in its text."""
    return sum(map(len, text_of(earlier, encoding)))


def as_array(text: bytes) -> pa.Array:
    """One value, without a copy."""
    offsets = pa.array([0, len(text)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def as_lines(text: bytes) -> pa.Array:
    """Each with its line feed, and without a copy."""
    ends = pc.cumulative_sum(pa.array([0, *map(len, io.BytesIO(text))], pa.int64()))
    return pa.Array.from_buffers(
        pa.large_binary(), len(ends) - 1, [None, ends.buffers()[1], pa.py_buffer(text)]
    )


def is_valid(text: bytes) -> bool:
    try:
        return text.isascii() or bool(as_array(text).cast(pa.large_string()))
    except pa.ArrowInvalid:
        return False


def shown(text: bytes) -> str:
    return text.replace(b"\xff\\x", b"\\x").decode(errors="backslashreplace")
