"""Our scaling policy against a lag-threshold rule like KEDA's, in the simulator.

Usage: python -m benchmarks.scaling [GOAL_S]

The rule is tuned on some seeds, to the fewest GPU-hours that leave no more posts late than our policy does.
Both are then run on other seeds. Our policy has the chart's default settings.
"""

import itertools
import math
import sys
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from topology.scaling.simulator import STEP_S, World, our_rule, simulate
from topology.settings import ScalingSettings

CAPACITY, PEAK, MOST, PARTITIONS, START_S, LINGER_S = 1000, 200, 240, 4800, 180, 60
TUNING_SEEDS, TRIAL_SEEDS = (0, 1), range(10, 20)
SYNC_S, TOLERANCE = 15, 0.1
AS_WELL = 0.001
"""The rule may leave this much more of the posts late, and still count as holding the goal as well."""


def daily(times):
    """Nights have a quarter of the peak."""
    return 0.625 - 0.375 * np.cos(2 * np.pi * times / 86400)


def spike(times):
    """A smaller feed, which at noon grows tenfold in a minute, for half an hour."""
    return daily(times) * np.interp(times - 43200, [0, 60, 1860, 2460], [0.1, 1, 1, 0.1])


SHAPES = {"a daily cycle": daily, "a day with a 10x spike": spike}


@cache
def world(shape, seed):
    """Arrivals wander by 3% over a minute, and capacity by 3% over an hour."""
    rng, times = np.random.default_rng(seed), np.arange(0, 86400, STEP_S)

    def wander(over_s):
        kept = math.exp(-STEP_S / over_s)
        return 1 + 0.03 * lfilter([math.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=len(times)))

    arriving = PEAK * CAPACITY * SHAPES[shape](times) * wander(60)
    return World(arriving.tolist(), (CAPACITY * wander(3600)).tolist(), PARTITIONS, START_S)


class LagRule(NamedTuple):
    """Lag over a threshold, through a HorizontalPodAutoscaler."""

    threshold_s: float
    """The lag for each replica, in seconds of its capacity."""
    window_s: int
    up: float
    """The most growth in 15 s, as a share, or else 4 pods."""
    down: float
    """The most shrinkage in a minute."""
    least: int

    def __str__(self):
        return (
            f"threshold {self.threshold_s:g} s, window {self.window_s} s, up {self.up:.0%} in 15 s, "
            f"down {self.down:.0%} a minute, minimum {self.least}"
        )

    def started(self, replicas):
        advice, sizes = deque([(0, replicas)]), deque([replicas], 60 // SYNC_S)

        def rule(seen):
            nonlocal replicas
            if seen.at_s % SYNC_S == 0:
                share = seen.lag / (self.threshold_s * CAPACITY)
                desired = replicas if abs(share / replicas - 1) <= TOLERANCE else math.ceil(share)
                while advice and advice[-1][1] <= desired:
                    advice.pop()
                advice.append((seen.at_s, desired))
                while advice[0][0] < seen.at_s - self.window_s:
                    advice.popleft()
                if desired > replicas:
                    replicas = min(desired, max(math.ceil(replicas * (1 + self.up)), replicas + 4), MOST)
                else:
                    replicas = min(max(advice[0][1], int(sizes[0] * (1 - self.down)), self.least), replicas)
                sizes.append(replicas)
            return replicas

        return rule


def run(rule, shape, seeds, goal_s):
    """The means of GPU-hours and of the share that is late. A rule of None is our policy."""
    outcomes = []
    for each in map(partial(world, shape), seeds):
        first = math.ceil(1.1 * each.arriving[0] / CAPACITY)
        if rule:
            first = max(first, rule.least)
            outcomes.append(simulate(each, rule.started(first), first, goal_s))
        else:  # Only Ray keeps a pod for a while after its work has gone.
            policy = our_rule(first, 1, MOST, ScalingSettings(latency_s=goal_s, start_s=START_S))
            outcomes.append(simulate(replace(each, linger_s=LINGER_S), policy, first, goal_s))
    return np.mean([outcome[:2] for outcome in outcomes], 0)


def main(goal_s=30):
    thresholds = [share * goal_s for share in (0.01, 0.03, 0.1, 0.2, 0.35, 0.5)]
    knobs = thresholds, (0, 60, 300, 3600), (0, 0.1, 1), (0.01, 0.03, 0.1, 1), (1, 12, 25, 60, 120, 180)
    grid, hours, late, holds = [LagRule(*each) for each in itertools.product(*knobs)], {}, {}, {}
    with ProcessPoolExecutor() as pool:
        for shape in SHAPES:
            tried = pool.map(partial(run, shape=shape, seeds=TUNING_SEEDS, goal_s=goal_s), grid, chunksize=20)
            hours[shape], late[shape] = np.array(list(tried)).T
            holds[shape] = late[shape] <= run(None, shape, TUNING_SEEDS, goal_s)[1] + AS_WELL
    at_full_speed = np.array([(rule.up, rule.down) == (1, 1) for rule in grid])
    as_shipped = at_full_speed & [(rule.window_s, rule.least) == (300, 1) for rule in grid]

    def best(costs, allowed):
        return grid[np.where(allowed, costs, np.inf).argmin()]

    print("| load | rule | GPU-hours | posts late | we save | its settings |")
    for shape in SHAPES:
        worlds = map(partial(world, shape), TRIAL_SEEDS)
        work = np.mean([np.divide(each.arriving, each.capacity).sum() for each in worlds]) * STEP_S / 3600
        ours, share = run(None, shape, TRIAL_SEEDS, goal_s)
        print(f"| {shape} | the work itself | {work:,.0f} |\n| | ours | {ours:,.0f} | {share:.1%} |")
        rules = {
            "the threshold, for the fewest late": best(late[shape], as_shipped),
            "also the window and the minimum": best(hours[shape], holds[shape] & at_full_speed),
            "also the speeds, for both loads": best(sum(hours.values()), np.all(list(holds.values()), 0)),
            "also the speeds, for this load": best(hours[shape], holds[shape]),
        }
        for name, rule in rules.items():
            theirs, share = run(rule, shape, TRIAL_SEEDS, goal_s)
            print(f"| | {name} | {theirs:,.0f} | {share:.1%} | {1 - ours / theirs:.0%} | {rule} |")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
