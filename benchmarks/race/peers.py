"""hoaxwatch against its peers, in turn on the same posts."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.race.workloads import Workloads

PEERS = {"Quix Streams": "benchmarks.race.quix", "Ray Serve": "benchmarks.race.serve"}
PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
ROUNDS, RUN_S, LEAST_POSTS = 3, 3, 16
TIMED_POSTS = 100


def race(track, model, precision):
    """`precision` is the peers'."""
    tuning = [PYTHON, "-m", "benchmarks.race.plain", model, precision]
    choices = subprocess.check_output(tuning, text=True).splitlines()[-1]
    with ExitStack() as stack:
        ours = stack.enter_context(track.lane("hoaxwatch", model={"bundle": model}))
        peers = [
            stack.enter_context(
                track.lane(name, [PYTHON, "-m", program, precision, choices], model={"bundle": model})
            )
            for name, program in PEERS.items()
        ]
        lanes = [ours, *peers]
        runs = {name: rates(track, lanes, name) for name in Workloads.NAMES}
        runs["mediaeval"] = mediaeval(track, ours, peers, runs["distinct"])
        faster = max(peers, key=lambda lane: statistics.median(runs["distinct"][lane.name]))
        per_s = statistics.median(runs["distinct"][faster.name]) / 2
        return {
            "choices": json.loads(choices),
            "posts_per_s": runs,
            "latency": {"posts_per_s": round(per_s, 1), "peer": faster.name}
            | latency(track, [ours, faster], per_s),
            "idle_cores": idle_cores(lanes),
        }


def rates(track, lanes, workload):
    """A trial run tells how many posts each needs to be busy for a while."""
    trial = track.workloads.take(workload, LEAST_POSTS // 2)
    counts = {lane.name: max(round(RUN_S * lane.rate(trial)), LEAST_POSTS) for lane in lanes}
    found = {name: [] for name in counts}
    for number in range(ROUNDS):
        posts = track.workloads.take(workload, max(counts.values()))
        for lane in lanes[number:] + lanes[:number]:
            found[lane.name].append(round(lane.rate(posts[: counts[lane.name]]), 1))
    print(workload, found, flush=True)
    return found


def mediaeval(track, ours, peers, known):
    """One cold pass. The peers keep nothing between posts, so they get an even sample before and after it."""
    posts, found = track.workloads.mediaeval(), {}
    for lane in (*peers, ours, *reversed(peers)):
        every = (
            1 if lane is ours else int(len(posts) / max(2 * RUN_S * min(known[lane.name]), LEAST_POSTS)) or 1
        )
        found.setdefault(lane.name, []).append(round(lane.rate(posts[::every]), 1))
    print("mediaeval", found, flush=True)
    return found


def latency(track, lanes, per_s):
    """The median and p99 in milliseconds, with posts evenly spaced however late their verdicts are."""
    took, count = {lane.name: [] for lane in lanes}, TIMED_POSTS // 2
    for order in (lanes, lanes[::-1]):
        posts = track.workloads.take("distinct", count)
        for lane in order:
            took[lane.name] += [*lane.latencies(posts, np.arange(1, count + 1) / per_s)]
    found = {name: (1000 * np.percentile(each, (50, 99))).round().tolist() for name, each in took.items()}
    print("latency", found, flush=True)
    return found


def idle_cores(lanes, seconds=3):
    """What each takes from the others while it waits."""
    before = [lane.cpu_s() for lane in lanes]
    time.sleep(seconds)
    return {
        lane.name: round((lane.cpu_s() - then) / seconds, 2) for lane, then in zip(lanes, before, strict=True)
    }
