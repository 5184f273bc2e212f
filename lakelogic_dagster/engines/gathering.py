"""Gathering small pieces on one machine, until they have enough rows or enough bytes."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from lakelogic_dagster.engines.protocol import PIECE_BYTES, PIECE_ROWS, Piece

# Rows of unknown length are asked for so many at a time.
STREAMED_ROWS = 16_384


class Gathering:
    def __init__(self, most_rows: int = PIECE_ROWS, most_bytes: int = PIECE_BYTES) -> None:
        self._most_rows, self._most_bytes = most_rows, most_bytes
        self._pieces: list[Piece] = []
        self._rows = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._pieces)

    @property
    def is_full(self) -> bool:
        return self._rows >= self._most_rows or self._bytes >= self._most_bytes

    def add(self, piece: Piece) -> None:
        """An Arrow table or a Polars frame."""
        self._pieces.append(piece)
        self._rows += len(piece)
        self._bytes += piece.nbytes if isinstance(piece, pa.Table) else piece.estimated_size()

    def take(self) -> list[Piece]:
        pieces, self._pieces, self._rows, self._bytes = self._pieces, [], 0, 0
        return pieces


def gathered(
    pieces: Iterable[Piece], most_rows: int = PIECE_ROWS, most_bytes: int = PIECE_BYTES
) -> Iterator[list[Piece]]:
    waiting = Gathering(most_rows, most_bytes)
    for piece in pieces:
        waiting.add(piece)
        if waiting.is_full:
            yield waiting.take()
    if waiting:
        yield waiting.take()
