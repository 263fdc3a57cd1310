"""Micro-batching: whatever is waiting goes to the model as soon as the model is free."""

import asyncio
import time
import traceback
from typing import NamedTuple

import structlog

from model.scorer import Prepared, Score, Scorer
from workers.detector.settings import BatchSettings
from workers.detector.timings import Timings
from workers.metrics import BATCH_SIZE, Meter
from workers.threads import Pool

log = structlog.get_logger()

LEAST_LIMIT = 8
"""However slow the model. Smaller batches cost more for each post, so a backlog would only wait longer."""
CAUTION_S = 300
"""How long batches stay small after one failed for its size."""


def next_limit(limit: int, size: int, seconds: float, settings: BatchSettings) -> int:
    """The limit after a batch of `size` took `seconds`. It at most doubles, and only if it was reached."""
    if seconds <= settings.latency_s and size < limit:
        return limit  # A small batch's fixed costs say nothing about a full one.
    fits = int(settings.latency_s * size / max(seconds, 1e-9))
    return min(max(fits, LEAST_LIMIT), 2 * limit, settings.max_size)


class Waiting(NamedTuple):
    post: Prepared
    score: asyncio.Future[Score]
    since: float


class Batcher:
    def __init__(self, scorer: Scorer, settings: BatchSettings, timings: Timings, meter: Meter) -> None:
        self.scorer = scorer
        self.limit = min(LEAST_LIMIT, settings.max_size)
        self.thread = Pool(1, "model")
        self._settings, self._timings, self._meter = settings, timings, meter
        self._queue = asyncio.Queue[Waiting]()  # Bounded by the events that the detector takes in hand.
        self._cautious_until = 0.0

    def score(self, post: Prepared) -> asyncio.Future[Score]:
        """The future fails if this post does, alone, on a model that passes its self-test."""
        waiting = Waiting(post, asyncio.get_running_loop().create_future(), time.perf_counter())
        self._queue.put_nowait(waiting)
        return waiting.score

    async def run(self) -> None:
        """Score batches until cancelled. Raises ModelBroke."""
        while True:
            batch = await self._take()
            start = time.perf_counter()
            results = await self._score_or_split([waiting.post for waiting in batch])
            self._learn(batch, start, time.perf_counter() - start)
            for waiting, result in zip(batch, results, strict=True):
                if waiting.score.cancelled():
                    continue
                if isinstance(result, Score):
                    waiting.score.set_result(result)
                else:
                    waiting.score.set_exception(result)

    async def _take(self) -> list[Waiting]:
        batch: list[Waiting] = []
        while not batch or (len(batch) < self.limit and not self._queue.empty()):
            waiting = await self._queue.get()
            if not waiting.score.cancelled():
                batch.append(waiting)
        return batch

    async def _score_or_split(self, posts: list[Prepared]) -> list[Score | Exception]:
        """Each runtime runs out of memory in its own words, so any failure halves the batch."""
        result = await self.thread.run(self._attempt, posts)
        if isinstance(result, Exception) and len(posts) == 1:
            await self.thread.run(self.scorer.check)
            result = await self.thread.run(self._attempt, posts)
        if not isinstance(result, Exception):
            return [*result]
        if len(posts) == 1:
            return [result]
        half = len(posts) // 2
        results = await self._score_or_split(posts[:half]) + await self._score_or_split(posts[half:])
        if half < self.limit and all(isinstance(each, Score) for each in results):
            log.warning("a batch failed, but not its halves", posts=len(posts), error=repr(result)[:200])
            self.limit, self._cautious_until = half, time.perf_counter() + CAUTION_S
        return results

    def _attempt(self, posts: list[Prepared]) -> list[Score] | Exception:
        try:
            return self.scorer.score(posts)
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # They hold the very memory that ran out.
            return error

    def _learn(self, batch: list[Waiting], start: float, seconds: float) -> None:
        limit = next_limit(self.limit, len(batch), seconds, self._settings)
        self.limit = min(limit, self.limit) if start < self._cautious_until else limit
        self._meter.observe(BATCH_SIZE, len(batch))
        self._timings.batches += 1
        self._timings.model_busy_s += seconds
        self._timings.add("model", seconds, len(batch))
        for waiting in batch:
            self._timings.add("queue", start - waiting.since)
