"""A file of posts as a stream, with no broker."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from workers.events import Outcome, Source, Verdict
from workers.posts.decoder import OURS, encoded
from workers.posts.reader import PostFile
from workers.streams.base import Event, Finished

READ_AHEAD = 256
MAX_HELD_BACK = 8192
"""Outcomes wait for those of earlier lines. With this many waiting, reading stops until they can go."""


class FileStream:
    """A Stream that hands its verdicts to `emit` in the order of the file, and reports its bad lines."""

    losses = 0

    def __init__(self, file: PostFile, emit: Callable[[Sequence[Verdict]], None]) -> None:
        self.ended = False
        self._file, self._emit = file, emit
        self._order = deque[Event]()
        self._finished: dict[Event, Sequence[Outcome]] = {}
        self._read = queue.Queue[Event | Exception | None](READ_AHEAD)
        threading.Thread(target=self._read_all, daemon=True).start()  # A pipe may stay silent for ever.

    def _read_all(self) -> None:
        try:
            for number, post in self._file.posts():
                source = Source(topic=self._file.name, partition=0, offset=number)
                # All with one key, since lines are in order as a key's records are.
                self._read.put(
                    Event(
                        source, encoded(post), time.time_ns() // 1_000_000, b"", [OURS], base=self._file.base
                    )
                )
            self._read.put(None)
        except Exception as error:
            self._read.put(error)

    async def poll(self, limit: int) -> list[Event]:
        events: list[Event] = []
        while len(events) < limit and len(self._finished) < MAX_HELD_BACK and not self._read.empty():
            item = self._read.get()
            if isinstance(item, Exception):
                raise item
            if item is None:
                self.ended = True
            else:
                events.append(item)
        self._order += events
        await asyncio.sleep(0.005 if limit and not events else 0)
        return events

    def owns(self, event: Event) -> bool:
        return True

    def note_attempts(self, event: Event, attempts: int) -> None:
        """Nobody resumes a file."""

    async def commit(self, finished: Sequence[Finished]) -> None:
        self._finished.update(finished)
        verdicts = []
        while self._order and self._order[0] in self._finished:
            event = self._order.popleft()
            for outcome in self._finished.pop(event):
                if isinstance(outcome, Verdict):
                    verdicts.append(outcome)
                else:
                    self._file.report(event.source.offset, outcome.detail)
        if verdicts:
            self._emit(verdicts)
