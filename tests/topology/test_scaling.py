"""The scaling policy, alone and in the simulator, and what it is told. Time is passed in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topology.scaling.flow import PRECISION, Crew, Flow
from topology.scaling.policy import Plan, Seen, decide
from topology.scaling.simulator import STEP_S, World, our_rule, simulate
from topology.settings import ScalingSettings
from workers.streams.admin import Position

SETTINGS = ScalingSettings(latency_s=30, start_s=180, down_after_s=300)
MINUTE = 60 // STEP_S


def played(*spells, first=1, least=1, most=100, partitions=1200):
    """Each spell is minutes, and posts a second. A detector manages 100."""
    arriving = [rate for minutes, rate in spells for _ in range(minutes * MINUTE)]
    world = World(arriving, [100] * len(arriving), partitions, start_s=180)
    return simulate(world, our_rule(first, least, most, SETTINGS), first, goal_s=30)


def after(seconds, plan, **seen):
    seen = {"arriving": 100, "served": 100, "lag": 0, "age_s": 0, "running": 2, "partitions": 120} | seen
    for at_s in range(seconds):
        plan = decide(plan, Seen(at_s, **seen), 1, 50, SETTINGS)
    return plan


def test_the_simulator_keeps_a_queue_and_the_bill():
    world = World([200] * MINUTE + [0] * 3 * MINUTE, [100] * 4 * MINUTE, partitions=12, start_s=180)
    alone = simulate(world, lambda seen: 1, 1, goal_s=30)
    assert alone[:3] == pytest.approx((4 / 60, 0.5, 60))
    two = simulate(world, lambda seen: 2, 1, goal_s=30)
    assert (two.detectors.index(2) * STEP_S, two.gpu_hours) == pytest.approx((185, 475 / 3600))


def test_a_steady_feed_gets_just_enough_and_does_not_flap_at_zero_lag():
    assert set(played((180, 1000)).detectors[-120 * MINUTE :]) == {11}


def test_up_in_one_start_and_down_only_after_a_wait():
    detectors = played((40, 500), (20, 5000), (20, 500)).detectors
    assert detectors[40 * MINUTE] == detectors[64 * MINUTE + 3 * MINUTE] == 6
    assert min(detectors[44 * MINUTE : 65 * MINUTE]) >= 50


def test_a_slow_rise_is_met_before_any_post_is_late():
    steady = simulate(
        World(np.linspace(1000, 4000, 120 * MINUTE), [100] * 120 * MINUTE, 1200, 180),
        our_rule(10, 1, 100, SETTINGS),
        10,
        goal_s=30,
    )
    assert steady.late_share == 0
    assert steady.gpu_hours < 1.25 * 50


def test_down_to_zero_if_allowed_and_up_for_a_single_post():
    detectors = played((5, 50), (10, 0), (5, 0.01), least=0).detectors
    assert [detectors[minute * MINUTE] for minute in (9, 11, 17, 19)] == [1, 0, 0, 1]


def test_a_detector_that_would_not_lighten_the_busiest_is_not_added():
    assert played((60, 420), partitions=12).detectors[-1] == 6


@pytest.mark.parametrize("symptom", [{"held_back": True, "busy": 1.5}, {"busy": 0.9}])
def test_no_detector_is_added_for_a_slow_host_or_one_hot_partition(symptom):
    behind = {"arriving": 1000, "lag": 50_000, "age_s": 100}
    plan = after(600, Plan(2, capacity=100, is_measured=True), **behind, **symptom)
    assert (plan.wanted, plan.why) == (2, "held back")
    assert after(5, Plan(2), **behind, busy=2).wanted > 20


def test_capacity_is_not_judged_by_a_detector_that_has_just_come():
    crew, plan = Crew(), Plan(1)
    for at_s in range(30):  # It manages 1,000 a second, and the rate that is served trails by ten seconds.
        steady = crew.is_steady(at_s, ["one"])
        seen = Seen(at_s, 500, min(100 * at_s, 1000), 5000, 10, 1, 1, 12, steady=steady)
        plan = decide(plan, seen, 1, 12, SETTINGS)
        assert plan.wanted == 1
    assert plan.capacity == 1000


def test_being_busy_with_small_batches_is_no_reason_to_grow():
    assert after(600, Plan(2), busy=2).wanted == 2


amounts = st.floats(0, 1e7, allow_subnormal=False).map(lambda amount: round(amount, 3))


@given(
    st.lists(
        st.tuples(amounts, amounts, amounts, amounts, amounts, st.floats(0, 1), st.booleans()), max_size=20
    ),
    st.integers(0, 5),
    st.integers(0, 50),
    st.integers(1, 30),
)
def test_whatever_is_seen_the_bounds_hold_and_a_backlog_is_never_left_alone(steps, least, more, partitions):
    plan, at_s, most = Plan(1), 0, max(least + more, 1)
    for gap_s, *flow, busy, held_back in steps:
        seen = Seen(
            at_s := at_s + gap_s, *flow, plan.wanted, round(busy, 2) * plan.wanted, partitions, held_back
        )
        plan = decide(plan, seen, least, most, SETTINGS)
        assert min(max(least, seen.lag > 0), partitions) <= plan.wanted <= min(most, partitions)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1, max_size=200))
def test_the_age_of_the_backlog_is_that_of_its_oldest_unread_offset(steps):
    flow, arrived_at, high = Flow(), [], 0
    for at_s, (new, read) in enumerate(steps):
        arrived_at += [at_s] * new
        high, end = min(high + read, len(arrived_at)), len(arrived_at)
        reading = flow.read(at_s, {"busy": Position(high, end, end - high), "quiet": Position(7, 7, 0)})
        age_s = at_s - arrived_at[high] if high < end else 0
        assert age_s - PRECISION * at_s <= reading.age_s <= age_s
        assert reading.lag == end - high


def test_the_rates_are_those_of_the_last_seconds():
    flow = Flow()
    for at_s in range(100):
        end = 10 * at_s + 90 * max(at_s - 50, 0)
        reading = flow.read(at_s, {0: Position(4 * at_s, end, end - 4 * at_s)})
    assert reading[:2] == (100, 4)
