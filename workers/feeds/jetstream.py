"""A Jetstream's events as one unbroken stream, over any number of connections."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import structlog

from model.errors import HoaxwatchError
from workers.feeds.connection import Broken, Connection, Refused, connected
from workers.feeds.cursor import REWIND_US, Cursor, Overlap, advanced
from workers.feeds.protocol import SECOND_US, Endpoint, Frame, readable
from workers.feeds.settings import BlueskySettings

log = structlog.get_logger()

FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 30
CUTOVER_S = 2
"""A v1 replay is sound while it is this far behind the live events, with a second to spare."""
NEAR_LIVE_S = 10
"""The same by our own clock, which may differ from the server's."""

Deliver = Callable[[Frame, Cursor | None], Awaitable[None]]
"""Takes an event and the place after it. While it waits, nothing is read."""


def pause_s(failures: int) -> float:
    """Partly random, so that those whom a server dropped together do not all come back together."""
    return min(FIRST_PAUSE_S * (1 << min(failures, 16)), LONGEST_PAUSE_S) * random.uniform(0.5, 1)


async def try_once(settings: BlueskySettings) -> None:
    """Raises HoaxwatchError unless the Jetstream lets us in."""
    endpoint = Endpoint(settings.url)
    try:
        async with connected(endpoint, None, settings.stall_s):
            pass
    except Broken as broken:
        raise _unreachable(endpoint, broken) from broken


def _unreachable(endpoint: Endpoint, broken: Broken) -> HoaxwatchError:
    return HoaxwatchError(f"cannot reach {endpoint}: {broken}. Check the network, and bluesky.url")


class Jetstream:
    def __init__(self, settings: BlueskySettings, cursor: Cursor | None, deliver: Deliver) -> None:
        self._settings, self._cursor, self._deliver = settings, cursor, deliver
        self._endpoint = Endpoint(settings.url)
        self._has_answered = False

    async def follow(self) -> NoReturn:
        deadline, failures = time.monotonic() + self._settings.connect_timeout_s, 0
        while True:
            before = self._cursor
            try:
                await self._stream()
            except Broken as broken:
                # A server that has never answered is more likely a mistake than an outage.
                if not self._has_answered and time.monotonic() > deadline:
                    raise _unreachable(self._endpoint, broken) from broken
                failures = failures + 1 if self._cursor == before else 0
                pause = pause_s(failures)
                log.warning("no stream from the Jetstream", why=str(broken), retry_in_s=round(pause, 1))
                await asyncio.sleep(pause)

    async def _stream(self) -> None:
        if self._cursor is None:
            async with self._connect(None) as live:
                await self._relay(live)
        elif self._endpoint.is_v2:
            await self._resume_by_seq(self._cursor)
            await self._replay(until=lambda _: False)
        else:
            await self._resume_v1()

    async def _resume_by_seq(self, cursor: Cursor) -> None:
        """Returns if the number is too old, or another server's, or from before this one's last start."""
        if cursor.seq is not None:
            with suppress(Refused):  # Any refusal that is not the number's fault will come again.
                async with self._connect(cursor.seq) as replay:
                    if (await replay.event()).mark == cursor.mark:  # A replay includes its start.
                        await self._relay(replay)

    async def _resume_v1(self) -> None:
        """Some v1 servers drop events where a replay turns live, so that turn is made here instead."""
        near_live_us = (time.time() - NEAR_LIVE_S) * SECOND_US
        await self._replay(until=lambda frame: frame.time_us > near_live_us)
        async with self._connect(None) as live:
            first = None
            with suppress(TimeoutError):  # With no live events, none can jump the replay's queue.
                first = await asyncio.wait_for(live.event(), CUTOVER_S)
                await asyncio.sleep(CUTOVER_S)
            await self._pass_on(await self._replay(until=lambda frame: frame == first))
            await self._relay(live)

    async def _replay(self, until: Callable[[Frame], bool]) -> Frame:
        """Pass on what follows the cursor, by its time. Gives the frame that it stopped short of."""
        cursor = self._cursor
        assert cursor is not None
        overlap = Overlap(cursor)
        async with self._connect(max(cursor.time_us - REWIND_US, 0)) as replay:
            received = await replay.event()
            if received.time_us > cursor.time_us:
                log.warning(
                    "a gap: the Jetstream no longer has the events since the cursor, so they are lost",
                    since=readable(cursor.time_us),
                    until=readable(received.time_us),
                )
            while True:
                for frame in overlap.news(received):
                    if until(frame):
                        return frame
                    await self._pass_on(frame)
                received = await replay.event()

    async def _relay(self, connection: Connection) -> NoReturn:
        while True:
            await self._pass_on(await connection.event())

    async def _pass_on(self, frame: Frame) -> None:
        self._cursor = advanced(self._cursor, frame)
        await self._deliver(frame, self._cursor)

    @asynccontextmanager
    async def _connect(self, start: int | None) -> AsyncIterator[Connection]:
        async with connected(self._endpoint, start, self._settings.stall_s) as connection:
            self._has_answered = True
            yield connection
