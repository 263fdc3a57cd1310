"""Every metric, declared once. docs/monitoring.md is generated from these."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from workers.detector.timings import Stage
from workers.events import ImageStatus, Reason, Verdict

Readings = dict[tuple[str, str], float]
"""By a metric's name and the value of its label. A histogram has a count for each bucket, and its `sum`."""


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    meaning: str
    label: str = ""
    values: Sequence[str] = ()
    """Of the label. They start at zero, or Prometheus would miss each one's first increase."""
    buckets: Sequence[float] = ()


class Meter(Readings):
    """Totals that only grow, cheap enough for each post. One thread adds, and any may `copy`."""

    def add(self, metric: Metric, value: str = "", amount: float = 1) -> None:
        self[metric.name, value] = self.get((metric.name, value), 0) + amount

    def observe(self, metric: Metric, size: float) -> None:
        self.add(metric, str(bisect_left(metric.buckets, size)))
        self.add(metric, "sum", size)


def by_bucket(metric: Metric, readings: Readings) -> list[float]:
    """The last is for what is past them all."""
    return [readings.get((metric.name, str(number)), 0) for number in range(len(metric.buckets) + 1)]


STAGES, MODALITIES = get_args(Stage), ("image", "text")
KINDS = get_args(Verdict.model_fields["verdict"].annotation)

POSTS = Metric("posts_total", "counter", "Events whose outcome was committed.")
VERDICTS = Metric("verdicts_total", "counter", "Verdicts.", "verdict", KINDS)
REVIEWED = Metric("reviewed_total", "counter", "Those that a review decided.", "verdict", ("fake", "real"))
DEAD_LETTERS = Metric("dead_letters_total", "counter", "Dead letters.", "reason", get_args(Reason))
IMAGES = Metric(
    "images_total",
    "counter",
    "Images, by their [status](images.md#statuses).",
    "status",
    get_args(ImageStatus),
)
LATENCY = Metric(
    "latency_seconds",
    "histogram",
    "From a record's timestamp to the commit of its outcome.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600),
)
STAGE_SECONDS = Metric(
    "stage_seconds_total", "counter", "Time in each stage, summed over posts.", "stage", STAGES
)
STAGE_POSTS = Metric("stage_posts_total", "counter", "Posts that have passed each stage.", "stage", STAGES)
BATCH_SIZE = Metric("batch_size", "histogram", "Posts in a batch.", buckets=[2**power for power in range(10)])
MODEL_BUSY = Metric("model_busy_seconds_total", "counter", "Time in the model, summed over detectors.")
CACHE_HITS = Metric(
    "cache_hits_total", "counter", "Images and texts whose features were known.", "modality", MODALITIES
)
CACHE_MISSES = Metric("cache_misses_total", "counter", "Those that were encoded.", "modality", MODALITIES)
SCORES = Metric("p_fake", "histogram", "Scores.", buckets=[tenth / 10 for tenth in range(1, 10)])
DRIFT = Metric(
    "score_drift",
    "gauge",
    "The share of the last 15 minutes' scores (200 at least) that would have to move to match the day's.",
)
EXPIRED = Metric("expired_total", "counter", "Offsets that retention removed before they were read.")
RESTARTS = Metric(
    "restarts_total", "counter", "Actors that died or hung.", "actor", ("detector", "indexer", "reviser")
)

LAG = Metric("lag_events", "gauge", "Offsets of the posts topic with no committed outcome.")
LAG_SECONDS = Metric(
    "lag_seconds", "gauge", "How long the oldest unread event has waited, at most since the start."
)
GOAL = Metric("latency_goal_seconds", "gauge", "The setting `scaling.latency_s`.")
RETENTION = Metric(
    "retention_used_ratio", "gauge", "The age of the oldest unread record, over its topic's `retention.ms`."
)
ARRIVING = Metric("arriving_per_second", "gauge", "Offsets that arrive.")
CAPACITY = Metric("capacity_per_second", "gauge", "Offsets that one detector is known to manage.")
DETECTORS = Metric("detectors", "gauge", "Detectors.", "state", ("pending", "starting", "running", "leaving"))
DETECTORS_MAX = Metric("detectors_max", "gauge", "The most that the settings and the partitions allow.")
BOTTLENECK = Metric("bottleneck", "gauge", "1 for the [bottleneck](running.md#status).", "stage")
MODELS = Metric("model_detectors", "gauge", "Detectors that run each model.", "model")
ROLLOUT = Metric(
    "rollout",
    "gauge",
    "1 for the state of the last change of model.",
    "state",
    ("done", "rolling", "rolled back"),
)
INDEXER_LAG = Metric("indexer_lag_events", "gauge", "Offsets of the verdicts topic that are not in Redis.")
REACHABLE = Metric("reachable", "gauge", "1 if the supervisor can reach it.", "server", ("kafka", "redis"))

OF_THE_SERVICE = [each for each in list(globals().values()) if isinstance(each, Metric)]

BRIDGED = Metric(
    "bridge_events_total", "counter", "The feed's events.", "outcome", ("written", "filtered_out", "bad")
)
BRIDGE_BEHIND = Metric(
    "bridge_behind_seconds", "gauge", "The age of the saved cursor, or else of the bridge."
)

OF_THE_BRIDGE = [BRIDGED, BRIDGE_BEHIND]
