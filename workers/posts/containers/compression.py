"""Undoes compression, which is told by a file's first bytes."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import Any

from workers.posts.containers.base import CHUNK_BYTES, ChunkFile, Chunks, Unreadable

LONG_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}
"""Large archives are often made with `zstd --long`, which is refused by default."""
OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": partial(zstd.open, options=LONG_WINDOW),
    rb"BZh\d": bz2.open,
    rb"\xfd7zX": lzma.open,
}


def decompressed(head: bytes, chunks: Chunks) -> Chunks | None:
    """None if they are not compressed. All that comes before any damage is given."""
    opener = next((opener for magic, opener in OPENERS.items() if re.match(magic, head)), None)
    return _read(opener(ChunkFile(chunks))) if opener else None


def _read(file: Any) -> Chunks:
    try:
        yield from iter(partial(file.read1, CHUNK_BYTES), b"")
    except EOFError as error:
        raise Unreadable("the compressed file is cut off here") from error
    except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise Unreadable(f"the compressed file is damaged: {error}") from error
