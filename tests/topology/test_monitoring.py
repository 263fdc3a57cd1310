"""The probes, the exposition and the drift. Time is passed in."""

import time
from datetime import UTC, datetime

import pytest

from model.errors import HoaxwatchError
from tests.support import fetch, scrape
from topology.local.servers import free_port
from topology.monitoring.drift import Drift
from topology.monitoring.server import monitored
from topology.monitoring.service import Vitals
from topology.service.status import Status
from topology.settings import MonitoringSettings
from workers import metrics
from workers.metrics import Meter


def status(lag=5, state="running", wanted=1):
    scaling = {"why": "demand", "most": 4, "goal_s": 30, "arriving_per_s": 1, "capacity_per_s": 1}
    return Status(
        **dict.fromkeys(("lag_s", "retention_used", "expired", "posts_per_s"), 0),
        time=datetime.now(UTC),
        group="g",
        lag=lag,
        bottleneck="none",
        scaling=scaling | {"wanted": wanted},
        rollout={},
        detectors=[{"slot": 0, "state": state, "partitions": [0] * (state == "running")}] * wanted,
        indexer={},
    )


@pytest.mark.parametrize(
    ("now", "commits", "seconds", "is_ready", "is_live"),
    [
        (status(), 1, 900, True, True),
        (status(lag=0), 0, 900, True, True),
        (status(lag=0, wanted=0), 0, 900, True, True),
        (status(), 0, 100, False, True),
        (status(), 0, 900, False, False),
        (status(state="pending"), 0, 900, False, True),
        (status(lag=None), 0, 900, False, True),
    ],
)
def test_the_probes_follow_progress(now, commits, seconds, is_ready, is_live):
    vitals, counts = Vitals(), Meter()
    for ago_s in range(seconds, -1, -10):
        counts.add(metrics.POSTS, amount=commits or ago_s == seconds)
        vitals.note(now, counts, time.monotonic() - ago_s)
    assert (vitals.why_unready() is None, vitals.why_stuck() is None) == (is_ready, is_live)


def test_what_is_served():
    vitals, counts, settings = Vitals(), Meter(), MonitoringSettings(port=free_port())
    for size in (1, 3, 4, 9999):
        counts.observe(metrics.BATCH_SIZE, size)
    with monitored(settings, metrics.OF_THE_SERVICE, vitals):
        answers = [fetch(settings.port, path) for path in ("/healthz", "/readyz", "/")]
        assert [(code, text[:8]) for code, text in answers] == [
            (200, "ok\n"),
            (503, "starting"),
            (404, "try /met"),
        ]
        assert "hoaxwatch_detectors_max" not in scrape(settings.port)
        vitals.note(status(), counts, time.monotonic() - 100)
        assert fetch(settings.port, "/healthz") == (503, "the supervisor has not turned for 60 s\n")
        found = scrape(settings.port)
        with pytest.raises(HoaxwatchError, match="cannot listen"), monitored(settings, [], vitals):
            pass
    sizes = [
        found[f"hoaxwatch_batch_size_{end}"] for end in ("bucket 1.0", "bucket 4.0", "bucket +Inf", "sum")
    ]
    assert sizes == [1, 3, 4, 10007]
    assert (found["hoaxwatch_lag_events"], found["hoaxwatch_dead_letters_total crashed"]) == (5, 0)


def test_drift_rises_when_the_scores_change_and_not_with_their_number():
    drift, totals, found = Drift(0, [0, 0]), [0, 0], []
    for minute, new in enumerate([(8, 2)] * 600 + [(800, 200)] * 600 + [(200, 800)] * 60 + [(0, 0)] * 120):
        totals = [old + more for old, more in zip(totals, new, strict=True)]
        found.append(drift.after(60 * minute, totals))
    assert max(found[:1200]) < 1e-9
    assert (found[1259], found[-1]) == pytest.approx((0.52, 0), abs=0.03)
