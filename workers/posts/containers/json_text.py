"""Cuts text into JSON values without parsing them, so that a bad one costs only itself."""

import codecs
from collections.abc import Iterator

import msgspec
import numpy as np

from workers.events import MAX_PAGE_BYTES
from workers.posts.containers.base import CHUNK_BYTES, Chunks, Items, Unreadable, as_file

BETWEEN_OBJECTS = b" \t\r\n,[]"
QUOTE, OPEN, CLOSE = b'"{}'


def lines(chunks: Chunks) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank. Of one that is too long, just enough to tell."""
    file, number = as_file(chunks), 0
    while line := file.readline(MAX_PAGE_BYTES + 3):
        number += 1
        if len(line) > MAX_PAGE_BYTES + 2:
            yield number, line
            while line and not line.endswith(b"\n"):
                line = file.readline(CHUNK_BYTES)
        elif line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def server_sent_events(chunks: Chunks) -> Items:
    """What `curl` saves of Mastodon's stream, as the same events would come over its WebSocket."""
    kind = None
    for number, line in lines(chunks):
        field, _, value = line.partition(b":")
        text = value.strip().decode(errors="replace")
        if field == b"event":
            kind = text
        elif field == b"data":
            yield number, msgspec.json.encode({"event": kind, "payload": text}) if kind else value
            kind = None
        elif field not in (b"", b"id", b"retry"):
            yield number, line


def objects(chunks: Chunks) -> Items:
    """Those of an array or of several, or objects that span lines. They are numbered in turn."""
    number = open_arrays = 0
    for piece in _pieces(chunks):
        if not piece.startswith(b"{"):
            open_arrays += piece.count(b"[") - piece.count(b"]")
            piece = piece.strip(BETWEEN_OBJECTS)
        if piece:
            yield (number := number + 1), piece
    if open_arrays > 0:
        raise Unreadable(
            "the JSON array is never closed: the file is cut off, or a quote or brace is missing"
        )


def _pieces(chunks: Chunks) -> Iterator[bytes]:
    """The outermost objects, and what lies between them. Of one that is too long, just enough to tell."""
    depth, held = 0, bytearray()
    for chunk, braces in _with_braces(chunks):
        start = 0
        for place in braces:
            opens = chunk[place] == OPEN
            if depth == (0 if opens else 1):
                end = place if opens else place + 1
                yield bytes(held + chunk[start:end]) if held else chunk[start:end]
                start = end
                held.clear()
            depth = depth + 1 if opens else max(depth - 1, 0)
        if len(held) <= MAX_PAGE_BYTES:
            held += chunk[start:]
    yield bytes(held)


def _with_braces(chunks: Chunks) -> Iterator[tuple[bytes, list[int]]]:
    """Each chunk, with the places of its braces outside strings: those after an even number of quotes."""
    quotes_before, escaped = 0, False
    for chunk in chunks:
        unescaped = (b"_" + chunk[1:] if escaped else chunk).replace(rb"\\", b"__").replace(rb"\"", b"__")
        codes = np.frombuffer(unescaped, np.uint8)
        quotes, braces = np.flatnonzero(codes == QUOTE), np.flatnonzero((codes == OPEN) | (codes == CLOSE))
        yield chunk, braces[(quotes_before + quotes.searchsorted(braces)) % 2 == 0].tolist()
        quotes_before, escaped = quotes_before + len(quotes), unescaped.endswith(b"\\")
