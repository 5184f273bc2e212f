"""The digest by which a file's content is known. It is stored, so it must never change."""

import hashlib

import pyarrow as pa

from lakelogic_dagster.engines.overlap import with_results

# Nothing else can start before the digest is known, so a large file is shared among threads.
_BLOCK_BYTES = 16 << 20
_READ_BYTES = 1 << 18
_MOST_THREADS = 8


def digest_of(file: pa.NativeFile, size: int) -> str:
    """The SHA-256 of the first `size` bytes, or where they are several blocks, of the blocks' SHA-256s."""

    def of_block(start: int) -> bytes:
        digest, end = hashlib.sha256(), min(start + _BLOCK_BYTES, size)
        for at in range(start, end, _READ_BYTES):
            digest.update(file.read_at(min(_READ_BYTES, end - at), at))
        return digest.digest()

    if size <= _BLOCK_BYTES:
        return of_block(0).hex()
    blocks = with_results(of_block, range(0, size, _BLOCK_BYTES), min(pa.cpu_count(), _MOST_THREADS))
    return hashlib.sha256(b"".join(digest for _, digest in blocks)).hexdigest()
