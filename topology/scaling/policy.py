"""The scaling policy: a pure function of what was seen, and of what it remembered.

Lag alone cannot tell just enough detectors from far too many, since it is zero with both. So the need is
the arrival rate over a detector's measured capacity, and the backlog only adds to that.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from topology.settings import ScalingSettings

FULL_FROM_S = 2
"""With a backlog this old the batches are full, so what a busy detector does is all that it can."""
IDLE_BELOW = 0.5
SURPRISE = 0.2
"""A sudden rise by this share is to be met within the goal: by spare capacity, or by a queue."""
LEAST_SPARE = 0.04
SURGE = 3
"""While posts queue, a jump in the rate counts this many times over, as it is likely to go on."""
RATE_OVER_S, TREND_OVER_S, CAPACITY_OVER_S = 15, 600, 30

Why = Literal["starting", "demand", "backlog", "holding", "held back", "idle"]


class Seen(NamedTuple):
    """Rates are in offsets a second."""

    at_s: float
    arriving: float
    served: float
    lag: float
    age_s: float
    """Of the oldest unread post."""
    running: int
    busy: float
    """The sum of the running detectors' busy shares."""
    partitions: int
    held_back: bool = False
    """Whether they are waiting for an image host or the broker."""
    steady: bool = True
    """Whether `served` is the work of just these detectors. After one has come or gone, it is not."""


@dataclass(frozen=True)
class Plan:
    wanted: int
    why: Why = "starting"
    at_s: float | None = None
    rate: float = 0
    slow_rate: float = 0
    """It trails a steady trend by TREND_OVER_S."""
    capacity: float = 0
    """Of one detector."""
    is_measured: bool = False
    """Else the capacity is only a lower bound, since small batches keep a detector busy too."""
    needs: tuple[tuple[float, int], ...] = ()
    """The recent ones with their times, each lower than the one before."""


def decide(plan: Plan, seen: Seen, least: int, most: int, settings: ScalingSettings) -> Plan:
    plan = _learn(plan, seen)
    need, why = _need(plan, seen, settings)
    most = min(most, seen.partitions)
    recent = [each for each in plan.needs if each[0] > seen.at_s - settings.down_after_s and each[1] > need]
    wanted = min(max(recent[0][1] if recent else need, least), most)
    why = "holding" if wanted > max(need, least) else why
    return replace(plan, wanted=wanted, why=why, needs=(*recent, (seen.at_s, need)))


def _learn(plan: Plan, seen: Seen) -> Plan:
    if plan.at_s is None:
        plan = replace(plan, needs=((seen.at_s, plan.wanted),))
    elapsed = math.inf if plan.at_s is None else seen.at_s - plan.at_s

    def smoothed(old: float, new: float, over_s: float) -> float:
        return new + (old - new) * math.exp(-elapsed / over_s)

    capacity, is_measured = plan.capacity, plan.is_measured
    if seen.steady and seen.busy and seen.served:
        shown = seen.served / seen.busy
        if seen.age_s < FULL_FROM_S or _is_held_back(seen):
            capacity = max(capacity, smoothed(capacity or shown, shown, CAPACITY_OVER_S))
        else:
            capacity, is_measured = smoothed(capacity if is_measured else shown, shown, CAPACITY_OVER_S), True
    return replace(
        plan,
        at_s=seen.at_s,
        rate=smoothed(plan.rate, seen.arriving, RATE_OVER_S),
        slow_rate=smoothed(plan.slow_rate, seen.arriving, TREND_OVER_S),
        capacity=capacity,
        is_measured=is_measured,
    )


def _is_held_back(seen: Seen) -> bool:
    """Posts wait although most detectors are idle, as when one partition has them all."""
    return seen.held_back or (seen.age_s >= FULL_FROM_S and seen.busy < IDLE_BELOW * seen.running)


def _need(plan: Plan, seen: Seen, settings: ScalingSettings) -> tuple[int, Why]:
    if not (seen.arriving or seen.lag):
        return 0, "idle"
    present = max(plan.wanted, 1)
    if not (seen.running and plan.capacity):
        return present, "starting"
    if _is_held_back(seen):
        return present, "held back"

    # A detector that is asked for now is of use only after `start_s`, so all is reckoned for that time.
    goal_s, start_s = settings.latency_s, settings.start_s
    rate, trend = plan.rate, max(plan.rate - plan.slow_rate, 0) / TREND_OVER_S
    if seen.age_s >= FULL_FROM_S:
        rate += SURGE * max(seen.arriving - rate, 0)
    spare = max(SURPRISE - goal_s / start_s, LEAST_SPARE)
    demand = rate * (1 + spare) + min(trend * start_s, SURPRISE * rate)
    surplus = worth(present, seen.partitions) * plan.capacity - rate
    backlog = max(seen.lag, seen.age_s * plan.rate) - surplus * start_s
    too_many = max(backlog - rate * goal_s / 2, 0)
    need = _fewest_worth((demand + too_many / max(goal_s, start_s)) / plan.capacity, seen.partitions)
    if not plan.is_measured:
        need = min(need, present)
    if seen.age_s > goal_s / 2:
        need = max(need, min(present, seen.running))
    return need, "backlog" if too_many or seen.age_s > goal_s / 2 else "demand"


def worth(detectors: int, partitions: int) -> float:
    """The one with the most partitions falls behind first, so 7 on 12 partitions are worth no more than 6."""
    return partitions / math.ceil(partitions / detectors) if detectors else 0


def _fewest_worth(need: float, partitions: int) -> int:
    return math.ceil(partitions / max(partitions // max(need, 1), 1))
