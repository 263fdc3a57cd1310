"""All that the supervisor asks of Kafka and tells Redis, on a thread where waiting delays no restart."""

import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple

import structlog
from kafka import TopicPartition
from redis import RedisError

from model.errors import HoaxwatchError
from topology.scaling.flow import Flow, Reading
from topology.service.status import Status
from topology.settings import Settings
from workers.streams.admin import Admin, Position
from workers.streams.history import History
from workers.view.store import Store

log = structlog.get_logger()

LOOK_EVERY_S = 0.5
RETENTION_EVERY_S = SHADOW_LOGS_EVERY_S = 30
STATUS_LIFETIME_S = 30
STALE_AFTER_S = 15
"""A call to a broker that has vanished may take longer than this to fail."""


class Sight(NamedTuple):
    at_s: float
    flow: Reading
    """Of the posts and the rescores together."""
    lag: int
    partitions: int
    """This and `lag` are of the posts alone."""


class Lookout:
    """Its attributes are for other threads."""

    def __init__(self, settings: Settings, admin: Admin) -> None:
        self.status: Status | None = None
        """What to publish."""
        self.has_redis = True
        self.retention_used: float | None = None
        self._settings, self._admin, self._store = settings, admin, Store(settings.redis)
        self._flow = Flow()
        self._sight: Sight | None = None
        self._retention_due = self._log_due = 0.0

    @property
    def sight(self) -> Sight | None:
        """None while Kafka is away."""
        sight = self._sight
        return sight if sight and time.monotonic() - sight.at_s < STALE_AFTER_S else None

    def watch(self, stopped: threading.Event) -> None:
        while not stopped.is_set():
            try:
                self._look()
            except Exception as error:  # Whatever the client raises, it must not stop the detectors.
                if self._sight:
                    log.warning("cannot read the lag; scaling waits", error=repr(error))
                self._sight = None
            if self.status and not stopped.is_set():
                self._publish(self.status)
            stopped.wait(LOOK_EVERY_S)

    def clear(self) -> None:
        if not self._settings.topics.shadow:
            with suppress(RedisError):
                self._store.clear_status()

    def _look(self) -> None:
        topics = self._settings.topics
        positions = {topic: self._admin.positions(topic) for topic in topics.inputs}
        now_s, posts = time.monotonic(), positions[topics.posts]
        flow = self._flow.read(now_s, {name: at for each in positions.values() for name, at in each.items()})
        self._sight = Sight(now_s, flow, sum(each.lag for each in posts.values()), len(posts))
        if now_s > self._retention_due:
            self._retention_due = now_s + RETENTION_EVERY_S
            with suppress(HoaxwatchError):
                self.retention_used = self._retention_used(posts)

    def _retention_used(self, posts: dict[TopicPartition, Position]) -> float | None:
        """By the records' own times, which are what retention goes by."""
        kafka, topics = self._settings.kafka, self._settings.topics
        if (kept_ms := int(self._admin.configuration(topics.posts).get("retention.ms", -1))) <= 0:
            return None
        furthest = sorted(posts, key=lambda each: posts[each].lag)[-3:]
        unread = {each.partition: posts[each][:2] for each in furthest if posts[each].high < posts[each].end}
        if not unread:
            return 0
        with closing(History(kafka, topics, topics.posts).within(unread)) as events:
            first = next(events, None)
        return (
            max(time.time() * 1000 - first.timestamp_ms, 0) / kept_ms
            if first and first.timestamp_ms > 0
            else 0
        )

    def _publish(self, status: Status) -> None:
        if not self._settings.topics.shadow:
            try:
                self._store.set_status(status.model_dump_json(), STATUS_LIFETIME_S)
                self.has_redis = True
            except RedisError:  # The indexer is the one to complain of that.
                self.has_redis = False
        elif time.monotonic() > self._log_due:
            self._log_due = time.monotonic() + SHADOW_LOGS_EVERY_S
            log.info("shadowing", lag=status.lag, posts_per_s=status.posts_per_s)
