"""hoaxwatch against its peers: they run, then we do twice, then they do again."""

import json
import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.race.workloads import Workloads

PEERS = {"Quix Streams": "benchmarks.race.quix", "Ray Serve": "benchmarks.race.serve"}
PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
RUN_S, LEAST_POSTS, TIMED_POSTS = 4, 12, 50
LONGER = {"distinct": 2.5}


class Race:
    def __init__(self, track):
        self.rates, self.latencies = defaultdict(lambda: defaultdict(list)), defaultdict(list)
        self._track = track

    def run_workloads(self, lane):
        """Each in one go, with as many posts as keep the contestant busy for a while."""
        take = self._track.workloads.take
        self._track.warm_up(lane)
        for workload in Workloads.NAMES:
            known = self.rates[workload][lane.name] or [lane.rate(take(workload, LEAST_POSTS))]
            count = max(round(RUN_S * LONGER.get(workload, 1) * known[-1]), LEAST_POSTS)
            self._note(workload, lane, take(workload, count))

    def run_mediaeval(self, lane):
        """A peer keeps nothing between posts, so it gets an even sample."""
        posts, count = self._track.workloads.mediaeval(), max(RUN_S * self.top(lane), LEAST_POSTS)
        self._note("mediaeval", lane, posts[:: int(len(posts) / count) or 1] if lane.name in PEERS else posts)

    def run_schedule(self, lane, per_s):
        """The posts are evenly spaced, however late their verdicts are."""
        posts = self._track.workloads.take("distinct", TIMED_POSTS)
        self._track.warm_up(lane)
        self.latencies[lane.name] += [*lane.latencies(posts, np.arange(1, TIMED_POSTS + 1) / per_s)]

    def top(self, lane):
        return statistics.median(self.rates["distinct"][lane.name])

    def _note(self, workload, lane, posts):
        self.rates[workload][lane.name].append(rate := round(lane.rate(posts), 1))
        print(f"  {lane.name}, {workload}: {len(posts)} posts at {rate} a second", flush=True)


def race(track, model, precision):
    """`precision` is the peers'. They wait in between, as each takes minutes to compile. We do not: our idle
    service would cost them more than theirs cost us."""
    found, bundle = Race(track), {"bundle": model}
    choices = track.folder / f"choices-{model}-{precision}.json"
    with ExitStack() as stack:
        peers = []
        for name, program in PEERS.items():  # In turn, or one would choose its batch beside a compiler.
            command = [PYTHON, "-m", program, precision, choices]
            peers.append(stack.enter_context(track.lane(name, command, model=bundle)))
            track.warm_up(peers[-1])
        for lane in peers:
            found.run_workloads(lane)
            found.run_mediaeval(lane)
        faster = max(peers, key=found.top)
        found.run_schedule(faster, per_s := found.top(faster) / 2)
        with track.lane("hoaxwatch", model=bundle) as ours:
            found.run_workloads(ours)
            found.run_mediaeval(ours)
            for _ in range(2):
                found.run_schedule(ours, per_s)
            found.run_workloads(ours)
        found.run_schedule(faster, per_s)
        for lane in reversed(peers):
            found.run_workloads(lane)
            found.run_mediaeval(lane)
    ms = {
        name: (1000 * np.percentile(each, (50, 99))).round().tolist()
        for name, each in found.latencies.items()
    }
    print("  p50 and p99:", ms, flush=True)
    latency = {"posts_per_s": round(per_s, 1), "peer": faster.name} | ms
    return {"posts_per_s": found.rates, "latency": latency, "peers_choices": json.loads(choices.read_text())}
