"""Features remembered by the hash of what they were made from, so that a viral image is encoded once."""

import threading
from collections.abc import Callable, Hashable, Sequence

from cachetools import LRUCache

from model.runtimes.base import Row

ENTRY_OVERHEAD = 1024
"""Bytes charged for an entry's key and Python objects, which outweigh a very small row."""


def _weigh(row: Row) -> int:
    return ENTRY_OVERHEAD + sum(int(tensor.nbytes) for tensor in row)


class FeatureCache:
    """Rows by key, bounded in bytes, least recently used out first. Safe across threads."""

    def __init__(self, max_bytes: int) -> None:
        self._rows: LRUCache[Hashable, Row] = LRUCache(max_bytes, getsizeof=_weigh)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Row | None:
        with self._lock:
            return self._rows.get(key)

    def put(self, key: Hashable, row: Row) -> None:
        if _weigh(row) <= self._rows.maxsize:
            with self._lock:
                self._rows[key] = row

    def clear(self) -> None:
        with self._lock:
            self._rows.clear()

    def through(
        self, inputs: Sequence[tuple[Hashable, Row]], encode: Callable[[list[Row]], list[Row]]
    ) -> list[Row]:
        """The features of each keyed input. `encode` gets those that are not cached, each key once."""
        if not self._rows.maxsize:
            return encode([row for _, row in inputs]) if inputs else []
        found = {key: row for key, _ in inputs if (row := self.get(key)) is not None}
        if missing := {key: row for key, row in inputs if key not in found}:
            for key, row in zip(missing, encode(list(missing.values())), strict=True):
                found[key] = row
                self.put(key, row)
        return [found[key] for key, _ in inputs]
