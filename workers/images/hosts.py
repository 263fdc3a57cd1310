"""What is remembered of one image host: its limits, its wish to be left alone, and whether it is dead."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from time import monotonic

from workers.images.base import ImageFailure, PassingFailure
from workers.images.memory import BYTES_PER_HOST, Allowance
from workers.images.patience import Patience
from workers.images.settings import HostSettings, ImageSettings

DEAD_AFTER_FAILURES = 8
DEAD_AFTER_S = 5
PROBE_EVERY_S = 2
LONGEST_REST_S = 300


class Breaker:
    """A host is dead when it has failed often, and for some time, with no answer in between."""

    def __init__(self) -> None:
        self._failures = 0
        self._answered_at = self._next_probe = -inf
        self._failing_since = inf
        self._dead = False

    def admits(self, now: float) -> bool:
        """Whether to send a request now. A dead host gets one from time to time."""
        if self._dead and now < self._next_probe:
            return False
        self._next_probe = now + PROBE_EVERY_S
        return True

    def answered(self, now: float) -> None:
        self._answered_at, self._failures, self._failing_since, self._dead = now, 0, inf, False

    def failed(self, started: float, now: float) -> None:
        # Otherwise an author could shut a busy host out with a few URLs that hang.
        if started >= self._answered_at:
            self._failures += 1
            self._failing_since = min(self._failing_since, started)
            self._dead = self._failures >= DEAD_AFTER_FAILURES and now - self._failing_since >= DEAD_AFTER_S


class Host:
    def __init__(self, settings: ImageSettings, own: HostSettings) -> None:
        self.headers = {name: value.get_secret_value() for name, value in own.headers.items()}
        self.proxy = settings.proxy.get_secret_value() if settings.proxy and own.use_proxy else None
        self.memory = Allowance(BYTES_PER_HOST)
        self._timeout_s = settings.timeout_s
        self._turns = asyncio.Semaphore(own.connections or settings.connections_per_host)
        self._interval_s = 1 / own.requests_per_s if own.requests_per_s else 0
        self._next_request = self._resting_until = 0.0
        self._breaker = Breaker()
        self._timing_out = False

    def rest(self, seconds: float) -> None:
        """Send nothing for so long."""
        self._resting_until = max(self._resting_until, monotonic() + min(seconds, LONGEST_REST_S))

    @asynccontextmanager
    async def request(self, patience: Patience) -> AsyncIterator[None]:
        """Wait for a turn, and time the block as one request. Raises ImageFailure or TimeoutError."""
        queued = monotonic()
        async with self._turns:
            if self._timing_out:  # Then the queue is the host's fault.
                patience.spend(monotonic() - queued)
            await self._wait_until_welcome(patience)
            started = monotonic()
            if not self._breaker.admits(started):
                raise ImageFailure("host_down")
            try:
                async with patience.running(self._timeout_s):
                    yield
            except (TimeoutError, PassingFailure) as failure:
                self._timing_out = isinstance(failure, TimeoutError)
                if getattr(failure, "status", None) != "rate_limited":
                    self._breaker.failed(started, monotonic())
                raise
            except ImageFailure:
                self._answered()
                raise
            self._answered()

    def _answered(self) -> None:
        self._timing_out = False
        self._breaker.answered(monotonic())

    async def _wait_until_welcome(self, patience: Patience) -> None:
        while True:
            now = monotonic()
            if (rest_s := self._resting_until - now) > 0:
                if rest_s >= patience.left_s:
                    raise ImageFailure("rate_limited")
                async with patience.running():
                    await asyncio.sleep(rest_s)
            elif not self._interval_s:
                return
            else:
                turn = max(now, self._next_request)
                self._next_request = turn + self._interval_s
                await asyncio.sleep(turn - now)
                if self._resting_until <= turn:
                    return
