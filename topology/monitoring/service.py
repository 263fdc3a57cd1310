"""The service's metrics and probes, from the supervisor's snapshots."""

import time
from collections import Counter

from topology.monitoring.drift import Drift
from topology.service.status import Status
from workers import metrics
from workers.metrics import Meter, Readings, by_bucket

SILENT_S = 60
"""The supervisor turns four times a second, unless Ray does not answer."""
UNREADY_AFTER_S, STUCK_AFTER_S = 60, 600


class Vitals:
    """A `Watched`. It has nothing to say of the supervisor until the first `note`."""

    def __init__(self) -> None:
        self._readings: Readings = {}
        self._status: Status | None = None
        self._drift: Drift | None = None
        self._noted_at = self._progress_at = self._blameless_at = time.monotonic()

    def note(self, status: Status, counts: Readings, now_s: float) -> None:
        if not status.lag or counts.get((metrics.POSTS.name, "")) != self._readings.get(
            (metrics.POSTS.name, "")
        ):
            self._progress_at = self._blameless_at = now_s
        elif not any(each.state == "running" for each in status.detectors):
            self._blameless_at = now_s  # A restart brings no GPU.
        scores = by_bucket(metrics.SCORES, counts)
        if self._drift is None or status.rollout.state == "rolling":  # Another model has other scores.
            self._drift = Drift(now_s, scores)
        readings = Meter(counts | _gauges(status))
        readings.add(metrics.DRIFT, amount=self._drift.after(now_s, scores))
        self._readings, self._status, self._noted_at = readings, status, now_s

    def readings(self) -> Readings:
        return self._readings

    def why_stuck(self) -> str | None:
        if self._status and time.monotonic() - self._noted_at > SILENT_S:
            return f"the supervisor has not turned for {SILENT_S} s"
        if self._noted_at - self._blameless_at > STUCK_AFTER_S:
            return f"posts wait and detectors run, but nothing was committed for {STUCK_AFTER_S} s"
        return None

    def why_unready(self) -> str | None:
        if (status := self._status) is None:
            return "starting"
        if status.lag is None:
            return "Kafka is away"
        if status.scaling.wanted and not any(each.partitions for each in status.detectors):
            return "no detector is at work"
        if self._noted_at - self._progress_at > UNREADY_AFTER_S:
            return f"posts wait, but nothing was committed for {UNREADY_AFTER_S} s"
        return self.why_stuck()


def _gauges(status: Status) -> Readings:
    scaling, gauges = status.scaling, Meter()
    for metric, amount in [
        (metrics.LAG, status.lag),
        (metrics.LAG_SECONDS, status.lag_s),
        (metrics.RETENTION, status.retention_used),
        (metrics.GOAL, scaling.goal_s),
        (metrics.ARRIVING, scaling.arriving_per_s),
        (metrics.CAPACITY, scaling.capacity_per_s),
        (metrics.DETECTORS_MAX, scaling.most),
        (metrics.INDEXER_LAG, status.indexer.lag),
    ]:
        if amount is not None:
            gauges.add(metric, amount=amount)
    for model, count in Counter(each.model for each in status.detectors).items():
        if model:
            gauges.add(metrics.MODELS, model, count)
    for detector in status.detectors:
        gauges.add(metrics.DETECTORS, detector.state)
    gauges.add(metrics.BOTTLENECK, status.bottleneck)
    gauges.add(metrics.ROLLOUT, status.rollout.state)
    gauges.add(metrics.REACHABLE, "kafka", status.lag is not None)
    gauges.add(metrics.REACHABLE, "redis", status.has_redis)
    return gauges
