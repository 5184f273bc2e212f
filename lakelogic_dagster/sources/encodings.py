"""A text file as UTF-8. Bytes that its encoding does not have stay invalid, and cost only their record."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from lakelogic_dagster.engines.arrow_values import integers
from lakelogic_dagster.sources import limits
from lakelogic_dagster.sources.raw_files import RawFile, blocks_of

T = TypeVar("T")

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_KEEP_INVALID = "lakelogic.keep_invalid"
_HIGH_AS_ONE = bytes(128) + b"\1" * 128
# Windows-1252 that is UTF-8 by chance: a word's last letter and the punctuation after it, as in `CAFÉ”`.
_PUNCTUATION = rb"[\x85\x91-\x94\x96\x97\xa0\xab\xae\xbb]"
_BY_CHANCE = re.compile(
    rb"(?:(?<=[A-Z])[\xc6-\xde]|(?<=[A-Za-z])\xdf|(?<=[a-z])[\xe0\xe8-\xea]%s)%s(?![\x80-\xff])"
    % (_PUNCTUATION, _PUNCTUATION)
)


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff" + "".join(f"\\x{byte:02x}" for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_KEEP_INVALID, _keep_invalid)


@dataclass(frozen=True)
class Encoding:
    name: str
    has_mark: bool = False
    # UTF-8, until a byte says otherwise.
    is_assumed: bool = False

    @property
    def notes(self) -> list[str]:
        return [self.name] * (self.name != "utf-8") + ["byte-order mark"] * self.has_mark

    @property
    def as_option(self) -> str | None:
        """None where the file itself says what it is."""
        return None if self.has_mark or self.name == "utf-8" else self.name

    @property
    def fault(self) -> str:
        return f"it is not valid {self.name}. If the file has another encoding, set source.options.encoding"


class _NotUtf8(Exception):
    pass


def in_its_encoding(file: RawFile, start: bytes, declared: str | None, survey: Callable[[Encoding], T]) -> T:
    """`survey` reads the whole file, so a byte anywhere in it can change the answer."""
    try:
        return survey(_by_start(file, start, declared))
    except _NotUtf8:
        return survey(Encoding("cp1252" if _is_western(blocks_of(file)) else "utf-8"))


def _by_start(file: RawFile, start: bytes, declared: str | None) -> Encoding:
    declared = declared and declared.removesuffix("-sig")
    if marked := next((name for mark, name in _MARKS if start.startswith(mark)), None):
        if declared and not marked.startswith(declared):
            raise file.error(
                f"its byte-order mark says {marked}, not {declared}. Remove source.options.encoding."
            )
        return Encoding(marked, has_mark=True)
    even, odd = start[0:512:2].count(0), start[1:512:2].count(0)
    if declared in ("utf-16", "utf-32"):
        return Encoding(f"{declared}-{'be' if even > odd else 'le'}")
    if declared:
        return Encoding(declared)
    if abs(even - odd) > max(len(start[:512]) // 4, 1):
        return Encoding("utf-16-be" if even > odd else "utf-16-le")
    return Encoding("utf-8", is_assumed=True)


def _is_western(blocks: Iterable[bytes]) -> bool:
    """Whether bytes past ASCII are hardly ever UTF-8, and stand alone or in pairs, as accents do."""
    high = invalid = in_runs = 0
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    for whole in blocks:
        if not whole.isascii():
            block = _BY_CHANCE.sub(b"", whole)
            marks = block.translate(_HIGH_AS_ONE)
            high, in_runs = high + marks.count(1), in_runs + 3 * marks.count(b"\1\1\1")
            invalid += len(block) - len(decoder.decode(block).encode())
    # A file that is still being written may end within a character.
    invalid -= len(decoder.getstate()[0]) > 1
    return invalid > 0.9 * high and in_runs < 0.25 * high


def text_of(file: RawFile, encoding: Encoding) -> Iterator[bytes]:
    blocks = blocks_of(file)
    if encoding.name != "utf-8":
        blocks = _transcoded(blocks, encoding.name)
    checker = codecs.getincrementaldecoder("utf-8")()
    for number, block in enumerate(blocks):
        if encoding.is_assumed and (checker.getstate()[0] or not block.isascii()):
            try:
                checker.decode(block)
            except UnicodeDecodeError:
                raise _NotUtf8 from None
        yield block if number else block.removeprefix(codecs.BOM_UTF8)
    if checker.getstate()[0]:
        raise _NotUtf8


def _transcoded(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(name)(_KEEP_INVALID)
    for block in blocks:
        yield decoder.decode(block).encode(errors="surrogateescape")
    yield decoder.decode(b"", final=True).encode(errors="surrogateescape")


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
    return sum(map(len, text_of(earlier, Encoding(encoding.name))))


def as_array(text: bytes) -> pa.Array:
    """One value, without a copy."""
    offsets = integers([0, len(text)]).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])


def is_valid(text: bytes) -> bool:
    try:
        return text.isascii() or bool(as_array(text).cast(pa.large_string()))
    except pa.ArrowInvalid:
        return False


def shown(text: bytes) -> str:
    return text.replace(b"\xff\\x", b"\\x").decode(errors="backslashreplace")
