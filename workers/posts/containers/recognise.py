"""Tells by its content how a file holds its records. Names mislead, and a pipe has none."""

import codecs
import json
import re
from collections.abc import Callable, Collection
from functools import partial

from workers.events import not_a_post
from workers.posts.containers import delimited, json_text
from workers.posts.containers.base import CHUNK_BYTES, Chunks, Items, Unreadable, peek
from workers.posts.containers.compression import decompressed
from workers.posts.stored import Reading, Stored

MAGIC_BYTES = 4
LEAST_STEP_BYTES = 4096
HEAD_BYTES, HEAD_LINES = 1 << 20, 100
"""How far into a text its header or its first JSON is looked for."""
OFFICE_OR_ZIP = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
ARRAY = re.compile(rb"\s*\[[\s\[]*[{\]]")
INDENTED_OBJECT = re.compile(rb'\s*\{(?:[^\n]*[,\[{])?[ \t\r]*\n(?:\s*"|[ \t]+\{)')
SERVER_SENT = re.compile(rb"event: ?[\w.]+$|data: ?\{")

Container = Callable[[Chunks], Items]


def items(stored: Stored, ids: Collection[str], encoding: str | None) -> Items:
    """`ids` are the names that a table's column of ids may have. Raises HoaxwatchError if reading fails."""
    number = 0
    # A small file is read in small steps, so that its position tells how far its reader has come.
    step = min(max(stored.size // 100, LEAST_STEP_BYTES), CHUNK_BYTES) if stored.size else CHUNK_BYTES
    with stored.open() as file:
        try:
            for number, item in _items(file, step, ids, encoding):
                yield number, item
        except Unreadable as error:
            yield number + 1, not_a_post(str(error))


def _items(file: Reading, step: int, ids: Collection[str], encoding: str | None) -> Items:
    head, chunks = _magic(iter(partial(file.read, step), b""))
    if unpacked := decompressed(head, chunks):
        head, chunks = _magic(unpacked)
    if head.startswith(b"PAR1"):
        from workers.posts.containers import parquet

        return parquet.rows(file) if file.seekable() and not unpacked else parquet.rows_of_stream(chunks)
    if head.startswith(OFFICE_OR_ZIP):
        raise Unreadable("this is a workbook or a zip archive: save it as CSV, or unpack it")
    chunks = _in_utf_8(chunks, encoding or json.detect_encoding(head))
    head, chunks = peek(chunks, lambda head: _container(head, ids) or len(head) > HEAD_BYTES)
    return (_container(head + b"\n", ids) or _last_resort(head, ids))(chunks)


def _magic(chunks: Chunks) -> tuple[bytes, Chunks]:
    return peek(chunks, lambda head: len(head) >= MAGIC_BYTES)


def _in_utf_8(chunks: Chunks, encoding: str) -> Chunks:
    """Bytes that are not valid UTF-8 are passed on, to be reported with their line."""
    if encoding == "utf-8":
        return chunks
    errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
    return (text.encode(errors=errors) for text in codecs.iterdecode(chunks, encoding, errors))


def _container(head: bytes, ids: Collection[str]) -> Container | None:
    if ARRAY.match(head) or INDENTED_OBJECT.match(head):
        return json_text.objects
    for number, line in enumerate(_whole_lines(head), 1):
        if line.startswith(b"{") and line.endswith(b"}"):
            return json_text.lines
        if SERVER_SENT.match(line):
            return json_text.server_sent_events
        is_cut_json = line.startswith(b"{") or line.endswith(b"}")
        if not is_cut_json and (separator := delimited.separator_of(_shown(line), ids)):
            return partial(delimited.rows, header_line=number, separator=separator)
    return None


def _last_resort(head: bytes, ids: Collection[str]) -> Container:
    """A table with no header of ours gets one message. Anything else is reported line by line."""
    lines = _whole_lines(head + b"\n")
    rows = [_shown(line) for line in lines if re.search(rf"\w.?[{delimited.SEPARATORS}]".encode(), line)]
    if rows and not any(line.startswith((b"{", b"[")) for line in lines):
        raise Unreadable(
            f"this is not JSON, nor a table with a column `{'` or `'.join(ids)}`. "
            f"It begins {rows[0][:200]!r}: rename the column of ids, or name it in posts.mapping"
        )
    return json_text.lines


def _whole_lines(head: bytes) -> list[bytes]:
    return [line.strip() for line in head.splitlines(keepends=True)[:HEAD_LINES] if line[-1] in b"\r\n"]


def _shown(line: bytes) -> str:
    return line.decode(errors="replace")
