"""The snapshot that the supervisor leaves in Redis, and that `hoaxwatch status` shows."""

from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from workers.detector.timings import Stage, Timings

WINDOW_S = 10
BUSY = 0.8

Bottleneck = Stage | Literal["none", "no detector", "stalled"]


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
    state: Literal["pending", "starting", "running"] = "pending"
    host: str | None = None
    device: str | None = None
    model: str | None = None
    runtime: str | None = None
    partitions: list[int] = []
    in_hand: int = 0
    outcomes: dict[str, int] = {}
    expired: int = Field(0, exclude=True)
    memory_mb: int | None = None
    restarts: int = 0
    timings: Timings | None = Field(None, exclude=True)
    posts_per_s: float = 0
    model_busy: float = 0
    batch_size: float = 0
    stage_ms: dict[Stage, float] = {}


class IndexerReport(ActorReport):
    lag: int | None = None


class Status(BaseModel):
    time: datetime
    group: str
    lag: int | None
    expired: int
    posts_per_s: float
    bottleneck: Bottleneck
    detectors: list[DetectorReport]
    indexer: IndexerReport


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
        self._history.append(now)
        while now.at - self._history[0].at > WINDOW_S:
            self._history.popleft()
        then = self._history[0]
        if elapsed := now.at - then.at:
            posts = {stage: now.posts[stage] - then.posts[stage] for stage in now.posts}
            report.posts_per_s = round(posts["commit"] / elapsed, 1)
            report.model_busy = round(min((now.model_busy_s - then.model_busy_s) / elapsed, 1), 2)
            report.batch_size = round(posts["model"] / max(now.batches - then.batches, 1), 1)
            report.stage_ms = {
                stage: round(1000 * (now.seconds[stage] - then.seconds[stage]) / count, 1)
                for stage, count in posts.items()
                if count
            }
        return report


def summarise(
    group: str, lag: int | None, expired: int, detectors: Sequence[DetectorReport], indexer: IndexerReport
) -> Status:
    return Status(
        time=datetime.now(UTC),
        group=group,
        lag=lag,
        expired=expired,
        posts_per_s=round(sum(detector.posts_per_s for detector in detectors), 1),
        bottleneck=bottleneck(lag, detectors),
        detectors=list(detectors),
        indexer=indexer,
    )


def bottleneck(lag: int | None, detectors: Sequence[DetectorReport]) -> Bottleneck:
    """What holds the service back, if more than a second's posts are waiting."""
    working = [detector for detector in detectors if detector.partitions]
    if not working:
        return "no detector"
    if not lag or lag <= sum(detector.posts_per_s for detector in working):
        return "none"
    if any(detector.model_busy > BUSY for detector in working):
        return "model"
    spent = {stage: sum(each.stage_ms.get(stage, 0) for each in working) for stage in get_args(Stage)}
    spent["model"] += spent.pop("queue")
    slowest: Stage = max(spent, key=spent.__getitem__)
    return slowest if spent[slowest] else "stalled"
