"""What Ray hosts: a detector or the indexer, behind `run`, `report` and `stop`.

`run` returns the message of a failure that a restart would not mend, and raises for any other.
"""

import asyncio
import os
import socket
import time

import psutil
import ray
import structlog

from model.errors import HoaxwatchError, ModelBroke
from model.runtimes.choose import Device, best_device, load_scorer
from model.scorer import Scorer
from topology.logs import configure_logs
from topology.service.status import DetectorReport, IndexerReport
from topology.settings import Settings
from workers.detector.loop import Detector
from workers.images.loader import Loader
from workers.streams.kafka import KafkaStream
from workers.view.indexer import Indexer

log = structlog.get_logger()


class DetectorActor:
    def __init__(self, settings: Settings, slot: int, threads: int) -> None:
        configure_logs(settings.log)
        self._settings, self._slot, self._threads = settings, slot, threads
        self._gpus = ray.get_gpu_ids()  # Ray shows the process these GPUs alone.
        self._working: tuple[Detector, KafkaStream, Scorer] | None = None
        self._stopping = False

    def run(self) -> str | None:
        structlog.contextvars.bind_contextvars(detector=self._slot)
        settings = self._settings

        # Not a method: given one async method, Ray runs them all on one event loop, which this would block.
        async def detect(scorer: Scorer) -> None:
            stream = KafkaStream(settings.kafka, settings.topics, self._slot)
            async with Loader(settings.images) as images, stream:
                detector = Detector(stream, images, [scorer], settings.batching, self._threads)
                self._working = detector, stream, scorer
                if not self._stopping:
                    log.info("detector started", model=scorer.model, runtime=scorer.runtime.name)
                    await detector.run()
            log.info("detector stopped", **detector.outcomes)

        try:
            asyncio.run(detect(load_scorer(settings.model, self._device(), self._threads)))
        except ModelBroke:
            raise
        except HoaxwatchError as error:
            return str(error)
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
        if self._working:
            self._working[0].stop()
        return self._working is not None

    def report(self) -> DetectorReport:
        report = DetectorReport(
            slot=self._slot,
            state="starting",
            pid=os.getpid(),
            host=socket.gethostname(),
            device=f"gpu:{self._gpus[0]}" if self._gpus else "cpu",
            memory_mb=psutil.Process().memory_info().rss >> 20,
        )
        if self._working:
            detector, stream, scorer = self._working
            report.state = "running"
            report.model, report.runtime = scorer.model, scorer.runtime.name
            report.partitions = stream.partitions(self._settings.topics.posts)
            report.in_hand, report.outcomes = detector.in_hand, dict(detector.outcomes)
            report.timings = detector.timings.snapshot()
            report.done, report.stuck_s = report.timings.posts["model"], detector.stuck_s
            report.up_s, report.expired = report.timings.at - detector.timings.at, stream.expired
        return report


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
