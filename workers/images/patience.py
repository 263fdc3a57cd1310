"""How long to wait for images. Only a host's slowness counts, never our own queues'.

Otherwise a busy detector would time out on healthy images, and score their posts on the text alone.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic


class Patience:
    """The seconds that one post, or one download, has left."""

    def __init__(self, seconds: float) -> None:
        self._left_s = seconds
        self._clock: asyncio.Timeout | None = None
        self._since: float | None = None  # Set while it is being spent.

    @property
    def left_s(self) -> float:
        return self._left_s - (0 if self._since is None else monotonic() - self._since)

    def spend(self, seconds: float) -> None:
        self._left_s -= seconds

    @asynccontextmanager
    async def running(self, at_most_s: float = float("inf")) -> AsyncIterator[None]:
        """Spend it on the block, which ends in TimeoutError if it or `at_most_s` runs out."""
        if self._left_s <= 0:
            raise TimeoutError
        self._since = monotonic()
        try:
            async with asyncio.timeout(min(at_most_s, self._left_s)) as self._clock:
                yield
        finally:
            self._left_s, self._since, self._clock = self.left_s, None, None

    @contextmanager
    def paused(self) -> Iterator[None]:
        clock, start = self._clock, monotonic()
        if clock is None or clock.expired() or (due := clock.when()) is None:
            yield
            return
        self._left_s, self._since = self.left_s, None
        clock.reschedule(None)
        yield
        self._since = monotonic()
        clock.reschedule(due + self._since - start)
