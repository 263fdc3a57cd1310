"""Puts posts, reviews and requests to score again into their topics."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from model.errors import HoaxwatchError
from workers.events import Post
from workers.posts.decoder import OURS, encoded
from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.settings import KafkaSettings, TopicSettings

MAX_UNACKNOWLEDGED_BYTES = 32 << 20


class Record(NamedTuple):
    value: bytes | None
    key: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()


def record_of(post: Post) -> Record:
    return Record(encoded(post), post.id.encode(), [OURS])


def paced[T](items: Iterable[T], rate: float | None) -> Iterator[T]:
    """The items on a fixed schedule of `rate` a second, or flat out."""
    start = time.monotonic()
    for index, item in enumerate(items):
        if rate:
            time.sleep(max(start + index / rate - time.monotonic(), 0))
        yield item


def feed(posts: Iterable[Post], kafka: KafkaSettings, topics: TopicSettings) -> int:
    """Returns their number once Kafka has them all."""
    return send(map(record_of, posts), kafka, topics, topics.posts)


def send(records: Iterable[Record], kafka: KafkaSettings, topics: TopicSettings, topic: str) -> int:
    with closing(Admin(kafka, topics)) as admin:
        admin.create_missing(topic)
    failures: list[Exception] = []
    sent = unacknowledged = 0
    with clients.explained(f"write to {topic}"):
        producer = clients.producer(kafka, linger_ms=5, delivery_timeout_ms=40_000)
        try:
            for value, key, headers in records:
                producer.send(topic, value, key, list(headers)).add_errback(failures.append)
                sent += 1
                unacknowledged += len(value or b"")
                if unacknowledged > MAX_UNACKNOWLEDGED_BYTES:  # The producer's own buffer has no bound.
                    producer.flush()
                    unacknowledged = 0
                if failures:
                    break
            producer.flush()
        finally:
            producer.close(timeout=5)
    if failures:
        raise HoaxwatchError(
            f"stopped after {sent:,} records, as Kafka did not take {len(failures):,}: {failures[0]}"
        )
    return sent
