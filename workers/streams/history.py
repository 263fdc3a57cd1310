"""Reads what a topic holds, outside any consumer group."""

import heapq
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from kafka import OffsetSpec, TopicPartition

from model.errors import HoaxwatchError
from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.base import Event
from workers.streams.settings import KafkaSettings, TopicSettings

SILENCE_S = 30
READ_AHEAD = 1000


@dataclass(frozen=True)
class Period:
    """From `since`, up to but not including `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, time: datetime) -> bool:
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)


Spans = dict[int, tuple[int, int]]
"""By partition, a first offset and the one after the last."""


class History:
    """One topic, up to where it ended when this was made. So each pass over it sees the same records."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, topic: str) -> None:
        self._kafka, self._topics, self._topic = kafka, topics, topic
        self._ends = self._offsets(OffsetSpec.LATEST)

    def _offsets(self, at: int) -> dict[int, int]:
        with closing(Admin(self._kafka, self._topics)) as admin, clients.explained(f"read {self._topic}"):
            found = admin.offsets(admin.partitions(self._topic), at)
        return {each.partition: offset for each, offset in found.items()}

    def _reaching(self, time: datetime) -> dict[int, int]:
        found = self._offsets(max(int(time.timestamp() * 1000), 0))
        return {each: end if found[each] < 0 else min(found[each], end) for each, end in self._ends.items()}

    def spans(self, period: Period) -> Spans:
        """From the first record that is as late as each end of the period."""
        starts = self._reaching(period.since) if period.since else self._offsets(OffsetSpec.EARLIEST)
        ends = self._reaching(period.until) if period.until else self._ends
        return {partition: (starts[partition], end) for partition, end in ends.items()}

    def read(self, since: datetime | None = None) -> Iterator[Event]:
        """Every committed record, skipping most of those from before `since`."""
        return self.within(self.spans(Period(since)))

    def within(self, spans: Spans) -> Generator[Event]:
        """The committed records, each partition's in order, merged by their times."""
        with (
            clients.explained(f"read {self._topic}"),
            closing(clients.consumer(self._kafka, fetch_max_wait_ms=20)) as consumer,
        ):
            lanes = Lanes(consumer, self._topic, spans)
            yield from heapq.merge(*map(lanes.of, sorted(spans)), key=lambda event: event.timestamp_ms)


class Lanes:
    """One consumer, read as an iterator for each partition."""

    def __init__(self, consumer: Any, topic: str, spans: Spans) -> None:
        self._consumer, self._topic = consumer, topic
        self._ends = {TopicPartition(topic, each): end for each, (start, end) in spans.items() if start < end}
        self._read = {partition: deque[Event]() for partition in spans}
        consumer.assign(list(self._ends))
        for each in self._ends:
            consumer.seek(each, spans[each.partition][0])

    def of(self, partition: int) -> Iterator[Event]:
        read = self._read[partition]
        while True:
            deadline = time.monotonic() + SILENCE_S
            while not read and TopicPartition(self._topic, partition) in self._ends:
                if time.monotonic() > deadline:
                    raise HoaxwatchError(f"cannot read {self._topic}: Kafka has stopped answering")
                self._poll()
            if not read:
                return
            yield read.popleft()

    def _poll(self) -> None:
        consumer = self._consumer
        for each in self._ends:
            (consumer.pause if len(self._read[each.partition]) >= READ_AHEAD else consumer.resume)(each)
        for each, records in consumer.poll(20, max_records=10 * READ_AHEAD).items():
            self._read[each.partition] += (Event.of(one) for one in records if one.offset < self._ends[each])
        for each, end in list(self._ends.items()):
            if (consumer.position(each, timeout_ms=0) or 0) >= end:
                consumer.pause(each)
                del self._ends[each]
