"""The indexer, which keeps Redis equal to the winning verdicts of the topic."""

import threading
import time
from contextlib import closing
from typing import Any

import structlog
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import OffsetOutOfRangeError, RetriableError
from redis import RedisError

from workers.events import BadEvent, Verdict, parse_verdict
from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.view.settings import RedisSettings
from workers.view.store import Position, Store

log = structlog.get_logger()

BATCH = 1000


class Indexer:
    """Its position lives in Redis and moves with its writes, so an emptied Redis refills by itself."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, redis: RedisSettings) -> None:
        self.lag: int | None = None
        """Offsets of the verdicts topic that Redis has not seen. None while that is not known."""
        self.indexed = 0
        self._kafka, self._topics = kafka, topics
        self._store, self._address = Store(redis), redis.address
        self._stopping = threading.Event()
        self._position: Position | None = None  # What Redis held when the consumer last agreed with it.

    def stop(self) -> None:
        """`run` returns when it has caught up, or finds Redis away. Safe from any thread."""
        self._stopping.set()

    def run(self) -> None:
        quiet_until = 0.0
        while True:
            try:
                return self._follow()
            except (RedisError, RetriableError, clients.Unreachable) as error:
                self._position = self.lag = None
                if time.monotonic() >= quiet_until:
                    log.warning("cannot index; trying again", redis=self._address, error=str(error))
                    quiet_until = time.monotonic() + 30
                if self._stopping.wait(0.5):
                    return None

    def _follow(self) -> None:
        self._store.position()  # While Redis is away, spare Kafka the connections.
        with closing(Admin(self._kafka, self._topics)) as admin:
            self._topic_id = admin.topic_id(self._topics.verdicts)
        with closing(
            clients.consumer(self._kafka, fetch_max_wait_ms=500, auto_offset_reset="none")
        ) as consumer:
            while True:
                stopping = self._stopping.is_set()
                try:
                    self._step(consumer)
                except OffsetOutOfRangeError as error:
                    for partition, offset in error.args[0].items():
                        log.error(
                            "verdicts expired before Redis had them", **partition._asdict(), offset=offset
                        )
                    self._rewind(consumer, list(error.args[0]))
                if stopping and self._caught_up(consumer):
                    return

    def _step(self, consumer: KafkaConsumer) -> None:
        topic = self._topics.verdicts
        partitions = {TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()}
        position = self._store.position()
        if position != self._position or partitions != consumer.assignment():
            self._seek(consumer, partitions, position)
        if fetched := consumer.poll(500, max_records=BATCH):
            moved = {self._field(partition): records[-1].offset + 1 for partition, records in fetched.items()}
            verdicts = [
                each for records in fetched.values() for record in records if (each := _parse(record))
            ]
            self._position = position | moved if self._store.apply(verdicts, position, moved) else None
            self.indexed += len(verdicts)
        self.lag = sum(
            max((consumer.highwater(each) or 0) - (consumer.position(each, timeout_ms=0) or 0), 0)
            for each in partitions
        )

    def _seek(self, consumer: KafkaConsumer, partitions: set[TopicPartition], position: Position) -> None:
        consumer.assign(partitions)
        self._rewind(consumer, list(partitions))
        for partition in partitions:
            if (offset := position.get(self._field(partition))) is not None:
                consumer.seek(partition, offset)
        self._position = position

    def _rewind(self, consumer: KafkaConsumer, partitions: list[TopicPartition]) -> None:
        for partition, first in consumer.beginning_offsets(partitions, timeout_ms=10_000).items():
            consumer.seek(partition, first)

    def _caught_up(self, consumer: KafkaConsumer) -> bool:
        ends = consumer.end_offsets(list(consumer.assignment()), timeout_ms=2000)
        return all((consumer.position(each, timeout_ms=0) or 0) >= end for each, end in ends.items())

    def _field(self, partition: TopicPartition) -> str:
        # By id, not by name: the offsets of a topic that was deleted mean nothing in its successor.
        return f"{self._topic_id}:{partition.partition}"


def _parse(record: Any) -> tuple[Verdict, bytes] | None:
    try:
        return parse_verdict(record.value), record.value
    except BadEvent as bad:
        log.error("not a verdict", partition=record.partition, offset=record.offset, problem=str(bad))
        return None
