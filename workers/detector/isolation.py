"""Finds the event that kills the process, without blaming those that were merely in hand with it.

A crash leaves no note, so the note comes first: an event's attempts are committed before the work begins.
Each attempt that is left unfinished narrows the search:

    attempts found    it runs
    0                 with all the others
    1                 in a squad, so that one death makes few suspects
    2 and more        alone
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from workers.events import BadEvent, DeadLetter
from workers.streams.base import Event, Stream

SQUAD = 32
ALONE_FROM = 2
STRIKES = 3
"""Deaths with only this event at work that convict it. Fewer could be coincidence."""
WAIT_PER_STRIKE_S = 1


class Floor:
    """Any number of events may enter it together, but none while one has it `cleared`."""

    def __init__(self) -> None:
        self._door, self._quiet = asyncio.Lock(), asyncio.Event()
        self._at_work = 0

    async def __aenter__(self) -> None:
        await self._door.acquire()
        self._at_work += 1
        self._door.release()

    async def __aexit__(self, *_: object) -> None:
        self._at_work -= 1
        if not self._at_work:
            self._quiet.set()

    @asynccontextmanager
    async def cleared(self) -> AsyncIterator[None]:
        async with self._door:
            while self._at_work:
                self._quiet.clear()
                await self._quiet.wait()
            yield


class Isolation:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._squad = asyncio.Semaphore(SQUAD)
        self._floor = Floor()

    async def admit(self, event: Event) -> None:
        """Call it before any work on `event`. Raises BadEvent for a culprit."""
        strikes = event.attempts - ALONE_FROM
        if strikes >= STRIKES:
            detail = f"the detector died or hung {strikes} times with only this event at work"
            raise BadEvent(DeadLetter("crashed", detail))
        if strikes > 0:
            # The others go first. If they crash too the model is broken, and the supervisor stops the service
            # before any of them is convicted.
            await asyncio.sleep(strikes * WAIT_PER_STRIKE_S)
        elif event.watched and not event.attempts:
            await self._note(event)

    def guard(self, event: Event) -> AbstractAsyncContextManager[None]:
        """For each step that runs native code on the event's bytes. Downloads need no guard."""
        if event.attempts >= ALONE_FROM:
            return self._alone(event)
        return self._in_squad(event) if event.attempts else self._floor

    @asynccontextmanager
    async def _in_squad(self, event: Event) -> AsyncIterator[None]:
        async with self._squad, self._floor, self._on_trial(event):
            yield

    @asynccontextmanager
    async def _alone(self, event: Event) -> AsyncIterator[None]:
        async with self._floor.cleared(), self._on_trial(event):
            yield

    @asynccontextmanager
    async def _on_trial(self, event: Event) -> AsyncIterator[None]:
        """The attempt is taken back if the process outlives the block. The next commit carries that."""
        await self._note(event)
        try:
            yield
        except Exception:  # Not on cancellation, which is how the death of a broken model begins.
            self._stream.note_attempts(event, event.attempts)
            raise
        self._stream.note_attempts(event, event.attempts)

    async def _note(self, event: Event) -> None:
        self._stream.note_attempts(event, event.attempts + 1)
        await asyncio.shield(self._stream.commit([]))  # This task may be cancelled; a transaction may not.
