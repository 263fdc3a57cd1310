"""The detector: poll, parse, fetch, prepare, score, match, commit. Each event is a task of its own."""

import asyncio
import gc
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import structlog

from model.errors import HoaxwatchError
from model.scorer import Scorer
from workers.detector.batcher import Batcher
from workers.detector.failures import Failures
from workers.detector.isolation import Isolation
from workers.detector.job import Job
from workers.detector.meter import count_committed
from workers.detector.preparer import Preparer, Witness
from workers.detector.settings import BatchSettings
from workers.detector.timings import Timings
from workers.events import BadEvent, DeadLetter, Outcome, Verdict
from workers.images.base import ImageLoader
from workers.metrics import Meter
from workers.posts.decoder import Decoder
from workers.posts.settings import PostSettings
from workers.reviews.book import Book
from workers.reviews.fingerprints import Fingerprints
from workers.streams.base import Event, Finished, Stream
from workers.threads import Pool, abandonable

log = structlog.get_logger()

BATCHES_IN_HAND = 8
LEAST_IN_HAND = 64
"""Enough is read to hide the time that images take, and little enough to finish within seconds."""


class Reviews(Protocol):
    @property
    def book(self) -> Book: ...

    def reach(self, position: int) -> None:
        """Blocks until the book has read the reviews topic so far."""


class Detector:
    """Gives each post of `stream` a verdict from every scorer, or its event a dead letter."""

    def __init__(
        self,
        stream: Stream,
        images: ImageLoader,
        scorers: Sequence[Scorer],
        settings: BatchSettings,
        threads: int,
        dialect: PostSettings | None = None,
        witness: Witness | None = None,
        reviews: Reviews | None = None,
        fingerprints: Fingerprints | None = None,
    ) -> None:
        self.timings = Timings()
        self.meter = Meter()
        self._stream, self._images, self._scorers, self._settings = stream, images, scorers, settings
        self._decoder, self._witness = Decoder(dialect or PostSettings()), witness
        self._batchers = [Batcher(scorer, settings, self.timings, self.meter) for scorer in scorers]
        self._reviews, self._matcher, preparers = reviews, Pool(1, "match"), Pool(threads, "prepare")
        self._pools = [preparers, self._matcher, *(batcher.thread for batcher in self._batchers)]
        self._isolation, self._failures = Isolation(stream), Failures(settings.max_failures)
        self._preparer = Preparer(
            images, scorers, preparers, self._isolation, self.timings, fingerprints, witness
        )
        self._in_hand: dict[Event, asyncio.Task[None]] = {}
        self._bytes_in_hand = 0
        self._finished = asyncio.Queue[Finished]()
        self._released = asyncio.Event()
        self._losses = 0
        self._stopping = False

    @property
    def in_hand(self) -> int:
        return len(self._in_hand)

    @property
    def stuck_s(self) -> float:
        """How long the slowest call to a decoder or a model has been running. Safe from any thread."""
        return max(pool.longest_call_s for pool in self._pools)

    def stop(self) -> None:
        """Read no more. `run` returns when the work in hand is committed. Safe from any thread."""
        self._stopping = True

    async def run(self) -> None:
        gc.freeze()  # Or every full collection would walk all that the imports and the model have made.
        try:
            async with asyncio.TaskGroup() as tasks:
                helpers = [tasks.create_task(batcher.run()) for batcher in self._batchers]
                helpers.append(tasks.create_task(self._commit_finished()))
                while not (self._stopping or self._stream.ended):
                    if not self._room():
                        await self._wait_for_release()
                    for event in await self._stream.poll(self._room()):
                        self._in_hand[event] = tasks.create_task(self._answer(event))
                        self._bytes_in_hand += event.size
                    self._drop_lost_work()
                # No polling here: that would join a rebalance, and give away partitions with work in hand.
                while self._in_hand:
                    await self._wait_for_release()
                    self._drop_lost_work()
                for helper in helpers:
                    helper.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from failures.exceptions[0].__cause__
        finally:
            for pool in self._pools:
                pool.close()
            gc.unfreeze()

    async def _answer(self, event: Event) -> None:
        outcomes: list[Outcome] = []
        try:
            await self._isolation.admit(event)
            for job in Job.all_of(event, self._decoder):  # In turn, so that an event holds one image at most.
                outcomes += await self._judge(event, job)
        except BadEvent as bad:
            outcomes = [bad.letter]
        if letter := next((each for each in outcomes if isinstance(each, DeadLetter)), None):
            outcomes = [*(each for each in outcomes if isinstance(each, Verdict)), letter]
            if letter.reason in ("failed", "crashed"):
                log.error("a post cannot be scored", **event.source.model_dump(), problem=letter.detail)
        self._finished.put_nowait((event, outcomes))

    async def _judge(self, event: Event, job: Job) -> Sequence[Outcome]:
        if job.post.deleted:
            return [job.withdrawal(scorer.model) for scorer in self._scorers]
        try:
            if job.earlier and job.reviews_read is not None:
                return await self._revise(job, job.earlier, job.reviews_read)
            return await self._reviewed(await self._score(event, job))
        except HoaxwatchError:
            raise  # From the stream, on noting an attempt, or from the reviews topic.
        except Exception as error:
            return [await self._failures.blame(job.post, error, self.timings.posts["model"])]

    async def _score(self, event: Event, job: Job) -> list[Verdict]:
        prepared, images = await self._preparer.prepare(event, job.post)
        async with self._isolation.guard(event):
            queued = [batcher.score(post) for batcher, post in zip(self._batchers, prepared, strict=True)]
            scores = [await score for score in queued]
        if self._witness:
            self._witness.scored(event, scores)
        return [
            job.verdict(each.model, score, images) for each, score in zip(self._scorers, scores, strict=True)
        ]

    async def _reviewed(self, verdicts: list[Verdict]) -> list[Verdict]:
        """After the model, so that a review counts even for the posts that were waiting for it."""
        if not self._reviews:
            return verdicts
        book = self._reviews.book
        if not len(book):
            return [*map(book.decide, verdicts)]
        return [await self._matcher.run(book.decide, each) for each in verdicts]

    async def _revise(self, job: Job, earlier: Verdict, reviews_read: int) -> list[Verdict]:
        """It needs neither the images nor the model. If no other review decides it now, there is no news."""
        if self._reviews and self._reviews.book.position < reviews_read:
            await abandonable(partial(self._reviews.reach, reviews_read))
        return [
            each for each in await self._reviewed([job.revised(earlier)]) if each.review != earlier.review
        ]

    async def _commit_finished(self) -> None:
        """Whatever finishes during one commit goes into the next, so commits grow with the load."""
        while True:
            finished = [await self._finished.get()]
            finished += (self._finished.get_nowait() for _ in range(self._finished.qsize()))
            with self.timings.of("commit", len(finished)):
                await self._stream.commit(finished)
            count_committed(self.meter, [each for each in finished if self._stream.owns(each[0])])
            for event, _ in finished:
                self._release(event)

    def _room(self) -> int:
        if self._bytes_in_hand >= self._settings.max_in_hand_mb << 20:
            return 0
        wanted = max(BATCHES_IN_HAND * min(batcher.limit for batcher in self._batchers), LEAST_IN_HAND)
        wanted += self._images.stalled  # Or a host that hangs would fill the hand, and hold up everyone.
        return max(min(wanted, self._settings.max_in_hand) - len(self._in_hand), 0)

    def _drop_lost_work(self) -> None:
        if self._losses != (losses := self._stream.losses):
            self._losses = losses
            for event in [event for event in self._in_hand if not self._stream.owns(event)]:
                self._release(event)

    def _release(self, event: Event) -> None:
        if task := self._in_hand.pop(event, None):
            task.cancel()
            self._bytes_in_hand -= event.size
            self._released.set()

    async def _wait_for_release(self) -> None:
        self._released.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await self._released.wait()
