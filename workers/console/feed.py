"""The latest verdicts and the queue, kept from the Redis stream."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from redis import RedisError

from workers.events import Verdict
from workers.reviews.queue import Card, Queue
from workers.view.store import Store

TURN_S = 0.2
PER_TURN = 2000
"""On a faster feed the console sees a sample, and stays up to date."""
ROWS, CARDS = 50, 20


@dataclass(frozen=True)
class Filter:
    verdict: str = ""
    basis: str = ""
    words: str = ""

    def admits(self, verdict: Verdict) -> bool:
        is_of_kind = self.verdict in ("", verdict.verdict) and self.basis in ("", verdict.basis)
        return is_of_kind and self.words.casefold() in f"{verdict.text} {verdict.post_id}".casefold()


class Shown(NamedTuple):
    """A card of the queue."""

    lead: Verdict
    name: str
    posts: int
    last_hour: int
    captions: int


def _spread(card: Card, now: float) -> tuple[str, int, int, int]:
    last_hour = sum(each.time > now - 3600 for each in card.posts.values())
    return card.name, len(card.posts), last_hour, len(card.captions)


class Feed:
    """Its methods block, and are safe across threads.

    What they give is read from Redis once more, since a withdrawal may have been outside the sample.
    """

    def __init__(self, store: Store, size: int) -> None:
        self._store, self._size = store, size
        self._latest: dict[str, Verdict] = {}
        self._queue, self._lock = Queue(size), threading.Lock()

    def follow(self, stopped: threading.Event) -> None:
        last, most = "0", self._size
        while not stopped.is_set():
            with suppress(RedisError):  # Every page says so.
                last, changes = self._store.latest_changes(last, most)
                most = PER_TURN
                self._show(changes)
                for verdict in changes:
                    if not stopped.is_set():
                        self._enqueue(verdict)
            stopped.wait(TURN_S)

    def _show(self, changes: list[Verdict]) -> None:
        with self._lock:
            for verdict in changes:
                self._latest.pop(verdict.post_id, None)
                self._latest[verdict.post_id] = verdict
            for post_id in list(islice(self._latest, max(len(self._latest) - self._size, 0))):
                del self._latest[post_id]

    def _enqueue(self, verdict: Verdict) -> None:
        time = min(
            verdict.created_at or verdict.scored_at, verdict.scored_at
        )  # An author may claim any time.
        with self._lock:
            self._queue.update(verdict, time.timestamp())

    def latest(self, wanted: Filter) -> list[Verdict]:
        with self._lock:
            seen = reversed(self._latest.values())
            ids = [each.post_id for each in islice(filter(wanted.admits, seen), 2 * ROWS)]
        return [each for each in self._store.verdicts(ids) if each and wanted.admits(each)][:ROWS]

    def cards(self, now: float) -> tuple[list[Shown], int]:
        """The first of the queue, and its length."""
        while True:
            with self._lock:
                top = [(card.lead, _spread(card, now)) for card in self._queue.top(CARDS)]
                length = len(self._queue)
            leads = self._store.verdicts([post_id for post_id, _ in top])
            settled = [
                post_id for (post_id, _), lead in zip(top, leads, strict=True) if not lead or lead.review
            ]
            if not settled:
                return [
                    Shown(lead, *spread) for (_, spread), lead in zip(top, leads, strict=True) if lead
                ], length
            with self._lock:
                for post_id in settled:
                    self._queue.remove(post_id)
