"""Some of an input's records, read once and put by."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from lakelogic_dagster.datatypes import DataType
from lakelogic_dagster.locations.digests import Content
from lakelogic_dagster.sources.batch.input_parts import reading
from lakelogic_dagster.sources.inputs import Chunk, Input, InputSchema
from lakelogic_dagster.sources.read_options import ReadOptions


class SpooledInput(Input):
    """Records that were read once.

    They wait in a private temporary file, for as long as this object lasts.
    """

    def __init__(
        self, source: Input, input_schema: InputSchema, chunks: Iterable[Chunk], content: Content
    ) -> None:
        self.name, self.is_stored, self.labels = source.name, source.is_stored, source.labels
        self._input_schema, self._content, self._chunks, self.rows = input_schema, content, 0, 0
        with tempfile.NamedTemporaryFile(prefix="lakelogic-", delete=False) as file:
            self._file = Path(file.name)
            weakref.finalize(self, self._file.unlink, missing_ok=True)
            for chunk in (chunk for chunk in chunks if chunk.rows):
                pickle.dump(chunk, file)
                self._chunks, self.rows = self._chunks + 1, self.rows + chunk.rows

    @property
    def content(self) -> Content:
        return self._content

    def inspect(self, read_options: ReadOptions) -> InputSchema:
        return self._input_schema

    def read(self, input_schema: InputSchema, types: Sequence[DataType]) -> Iterator[Chunk]:
        with self._file.open("rb") as file:
            yield from (pickle.load(file) for _ in range(self._chunks))


def first_records(inputs: Sequence[Input], rows: int, read_options: ReadOptions) -> list[Input]:
    """A sample. The inputs after those that fill it are not opened."""
    heads: list[Input] = []
    for whole in inputs:
        with reading(whole, read_options):
            source = whole.limited(rows)
            input_schema = source.inspect(read_options)
            heads.append(
                head := SpooledInput(
                    source, input_schema, _first(source.chunks(input_schema), rows), source.content
                )
            )
        if not (rows := rows - head.rows):
            break
    return heads


def _first(chunks: Iterable[Chunk], rows: int) -> Iterator[Chunk]:
    for chunk in chunks:
        yield chunk.first(rows)
        if (rows := rows - chunk.rows) <= 0:
            return
