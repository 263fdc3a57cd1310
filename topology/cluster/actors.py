"""What Ray hosts: a detector, the indexer or the reviser, behind `run`, `report` and `stop`.

`run` returns a failure that a restart would not mend, and raises for any other.
"""

import asyncio
import os
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial

import psutil
import ray
import structlog

from model.errors import CannotLoad, HoaxwatchError, ModelBroke
from model.runtimes.choose import Device, ModelSettings, best_device, load_scorer
from model.scorer import Scorer
from topology.cluster.slot import our_node
from topology.logs import configure_logs
from topology.service.status import ActorReport, DetectorReport, IndexerReport
from topology.settings import LogSettings, Settings
from workers.detector.loop import Detector
from workers.detector.meter import all_counts, outcomes_in
from workers.images.archive import Archive
from workers.images.base import ImageLoader
from workers.images.keeping import Archiving
from workers.images.loader import Loader
from workers.metrics import EXPIRED
from workers.reviews.fingerprints import Fingerprints
from workers.reviews.reviser import Reviser
from workers.reviews.topic import Follower
from workers.streams.kafka import KafkaStream
from workers.streams.retries import persistently
from workers.view.indexer import Indexer

log = structlog.get_logger()


class DetectorHost(ABC):
    """An actor with a detector, whatever its stream."""

    def __init__(self, settings: Settings, slot: int, threads: int) -> None:
        configure_logs(settings.log)
        self._settings, self._slot, self._threads = settings, slot, threads
        self._gpus = ray.get_gpu_ids()  # Ray shows the process these GPUs alone.
        self._node = our_node()
        self._scorers: list[Scorer] = []
        self._detector: Detector | None = None
        self._stopping = False

    @abstractmethod
    def _equipped(self, images: ImageLoader) -> AbstractAsyncContextManager[Detector]:
        """A detector with `_scorers`, whose stream is open for the length of the block."""

    def _models(self) -> Sequence[ModelSettings]:
        return [self._settings.model]

    def run(self) -> HoaxwatchError | None:
        structlog.contextvars.bind_contextvars(detector=self._slot)

        # Not a method: given one async method, Ray runs them all on one event loop, which this would block.
        async def detect() -> None:
            async with Loader(self._settings.images) as images, self._equipped(images) as detector:
                self._detector = detector
                if not self._stopping:
                    for scorer in self._scorers:
                        log.info("detector started", model=scorer.model, runtime=scorer.runtime.name)
                    await detector.run()
            log.info("detector stopped", **outcomes_in(detector.meter))

        try:
            device = self._device()
            self._scorers = [load_scorer(model, device, self._threads) for model in self._models()]
            asyncio.run(detect())
        except ModelBroke:
            raise
        except HoaxwatchError as error:
            return (HoaxwatchError if self._scorers else CannotLoad)(str(error))
        return None

    def _device(self) -> Device:
        device = best_device() if self._gpus else "cpu"
        if self._gpus and device == "cpu":
            log.warning(
                "Ray gave this detector a GPU that CUDA cannot use; scoring on the CPU", gpu=self._gpus[0]
            )
        return device

    def stop(self) -> bool:
        """Whether there may be work in hand to wait for."""
        self._stopping = True
        if self._detector:
            self._detector.stop()
        return self._detector is not None

    def report(self) -> DetectorReport:
        report = DetectorReport(
            slot=self._slot,
            state="starting",
            pid=os.getpid(),
            host=socket.gethostname(),
            node=self._node,
            device=f"gpu:{self._gpus[0]}" if self._gpus else "cpu",
            memory_mb=psutil.Process().memory_info().rss >> 20,
        )
        if detector := self._detector:
            report.state = "running"
            report.model, report.runtime = self._scorers[0].model, self._scorers[0].runtime.name
            report.in_hand, report.timings = detector.in_hand, detector.timings.snapshot()
            report.counts = all_counts(detector.meter, report.timings, self._scorers[0])
            report.outcomes = outcomes_in(report.counts)
            report.done, report.stuck_s = report.timings.posts["model"], detector.stuck_s
            report.up_s = report.timings.at - detector.timings.at
        return report


class DetectorActor(DetectorHost):
    """The live one, on Kafka."""

    @asynccontextmanager
    async def _equipped(self, images: ImageLoader) -> AsyncIterator[Detector]:
        settings = self._settings
        if settings.images.archive:
            images = Archiving(images, Archive(settings.images.archive), urls_only=False)
        async with AsyncExitStack() as stack:
            reviews = None
            if settings.reviews.enabled:  # Before it joins the group, or its partitions would wait for this.
                meanings = settings.reviews.meanings()
                reviews = await persistently(partial(Follower, settings.kafka, settings.topics, meanings))
                stack.callback(reviews.close)
            self._stream = await stack.enter_async_context(
                KafkaStream(settings.kafka, settings.topics, self._slot)
            )
            yield Detector(
                self._stream,
                images,
                self._scorers,
                settings.batching,
                self._threads,
                settings.posts,
                reviews=reviews,
                fingerprints=Fingerprints() if reviews else None,
            )

    def report(self) -> DetectorReport:
        report = super().report()
        if report.state == "running":
            report.partitions = self._stream.partitions(self._settings.topics.posts)
            report.counts[EXPIRED.name, ""] = self._stream.expired
        return report


class Trial:
    """Loads a model as a detector would, on a GPU that Ray has given to that detector."""

    def __init__(self, logs: LogSettings) -> None:
        configure_logs(logs)

    def load(self, model: ModelSettings, device: str) -> str | None:
        """Gives what is wrong with it."""
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu = device.partition(":")[2]
        try:
            load_scorer(model, best_device() if gpu else "cpu", threads=1)
        except HoaxwatchError as error:
            return str(error)
        return None


class IndexerActor:
    def __init__(self, settings: Settings) -> None:
        configure_logs(settings.log)
        self._indexer = Indexer(settings.kafka, settings.topics, settings.redis)
        self._started = time.monotonic()

    def run(self) -> None:
        self._indexer.run()

    def stop(self) -> bool:
        self._indexer.stop()
        return True

    def report(self) -> IndexerReport:
        up_s = time.monotonic() - self._started
        return IndexerReport(pid=os.getpid(), lag=self._indexer.lag, done=self._indexer.indexed, up_s=up_s)


class ReviserActor:
    def __init__(self, settings: Settings) -> None:
        configure_logs(settings.log)
        self._reviser = Reviser(settings.kafka, settings.topics, settings.reviews)
        self._started = time.monotonic()

    def run(self) -> None:
        self._reviser.run()

    def stop(self) -> bool:
        self._reviser.stop()
        return False

    def report(self) -> ActorReport:
        return ActorReport(pid=os.getpid(), done=self._reviser.sent, up_s=time.monotonic() - self._started)
