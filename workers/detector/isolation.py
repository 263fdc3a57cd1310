"""Finds the event that kills the process, without blaming those that were merely in hand with it.

A crash leaves no note, so the note comes first: an event's attempts are committed before the work begins.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from workers.events import BadEvent, DeadLetter
from workers.streams.base import Event, Stream

STRIKES = 3
"""Deaths with only this event at work that convict it. Fewer could be coincidence."""
WAIT_PER_STRIKE_S = 1


class Isolation:
    """The first attempt that is counted runs in company. Each later one runs alone."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._floor = asyncio.Lock()
        self._at_work = 0
        self._quiet = asyncio.Event()

    async def admit(self, event: Event) -> None:
        """Call it before any work on `event`. Raises BadEvent for a culprit."""
        strikes = event.attempts - 1
        if strikes >= STRIKES:
            detail = f"the detector died or hung {strikes} times with only this event at work"
            raise BadEvent(DeadLetter("crashed", detail))
        if strikes > 0:
            # The others go first. If they crash too the model is broken, and the supervisor stops the service
            # before any of them is convicted.
            await asyncio.sleep(strikes * WAIT_PER_STRIKE_S)
        elif event.watched and not event.attempts:
            await self._stream.note_attempts(event, 1)

    def guard(self, event: Event) -> AbstractAsyncContextManager[None]:
        """For each step that runs native code on the event's bytes. Downloads need no guard."""
        return self._alone(event) if event.attempts else self._in_company()

    @asynccontextmanager
    async def _in_company(self) -> AsyncIterator[None]:
        async with self._floor:
            self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1
            self._quiet.set()

    @asynccontextmanager
    async def _alone(self, event: Event) -> AsyncIterator[None]:
        async with self._floor:
            while self._at_work:
                self._quiet.clear()
                await self._quiet.wait()
            await self._stream.note_attempts(event, event.attempts + 1)
            try:
                yield
            except Exception:  # It failed, but the process lives. Not on cancellation: that may be the death.
                await self._stream.note_attempts(event, event.attempts)
                raise
            await self._stream.note_attempts(event, event.attempts)
