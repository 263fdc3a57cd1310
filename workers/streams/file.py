"""Files of posts as a stream, with no broker."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import cast

from workers.events import Outcome, Source, Verdict
from workers.posts.decoder import OURS, encoded
from workers.posts.reader import PostFile
from workers.streams.base import Event, Finished

READ_AHEAD = 256
MAX_HELD_BACK = 8192
"""Outcomes wait for those of earlier lines. With this many waiting, reading stops until they can go."""


class FileStream:
    """A Stream that hands its verdicts to `emit` in the order of the files, and reports their bad lines."""

    losses = 0

    def __init__(self, files: Sequence[PostFile], emit: Callable[[Sequence[Verdict]], None]) -> None:
        self.ended = False
        self._files, self._emit = files, emit
        self._order = deque[Event]()
        self._finished: dict[Event, Sequence[Outcome]] = {}
        self._read = queue.Queue[Event | Exception | None](READ_AHEAD)
        threading.Thread(target=self._read_all, daemon=True).start()  # A pipe may stay silent for ever.

    def _read_all(self) -> None:
        try:
            for event in _events(self._files):
                self._read.put(event)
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
                    cast(PostFile, event.claim).report(event.source.offset, outcome.detail)
        if verdicts:
            self._emit(verdicts)


def _events(files: Sequence[PostFile]) -> Iterator[Event]:
    """One for each post. All have one key, since lines are in order as a key's records are."""
    now_ms = 0
    for file in files:
        now_ms += 1  # Line numbers start again, so only the time can put this file after the last.
        for number, post in file.posts():
            now_ms = max(now_ms, time.time_ns() // 1_000_000)
            source = Source(topic=file.name, partition=0, offset=number)
            yield Event(source, encoded(post), now_ms, b"", [OURS], base=file.base, claim=file)
