"""Plays arrivals against a scaling rule, as a fluid, with pods that take their time to start."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topology.scaling.policy import Plan, Seen, decide, worth
from topology.settings import ScalingSettings

STEP_S = 5

Rule = Callable[[Seen], int]
"""Gives the number of detectors that it wants. It is asked at every step."""


@dataclass(frozen=True)
class World:
    arriving: Sequence[float]
    """Posts a second, at each step."""
    capacity: Sequence[float]
    """Of one detector, likewise."""
    partitions: int
    start_s: float
    """A pod is paid for while it starts."""
    linger_s: float = 0
    """And for this long after its detector has gone."""


class Outcome(NamedTuple):
    gpu_hours: float
    late_share: float
    """Of the posts, those that waited longer than the goal."""
    worst_s: float
    detectors: list[int]
    """Running, at each step."""


def our_rule(first: int, least: int, most: int, settings: ScalingSettings) -> Rule:
    plan = Plan(first)

    def rule(seen: Seen) -> int:
        nonlocal plan
        plan = decide(plan, seen, least, most, settings)
        return plan.wanted

    return rule


def simulate(world: World, rule: Rule, running: int, goal_s: float) -> Outcome:
    starting = deque[float]()
    arrived, done, detectors, paid_s = [0.0], [0.0], [], 0.0
    for step, (arriving, capacity) in enumerate(zip(world.arriving, world.capacity, strict=True), 1):
        now_s = step * STEP_S
        arrived.append(arrived[-1] + arriving * STEP_S)
        done.append(min(done[-1] + worth(running, world.partitions) * capacity * STEP_S, arrived[-1]))
        detectors.append(running)
        paid_s += (running + len(starting)) * STEP_S

        served, lag = (done[-1] - done[-2]) / STEP_S, arrived[-1] - done[-1]
        # Small batches cost more for each post, so a detector at a quarter of its capacity looks half busy.
        busy = (running * served / capacity) ** 0.5
        age_s = now_s - _time_of(done[-1], arrived) if lag else 0
        wanted = rule(Seen(now_s, arriving, served, lag, age_s, running, busy, world.partitions))

        starting += [now_s + world.start_s] * (wanted - running - len(starting))
        while starting and running + len(starting) > wanted:
            starting.pop()
        paid_s += max(running - wanted, 0) * world.linger_s
        running = min(running, wanted)
        while starting and starting[0] <= now_s:
            starting.popleft()
            running += 1

    times = np.arange(len(arrived)) * STEP_S
    finished = np.array([_time_of(count * (1 - 1e-12), done) for count in arrived])
    waits = (finished - times)[1:]
    late_share = np.average(waits > goal_s, weights=world.arriving)
    return Outcome(paid_s / 3600, float(late_share), float(waits.max()), detectors)


def _time_of(count: float, totals: list[float]) -> float:
    """When the totals, of which there is one for each step, passed `count`."""
    step = bisect_right(totals, count)
    if step == len(totals):
        return step * STEP_S
    return (step - (totals[step] - count) / (totals[step] - totals[step - 1])) * STEP_S
