"""A CSV file as ranges of bytes that can be read apart, by Spark's tasks or by threads."""

import codecs
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from lakelogic_dagster.engines.pipelining import with_results
from lakelogic_dagster.sources.csv.blocks import Splitter
from lakelogic_dagster.sources.csv.prescan import Prescan
from lakelogic_dagster.sources.csv.records import Cursor
from lakelogic_dagster.sources.inputs import Chunk
from lakelogic_dagster.sources.records.encodings import Encoding
from lakelogic_dagster.sources.records.raw_files import RawFile, compression_of

_BLOCKS_PER_RANGE = 4


class _Block(NamedTuple):
    # In the file's bytes.
    start: int
    size: int
    proof: Prescan


Range: TypeAlias = tuple[_Block, ...]


def ranges(file: RawFile, encoding: Encoding, quote: bytes, proofs: Mapping[int, Prescan]) -> list[Range]:
    """None of a file whose text is not its bytes, or in which a record depends on the blocks after it."""
    with file.open() as opened:
        first_bytes = opened.read_at(min(file.size, 10), 0)
        if encoding.name != "utf-8" or compression_of(first_bytes):
            return []
        mark = len(codecs.BOM_UTF8) * first_bytes.startswith(codecs.BOM_UTF8)
        starts = [mark + at for at in sorted(proofs) if mark + at < file.size]
        ends = zip(starts, [*starts[1:], file.size], strict=False)
        blocks = [_Block(start, end - start, proofs[start - mark]) for start, end in ends]
        doubted = (block for block in blocks if quote and block.proof.doubts != ())
        if any(_may_run_on(opened.read_at(one.size, one.start), one.proof, quote) for one in doubted):
            return []
    return [tuple(blocks[at : at + _BLOCKS_PER_RANGE]) for at in range(0, len(blocks), _BLOCKS_PER_RANGE)]


def _may_run_on(text: bytes, proof: Prescan, quote: bytes) -> bool:
    """Only a quote makes a line's meaning depend on the lines after it."""
    return any(quote in text[start:end] for start, end in proof.doubts or [(0, len(text))])


def chunks(file: RawFile, blocks: Range, splitter: Splitter, threads: int = 1) -> Iterator[Chunk]:
    with file.open() as opened:

        def parsed(block: _Block) -> list[Chunk]:
            text = opened.read_at(block.size, block.start)
            if len(text) < block.size:
                raise OSError("it has become shorter")
            lines = text if text.endswith((b"\n", b"\r")) else text + b"\n"
            return list(map(splitter.chunk, splitter.blocks(Cursor(iter([lines])), proofs={0: block.proof})))

        for _, made in with_results(parsed, blocks, threads):
            yield from made
