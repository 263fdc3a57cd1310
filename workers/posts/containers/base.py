"""What every container gives, and the chunks of bytes that it is read from."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from workers.events import BadEvent

CHUNK_BYTES = 256 << 10

Chunks = Iterator[bytes]
"""None is empty, and each comes as soon as it is there, so that a live pipe is never held up."""
Row = dict[str, Any]
"""Of a table: under the `column_name` of each cell that is not empty."""
Items = Iterator[tuple[int, bytes | Row | BadEvent]]
"""Each JSON value, row or problem, with its number."""


class Unreadable(Exception):
    """The rest of the file cannot be read, however often it is tried."""


def peek(chunks: Chunks, is_enough: Callable[[bytes], object]) -> tuple[bytes, Chunks]:
    """The start, and the chunks as they were."""
    head = b""
    for chunk in chunks:
        head += chunk
        if is_enough(head):
            break
    return head, chain([head] if head else [], chunks)


def as_file(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(ChunkFile(chunks), CHUNK_BYTES)


class ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = iter(chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
