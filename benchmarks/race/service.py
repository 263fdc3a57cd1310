"""The service by itself: what it costs beside the network, and what a second detector adds."""

import json
import os
import statistics
import time
import timeit
from functools import partial

import psutil

from benchmarks.race.steps import large_convolution
from benchmarks.race.track import pin
from model.runtimes.choose import ModelSettings, load_scorer
from tests import made_up, tiny_models
from tests.support import eventually
from topology.processes import usable_cores
from workers.detector.settings import BatchSettings
from workers.view.store import Store

POSTS, ROUNDS = 10_000, 3


def overhead(track):
    """Milliseconds of CPU for a post, by process, with a network so small that it is nearly free."""
    labelled = made_up.labelled_posts(track.folder / "labelled", images=120)
    with (
        tiny_models.bundle(tiny_models.mfcan(track.folder), labelled, track.folder / "tiny") as bundle,
        track.lane("hoaxwatch", model={"bundle": bundle.locator}) as lane,
    ):
        found = {}
        track.warm_up(lane)
        for name, image in {"text": None, "text and a download": track.workloads.mediaeval()[0][1]}.items():
            # Each post fetches the image under an address of its own, and finds its features cached.
            runs = [
                cost(
                    lane,
                    [
                        (text, image and f"{image}?{n}")
                        for n, (text, _) in enumerate(track.workloads.take("text only", POSTS))
                    ],
                )
                for _ in range(ROUNDS)
            ]
            found[name] = {key: round(statistics.median(run[key] for run in runs), 3) for key in runs[0]}
            found[name]["network"] = network_ms(bundle, track.workloads.take("text only", POSTS))
            print(name, runs, flush=True)
        return found


def network_ms(bundle, posts):
    """The CPU time of the network by itself, in full batches."""
    scorer = load_scorer(ModelSettings(bundle=bundle.locator), "cpu", usable_cores())
    prepared, size = [scorer.prepare(text) for text, _ in posts], BatchSettings().max_size
    start = time.process_time()
    for first in range(0, len(posts), size):
        scorer.score(prepared[first : first + size])
    return round(1000 * (time.process_time() - start) / len(posts), 3)


def cost(lane, posts):
    store = Store(lane.settings.redis)
    status = json.loads(eventually(store.status))
    detector, indexer = (psutil.Process(each["pid"]) for each in (status["detectors"][0], status["indexer"]))

    def clocks():
        return {
            "detector": sum(detector.cpu_times()[:2]),
            "indexer": sum(indexer.cpu_times()[:2]),
            "all": lane.cpu_s(),
        }

    before, rate = clocks(), lane.rate(posts)
    last = [str(lane.sent - 1 - each) for each in range(lane.settings.topics.partitions)]
    eventually(lambda: store.count(last) == len(last))
    return {name: 1000 * (now - before[name]) / len(posts) for name, now in clocks().items()} | {
        "posts_per_s": rate
    }


def scaling(track, model="mfcan-compact", posts_each=96):
    """One detector on one core, and two on two. The servers and this program share those cores each time."""
    every, beside = os.sched_getaffinity(0), [*track.processes, psutil.Process()]
    found = {name: {"1": [], "2": []} for name in ("detectors", "convolution")}
    convolutions = {count: large_convolution("int8", count) for count in (1, 2)}
    for count in (1, 2, 2, 1):
        detectors = {"min": count, "max": count, "cpus": 1, "gpus": 0}
        with track.lane("hoaxwatch", model={"bundle": model}, detectors=detectors) as lane:
            while not is_shared_evenly(lane, count):
                track.warm_up(lane)
            pin([*beside, *lane.processes()], sorted(every)[:count])
            rates = [lane.rate(track.workloads.take("distinct", count * posts_each)) for _ in range(ROUNDS)]
            pin(beside, every)
        found["detectors"][str(count)] += [round(each, 1) for each in rates[1:]]  # The first is a warm-up.
        for threads, request in convolutions.items():
            seconds = timeit.timeit(partial(request.infer, share_outputs=True), number=50)
            found["convolution"][str(threads)].append(round(50 / seconds, 1))
    print(found, flush=True)
    return found


def is_shared_evenly(lane, count):
    detectors = json.loads(Store(lane.settings.redis).status() or "{}").get("detectors", [])
    shares = [len(each.get("partitions", [])) for each in detectors]
    return shares == [lane.settings.topics.partitions // count] * count
