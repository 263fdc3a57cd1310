"""Reads what a topic holds, outside any consumer group."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime

from kafka import OffsetSpec

from model.errors import HoaxwatchError
from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.base import Event
from workers.streams.settings import KafkaSettings, TopicSettings

SILENCE_S = 30


@dataclass(frozen=True)
class Period:
    """From `since`, up to but not including `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, time: datetime) -> bool:
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)


class History:
    """One topic, up to where it ended when this was made. So each pass over it sees the same records."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, topic: str) -> None:
        self._kafka, self._topic = kafka, topic
        with closing(Admin(kafka, topics)) as admin, clients.explained(f"read {topic}"):
            self._ends = admin.offsets(admin.partitions(topic), OffsetSpec.LATEST)

    def read(self, since: datetime | None = None) -> Iterator[Event]:
        """Every committed record, skipping most of those from before `since`."""
        with (
            clients.explained(f"read {self._topic}"),
            closing(clients.consumer(self._kafka, fetch_max_wait_ms=20)) as consumer,
        ):
            left = {partition: end for partition, end in self._ends.items() if end}
            consumer.assign(list(left))
            if since and left:
                at = dict.fromkeys(left, max(int(since.timestamp() * 1000), 0))
                for partition, found in consumer.offsets_for_times(at).items():
                    consumer.seek(partition, found.offset if found else left[partition])
            heard = time.monotonic()
            while left:
                for partition, records in consumer.poll(20, max_records=2000).items():
                    yield from (Event.of(record) for record in records if record.offset < left[partition])
                    heard = time.monotonic()
                done = [each for each in left if (consumer.position(each, timeout_ms=0) or 0) >= left[each]]
                consumer.pause(*done)
                left = {partition: end for partition, end in left.items() if partition not in done}
                if time.monotonic() - heard > SILENCE_S:
                    raise HoaxwatchError(f"cannot read {self._topic}: Kafka has stopped answering")
