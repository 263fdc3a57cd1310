"""The snapshot that the supervisor leaves in Redis, and that `hoaxwatch status` shows."""

from collections import deque
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from topology.scaling.policy import Why
from workers.detector.timings import Stage, Timings
from workers.metrics import Readings

WINDOW_S = 10
BUSY = 0.8

Bottleneck = Stage | Literal["cpu", "none", "no detector", "stalled"]


class ActorReport(BaseModel):
    pid: int | None = None
    done: int = Field(0, exclude=True)
    """Posts scored, or verdicts indexed, by this process."""
    up_s: float = Field(0, exclude=True)
    """How long it has been ready for work."""
    stuck_s: float = Field(0, exclude=True)
    """How long its slowest call that ought to be quick has been running."""


class DetectorReport(ActorReport):
    slot: int
    state: Literal["pending", "starting", "running", "leaving"] = "pending"
    host: str | None = None
    node: str | None = Field(None, exclude=True)
    device: str | None = None
    model: str | None = None
    runtime: str | None = None
    partitions: list[int] = []
    in_hand: int = 0
    outcomes: dict[str, int] = {}
    counts: Readings = Field({}, exclude=True)
    memory_mb: int | None = None
    restarts: int = 0
    timings: Timings | None = Field(None, exclude=True)
    posts_per_s: float = 0
    model_busy: float = 0
    cores_busy: float = 0
    batch_size: float = 0
    stage_ms: dict[Stage, float] = {}

    @property
    def busy(self) -> float:
        """At most. Its Python runs on one core, so with one core in use it may be at its limit."""
        return max(self.model_busy, min(self.cores_busy, 1))


class IndexerReport(ActorReport):
    lag: int | None = None


class ScalingStatus(BaseModel):
    wanted: int
    why: Why
    most: int
    goal_s: float
    arriving_per_s: float
    capacity_per_s: float


class RolloutStatus(BaseModel):
    state: Literal["done", "rolling", "rolled back"] = "done"
    model: str | None = None
    why: str | None = None


class Status(BaseModel):
    time: datetime
    group: str
    lag: int | None
    lag_s: float | None
    retention_used: float | None
    expired: int
    posts_per_s: float
    bottleneck: Bottleneck
    scaling: ScalingStatus
    rollout: RolloutStatus
    detectors: list[DetectorReport]
    indexer: IndexerReport
    has_redis: bool = Field(True, exclude=True)


class Rates:
    """Fills in one detector's rates and means, over its last WINDOW_S seconds."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._history = deque[Timings]()

    def fill(self, report: DetectorReport) -> DetectorReport:
        if report.pid != self._pid:
            self._pid, self._history = report.pid, deque()
        if (now := report.timings) is None:
            return report
        if not self._history or now.at > self._history[-1].at:
            self._history.append(now)
        while now.at - self._history[0].at > WINDOW_S:
            self._history.popleft()
        then = self._history[0]
        if elapsed := now.at - then.at:
            posts = {stage: now.posts[stage] - then.posts[stage] for stage in now.posts}
            report.posts_per_s = round(posts["commit"] / elapsed, 1)
            report.model_busy = round(min((now.model_busy_s - then.model_busy_s) / elapsed, 1), 2)
            report.cores_busy = round((now.cpu_s - then.cpu_s) / elapsed, 2)
            report.batch_size = round(posts["model"] / max(now.batches - then.batches, 1), 1)
            report.stage_ms = {
                stage: round(1000 * (now.seconds[stage] - then.seconds[stage]) / count, 1)
                for stage, count in posts.items()
                if count
            }
        return report


def bottleneck(lag: int | None, detectors: Sequence[DetectorReport]) -> Bottleneck:
    """What holds the service back, if more than a second's posts are waiting."""
    working = [detector for detector in detectors if detector.partitions]
    if not working:
        return "no detector" if detectors or lag else "none"
    if not lag or lag <= sum(detector.posts_per_s for detector in working):
        return "none"
    if any(detector.model_busy > BUSY for detector in working):
        return "model"
    if any(detector.cores_busy > BUSY for detector in working):
        return "cpu"
    spent = {stage: sum(each.stage_ms.get(stage, 0) for each in working) for stage in get_args(Stage)}
    spent["model"] += spent.pop("queue")
    slowest: Stage = max(spent, key=spent.__getitem__)
    return slowest if spent[slowest] else "stalled"
