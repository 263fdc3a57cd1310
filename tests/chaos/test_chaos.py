"""The short run, and proof that its checker can fail."""

import json
from collections import namedtuple

import pytest

from tests.chaos import faults
from tests.chaos.checker import check
from tests.chaos.run import run_chaos
from tests.chaos.world import World


@pytest.mark.timeout(900)
def test_half_of_the_faults_lose_and_double_nothing(servers, tiny, tmp_path):
    findings, events = run_chaos(World(tmp_path, tiny), seed=0, events=5000, faults=len(faults.FAULTS) // 2)
    assert events >= 5000
    assert findings.clean, findings


@pytest.mark.parametrize(("broken", "finding"), [("no-transactions", "doubled"), ("no-ledger", "lost")])
def test_the_checker_fails_when_the_product_is_broken_on_purpose(servers, tiny, tmp_path, broken, finding):
    world = World(tmp_path, tiny, brokers=1, detectors=1)
    world.switch_on(broken)
    with world.running():
        world.traffic.send({"id": "slow", "images": ["held"]}, partition=0)
        world.traffic.send({"id": "quick", "text": "a"}, partition=0)
        world.status_when(lambda status: status["detectors"][0]["outcomes"])
        faults.kill_a_detector_in_a_transaction(world, rng=None)
        findings, _ = world.findings()
    assert findings.counts()[finding], findings


Record = namedtuple(
    "Record", "value headers key topic partition offset timestamp", defaults=[None, "t", 0, 0, 0]
)
POST = Record(b'{"id": "1", "text": "a"}', [("expect", b"verdict")])


def test_the_checker_fails_on_a_healthy_dead_letter():
    notes = {"topic": b"t", "partition": b"0", "offset": b"0", "reason": b"crashed"}
    letter = Record(POST.value, [(f"hoaxwatch.{name}", note) for name, note in notes.items()])
    assert check([POST], [], [], [letter], {}).misjudged == [(("t", 0, 0), "crashed")]


def test_the_checker_fails_when_redis_differs():
    source = {"topic": "t", "partition": 0, "offset": 0}
    verdict = {"verdict": "fake", "cause": "new", "revision": 0, "source": source}
    topics = [POST], [], [Record(json.dumps(verdict), [])], []
    assert check(*topics, {"1": verdict}).clean
    for stored in ({}, {"1": verdict | {"verdict": "real"}}, {"1": verdict, "2": verdict}):
        assert check(*topics, stored).wrong_in_redis
