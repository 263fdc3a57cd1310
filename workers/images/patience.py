"""How long a post waits for its images. Only a host's slowness counts, never our own queues'.

Otherwise a busy detector would time out on healthy images, and score their posts on the text alone.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic


class Patience:
    """The seconds that one post has left."""

    def __init__(self, seconds: float) -> None:
        self.left_s = seconds
        self._clock: asyncio.Timeout | None = None

    @asynccontextmanager
    async def running(self, at_most_s: float) -> AsyncIterator[None]:
        """Spend it on the block, which ends in TimeoutError if it or `at_most_s` runs out."""
        if self.left_s <= 0:
            raise TimeoutError
        start = monotonic()
        try:
            async with asyncio.timeout(min(at_most_s, self.left_s)) as self._clock:
                yield
        finally:
            self._clock = None
            self.left_s -= monotonic() - start

    @contextmanager
    def paused(self) -> Iterator[None]:
        clock, start = self._clock, monotonic()
        if clock is None or clock.expired() or (due := clock.when()) is None:
            yield
            return
        clock.reschedule(None)
        yield
        waited = monotonic() - start
        clock.reschedule(due + waited)
        self.left_s += waited


class HostQueue:
    """Limits the downloads from one host. The wait for a turn counts only while the host is timing out."""

    def __init__(self, connections: int) -> None:
        self._turns = asyncio.Semaphore(connections)
        self._timing_out = False

    @asynccontextmanager
    async def turn(self, patience: Patience, timeout_s: float) -> AsyncIterator[None]:
        start = monotonic()
        async with self._turns:
            if self._timing_out:
                patience.left_s -= monotonic() - start
            try:
                async with patience.running(timeout_s):
                    yield
            except TimeoutError:
                self._timing_out = True
                raise
            self._timing_out = False
