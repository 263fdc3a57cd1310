"""Micro-batching: whatever is waiting goes to the model as soon as the model is free."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from model.scorer import Prepared, Score, Scorer
from workers.detector.settings import BatchSettings
from workers.detector.timings import Timings

FIRST_LIMIT = 8


def next_limit(limit: int, size: int, seconds: float, settings: BatchSettings) -> int:
    """The limit after a batch of `size` took `seconds`. It at most doubles, and only if it was reached."""
    fits = int(settings.latency_s * size / max(seconds, 1e-9))
    if seconds <= settings.latency_s:
        # A small batch's fixed costs say nothing about a full one.
        return limit if size < limit else min(fits, 2 * limit, settings.max_size)
    return max(fits, 1)


class Waiting(NamedTuple):
    post: Prepared
    score: asyncio.Future[Score]
    since: float


class Batcher:
    def __init__(self, scorer: Scorer, settings: BatchSettings, timings: Timings) -> None:
        self.scorer = scorer
        self.limit = min(FIRST_LIMIT, settings.max_size)
        self._settings, self._timings = settings, timings
        self._queue = asyncio.Queue[Waiting]()  # Bounded by the events that the detector takes in hand.

    def score(self, post: Prepared) -> asyncio.Future[Score]:
        waiting = Waiting(post, asyncio.get_running_loop().create_future(), time.perf_counter())
        self._queue.put_nowait(waiting)
        return waiting.score

    async def run(self) -> None:
        """Score batches until cancelled."""
        with ThreadPoolExecutor(1, "model") as model_thread:
            while True:
                batch = await self._take()
                start = time.perf_counter()
                posts = [waiting.post for waiting in batch]
                scores = await asyncio.wrap_future(model_thread.submit(self.scorer.score, posts))
                self._learn(batch, start, time.perf_counter() - start)
                for waiting, score in zip(batch, scores, strict=True):
                    if not waiting.score.cancelled():
                        waiting.score.set_result(score)

    async def _take(self) -> list[Waiting]:
        batch: list[Waiting] = []
        while not batch or (len(batch) < self.limit and not self._queue.empty()):
            waiting = await self._queue.get()
            if not waiting.score.cancelled():
                batch.append(waiting)
        return batch

    def _learn(self, batch: list[Waiting], start: float, seconds: float) -> None:
        self.limit = next_limit(self.limit, len(batch), seconds, self._settings)
        self._timings.batches += 1
        self._timings.model_busy_s += seconds
        self._timings.add("model", seconds, len(batch))
        for waiting in batch:
            self._timings.add("queue", start - waiting.since)
