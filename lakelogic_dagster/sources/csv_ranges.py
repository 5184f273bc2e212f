"""A CSV file whose records are all proved regular, as ranges of bytes that can be read apart."""

import codecs
import itertools
from collections.abc import Iterator, Mapping

from lakelogic_dagster.sources.csv_blocks import Splitter
from lakelogic_dagster.sources.csv_proofs import Proof
from lakelogic_dagster.sources.csv_records import Cursor
from lakelogic_dagster.sources.encodings import Encoding
from lakelogic_dagster.sources.inputs import Chunk
from lakelogic_dagster.sources.raw_files import RawFile, compression_of

_BLOCKS_PER_RANGE = 4


def ranges(file: RawFile, encoding: Encoding, proofs: Mapping[int, Proof]) -> list[tuple[int, ...]]:
    """Each as the places in the file where its blocks start and end. Other files have none."""
    if encoding.name != "utf-8" or any(proof.doubts != () for proof in proofs.values()):
        return []
    with file.open() as opened:
        start = opened.read_at(min(file.size, 10), 0)
    if compression_of(start):
        return []
    mark = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
    edges = [*(mark + at for at in sorted(proofs) if mark + at < file.size), file.size]
    firsts = range(0, len(edges) - 1, _BLOCKS_PER_RANGE)
    return [tuple(edges[first : first + _BLOCKS_PER_RANGE + 1]) for first in firsts]


def chunks(file: RawFile, edges: tuple[int, ...], splitter: Splitter) -> Iterator[Chunk]:
    with file.open() as opened:
        for start, end in itertools.pairwise(edges):
            text = opened.read_at(end - start, start)
            lines = text if text.endswith((b"\n", b"\r")) else text + b"\n"
            yield from map(splitter.chunk, splitter.blocks(Cursor(iter([lines])), proofs={0: Proof(())}))
