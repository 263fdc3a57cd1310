"""Named entries that are found by the pictures that they show, or by a tag."""

import math
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from model.matching.index import MISSES, PictureIndex

SEARCHES_REMEMBERED = 4096
TABLES = """
PRAGMA page_size = 8192;
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, content);
CREATE TABLE pictures (number INTEGER PRIMARY KEY AUTOINCREMENT, mark INTEGER UNIQUE, fingerprint);
CREATE TABLE links (mark INTEGER, entry INTEGER, PRIMARY KEY (mark, entry)) WITHOUT ROWID;
CREATE INDEX by_entry ON links (entry);
"""


class Entry(NamedTuple):
    name: str
    content: bytes
    fingerprints: Sequence[bytes] = ()
    tags: Sequence[str] = ()


class Gallery:
    """What outgrows 64 MB lies in a nameless temporary file. Methods block, and are safe across threads."""

    def __init__(self, misses: int = MISSES) -> None:
        self.size = 0
        self._lock = threading.RLock()
        self._tables = sqlite3.connect("", check_same_thread=False)
        self._tables.executescript(TABLES)
        self._index = PictureIndex(self._fingerprint, misses)
        self._searches = LRUCache[bytes, dict[int, float]](SEARCHES_REMEMBERED)

    def _column(self, query: str, *values: object) -> list[bytes]:
        with self._lock:
            return [row[0] for row in self._tables.execute(query, values)]

    def _fingerprint(self, number: int) -> bytes | None:
        return next(iter(self._column("SELECT fingerprint FROM pictures WHERE number = ?", number)), None)

    def put(self, entries: Iterable[Entry]) -> None:
        """Each replaces the one of its name."""
        run, new = self._tables.execute, dict[int, bytes]()
        with self._lock:
            for name, content, fingerprints, tags in entries:
                former = self._unlink(name)
                number = run("INSERT INTO entries VALUES (NULL, ?, ?)", [name, content]).lastrowid
                self.size += 1
                for mark in {*map(hash, fingerprints), *map(hash, tags)}:
                    run("INSERT INTO links VALUES (?, ?)", [mark, number])
                for each in fingerprints:
                    if (
                        added := run("INSERT OR IGNORE INTO pictures VALUES (NULL, ?, ?)", [hash(each), each])
                    ).rowcount:
                        new[added.lastrowid or 0] = each
                self._drop_unused(former)
            if new:
                self._index.add(list(new), list(new.values()))
                self._searches.clear()

    def remove(self, name: str) -> None:
        with self._lock:
            self._drop_unused(self._unlink(name))

    def keep_newest(self, count: int) -> None:
        with self._lock:
            oldest = "SELECT name FROM entries ORDER BY number LIMIT ?"
            for (name,) in self._tables.execute(oldest, [max(self.size - count, 0)]).fetchall():
                self.remove(name)

    def _unlink(self, name: str) -> list[int]:
        run = self._tables.execute
        if not (gone := run("DELETE FROM entries WHERE name = ? RETURNING number", [name]).fetchall()):
            return []
        self.size -= 1
        return [mark for (mark,) in run("DELETE FROM links WHERE entry = ? RETURNING mark", gone[0])]

    def _drop_unused(self, marks: Iterable[int]) -> None:
        unused = (
            "DELETE FROM pictures WHERE mark = :mark AND NOT EXISTS (SELECT 1 FROM links WHERE mark = :mark)"
        )
        for mark in marks:
            for (number,) in self._tables.execute(f"{unused} RETURNING number", {"mark": mark}).fetchall():
                self._index.discard(number)

    def get(self, name: str) -> bytes | None:
        return next(iter(self._column("SELECT content FROM entries WHERE name = ?", name)), None)

    def __iter__(self) -> Iterator[bytes]:
        """The latest first."""
        query = "SELECT number, content FROM entries WHERE number < ? ORDER BY number DESC LIMIT 256"
        number = math.inf
        while True:
            with self._lock:
                page = self._tables.execute(query, [number]).fetchall()
            if not page:
                return
            yield from (content for _, content in page)
            number = page[-1][0]

    def tagged(self, tag: str) -> list[bytes]:
        return self._column(
            "SELECT content FROM links JOIN entries ON number = entry WHERE mark = ?", hash(tag)
        )

    def showing(self, fingerprint: bytes) -> list[tuple[float, bytes]]:
        """The likeness and the content of each entry with a copy of this picture."""
        query = """SELECT content FROM pictures JOIN links USING (mark) JOIN entries ON entries.number = entry
            WHERE pictures.number = ?"""
        with self._lock:
            if (copies := self._searches.get(fingerprint)) is None:
                copies = self._searches[fingerprint] = self._index.copies(fingerprint)
            return [(alike, each) for number, alike in copies.items() for each in self._column(query, number)]
