"""Detectors that share a GPU, from JPEG bytes in memory to verdicts as JSON, with no cache."""

import asyncio
import hashlib
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import cache, partial

import numpy as np

from model.runtimes.choose import ModelSettings, load_scorer
from workers.detector.loop import Detector
from workers.detector.settings import BatchSettings
from workers.events import Source
from workers.images.base import Image
from workers.streams.base import Event


class Schedule:
    """A Stream of `count` posts that come `gap_s` apart, and the ImageLoader of their photos."""

    losses, stalled, deadline_s = 0, 0, 20

    def __init__(self, posts, count, gap_s, start):
        self._posts, self._due, self._read = posts, start + gap_s * np.arange(count), 0
        self.latencies = []

    @property
    def ended(self):
        return self._read == len(self._due)

    async def poll(self, limit):
        numbers = range(self._read, min(self._read + limit, self._due.searchsorted(time.monotonic())))
        self._read += len(numbers)
        await asyncio.sleep(0 if numbers else 0.002)
        return [*map(self._event, numbers)]

    def _event(self, number):
        post = {"id": number, "text": self._posts[number % len(self._posts)][0], "images": [str(number)]}
        return Event(Source(topic="posts", partition=0, offset=number), json.dumps(post).encode(), 0)

    @asynccontextmanager
    async def load(self, ref, *_):
        photo = self._posts[int(ref) % len(self._posts)][1]
        yield Image(photo, hashlib.sha256(photo).hexdigest())

    def owns(self, _):
        return True

    async def commit(self, finished):
        for event, (verdict,) in finished:
            assert '"modalities":["image","text"]' in verdict.model_dump_json()
            self.latencies.append(time.monotonic() - self._due[event.source.offset])


@cache
def uncached(locator, device):
    return load_scorer(ModelSettings(bundle=locator, cache_mb=0), device, threads=1)


def load(locator, device):
    uncached(locator, device)


def detect(locator, device, cores, *schedule):
    async def run():
        await Detector(stream, stream, [uncached(locator, device)], BatchSettings(), len(cores)).run()

    os.sched_setaffinity(0, cores)
    stream = Schedule(*schedule)
    asyncio.run(run())
    return stream.latencies


def serve(workers, model, posts, detectors, count, per_s=float("inf")):
    """Every post's latency. The detectors divide the cores and the posts, as with `detectors.gpus`."""
    shares, start = np.array_split(sorted(os.sched_getaffinity(0)), detectors), time.monotonic() + 0.5
    running = [
        worker.submit(detect, *model, cores.tolist(), posts, count // detectors, detectors / per_s, start)
        for worker, cores in zip(workers, shares, strict=False)
    ]
    return np.concatenate([each.result() for each in running])


@contextmanager
def detectors_of(bundle, posts, most, device="cuda"):
    """Gives `serve`, with its first three arguments."""
    model, spawn = (bundle.locator, device), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in range(most)]
        for loading in [worker.submit(load, *model) for worker in workers]:
            loading.result()
        yield partial(serve, workers, model, posts)
