"""A stream whose events another process hands over, and whose outcomes it collects."""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from workers.events import DeadLetter, Source, Verdict
from workers.posts.decoder import OURS
from workers.streams.base import Event, Finished

WAIT_S = 0.1


class Parcel(NamedTuple):
    """One of our own posts, and where it was read."""

    number: int
    value: bytes
    source: tuple[str, int, int]
    timestamp_ms: int
    key: bytes | None
    base: str | None
    attempts: int = 0
    sampled: bool = False
    """Whether its fused features are wanted."""


class Answer(NamedTuple):
    number: int
    verdicts: list[bytes]
    letter: DeadLetter | None
    latency_s: float


class Delivery(NamedTuple):
    answers: list[Answer]
    attempts: dict[int, int]
    """By parcel, what to hand the next detector should this one die."""
    appetite: int
    """How many events the detector would like to have in hand."""


def parcel_of(event: Event) -> Parcel:
    assert isinstance(event.claim, Parcel)
    return event.claim


class RelayStream:
    """A Stream. Make it on the event loop. `give` and `collect` are for other threads."""

    ended = False
    losses = 0

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._inbox, self._given = deque[Parcel](), asyncio.Event()
        self._outbox = threading.Condition()
        self._answers: list[Answer] = []
        self._attempts: dict[int, int] = {}
        self._to_collect: list[asyncio.Event] = []
        self._collected: list[asyncio.Event] = []
        self._in_hand = self._appetite = 0

    def give(self, parcels: Sequence[Parcel]) -> None:
        self._inbox.extend(parcels)
        self._loop.call_soon_threadsafe(self._given.set)

    def collect(self) -> Delivery:
        """Waits briefly for news. Each call says that the last one's delivery has arrived."""
        with self._outbox:
            for arrived in self._collected:
                self._loop.call_soon_threadsafe(arrived.set)
            self._outbox.wait_for(lambda: self._answers or self._to_collect, WAIT_S)
            delivery = Delivery(self._answers, self._attempts, self._appetite)
            self._answers, self._attempts, self._collected, self._to_collect = [], {}, self._to_collect, []
        return delivery

    async def poll(self, limit: int) -> list[Event]:
        self._appetite = self._in_hand + limit
        self._given.clear()
        if limit and not self._inbox:
            with suppress(TimeoutError):
                async with asyncio.timeout(WAIT_S):
                    await self._given.wait()
        await asyncio.sleep(0)
        events = [_event(self._inbox.popleft()) for _ in range(min(limit, len(self._inbox)))]
        self._in_hand += len(events)
        return events

    def owns(self, event: Event) -> bool:
        return True

    def note_attempts(self, event: Event, attempts: int) -> None:
        with self._outbox:
            self._attempts[parcel_of(event).number] = attempts

    async def commit(self, finished: Sequence[Finished]) -> None:
        """An answer that is lost with us is asked for again, so only a bare note waits to arrive."""
        answers, arrived = [_answer(each) for each in finished], asyncio.Event()
        self._in_hand -= len(answers)
        with self._outbox:
            self._answers += answers
            self._to_collect += [] if answers else [arrived]
            self._outbox.notify()
        if not answers:
            await arrived.wait()


def _event(parcel: Parcel) -> Event:
    topic, partition, offset = parcel.source
    source = Source(topic=topic, partition=partition, offset=offset)
    return Event(
        source,
        parcel.value,
        parcel.timestamp_ms,
        parcel.key,
        (OURS,),
        base=parcel.base,
        claim=parcel,
        attempts=parcel.attempts,
    )


def _answer(finished: Finished) -> Answer:
    event, outcomes = finished
    verdicts = [each for each in outcomes if isinstance(each, Verdict)]
    return Answer(
        parcel_of(event).number,
        [each.model_dump_json().encode() for each in verdicts],
        next((each for each in outcomes if isinstance(each, DeadLetter)), None),
        max((each.latency_ms for each in verdicts), default=0) / 1000,
    )
