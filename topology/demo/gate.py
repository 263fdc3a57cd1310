"""Keeps the demo live on a feed that outruns the detectors."""

import math
import threading
import time
from collections.abc import Callable

from cachetools import LRUCache, TTLCache

from workers.events import Post

MAX_UNANSWERED = 32
PATIENCE_S = 60
"""A post that became a dead letter gets no verdict, and must not keep its place for ever."""
REMEMBERED = 20_000


class Gate:
    """Lets posts through only as fast as their verdicts come back. Safe from any thread."""

    def __init__(
        self,
        rate: float | None,
        posts: float = math.inf,
        seconds: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """At most `rate` a second. It closes after so many `posts` or `seconds`."""
        self._interval, self._most, self._clock = 1 / rate if rate else 0, posts, clock
        self._next_at, self._closes_at = clock(), clock() + seconds
        self._unanswered = TTLCache[str, float](MAX_UNANSWERED, PATIENCE_S, clock)
        self._standing = LRUCache[str, bool](REMEMBERED)
        self._lock = threading.Lock()
        self.admitted = self.skipped = 0

    def admits(self, post: Post) -> bool:
        with self._lock:
            if post.deleted:  # Most deletes are of posts that the demo never saw.
                return self._standing.pop(post.id, False)
            if self._is_closed():
                return False
            if len(self._unanswered) == MAX_UNANSWERED or (now := self._clock()) < self._next_at:
                self.skipped += 1
                return False
            self._unanswered[post.id], self._standing[post.id] = now, True
            self._next_at = now + self._interval
            self.admitted += 1
            return True

    def answered(self, post_id: str) -> float | None:
        """How long that took, if the post was awaited."""
        with self._lock:
            since = self._unanswered.pop(post_id, None)
        return None if since is None else self._clock() - since

    @property
    def finished(self) -> bool:
        with self._lock:
            return self._is_closed() and not self._unanswered

    def _is_closed(self) -> bool:
        return self.admitted >= self._most or self._clock() >= self._closes_at
