"""The reviews topic: writing it, and keeping a book equal to it."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import structlog
from kafka import OffsetSpec, TopicPartition
from kafka.errors import RetriableError
from pydantic import ValidationError

from model.errors import HoaxwatchError, describe
from model.matching.meaning import Meanings
from workers.reviews.book import Book
from workers.reviews.review import Review
from workers.streams import clients
from workers.streams.access import reviews_problem
from workers.streams.admin import Admin
from workers.streams.feed import Record, send
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.threads import in_background

log = structlog.get_logger()

BATCH = 256
"""Posts wait while a batch goes into the book."""
PATIENCE_S = 10


def prepare_topic(kafka: KafkaSettings, topics: TopicSettings) -> None:
    with closing(Admin(kafka, topics)) as admin, clients.explained(f"use {topics.reviews}"):
        admin.create_missing(topics.reviews)
        if problem := reviews_problem(admin, topics.reviews):
            raise HoaxwatchError(f"the topic {topics.reviews} {problem}")


def publish(reviews: Iterable[Review], kafka: KafkaSettings, topics: TopicSettings) -> int:
    """Returns their number once Kafka has them all."""
    records = (Record(each.model_dump_json().encode(), each.id.encode()) for each in reviews)
    return send(records, kafka, topics, topics.reviews)


def withdraw(review_ids: Iterable[str], kafka: KafkaSettings, topics: TopicSettings) -> None:
    send((Record(None, each.encode()) for each in review_ids), kafka, topics, topics.reviews)


def changes_in(records: Iterable[Any]) -> Iterator[tuple[int, str, Review | None]]:
    """The offset, the id, and the review or None, of each of kafka-python's records."""
    for record in records:
        name = (record.key or b"").decode(errors="replace")
        try:
            review = None if record.value is None else Review.model_validate_json(record.value)
        except ValidationError as error:
            log.error("not a review", offset=record.offset, problem=describe(error))
            continue
        if review and review.id != name:
            log.error("a review's key is not its id", offset=record.offset)
        else:
            yield record.offset, name, review


class Follower:
    """A book that follows the topic on a thread of its own. It is caught up by the time that it is made."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, meanings: Meanings | None = None) -> None:
        self._kafka, self._topics = kafka, topics
        self._book = Book(meanings)
        self._stopping, self._moved = threading.Event(), threading.Condition()
        self._consumer, self._partition = clients.consumer(kafka), TopicPartition(topics.reviews, 0)
        self._consumer.assign([self._partition])
        try:
            end = self._consumer.end_offsets([self._partition], timeout_ms=10_000)[self._partition]
            while self._book.position < end:
                self._read()
        except BaseException:
            self._consumer.close()
            raise
        self._following = in_background(self._follow)

    @property
    def book(self) -> Book:
        """Raises if it can no longer be kept up to date."""
        if self._following.done():
            with clients.explained(f"read {self._topics.reviews}"):
                self._following.result()
        return self._book

    def reach(self, position: int) -> None:
        """Waits, within reason, until the book has all that lies before `position`."""
        with self._moved:
            self._moved.wait_for(lambda: self._book.position >= position, PATIENCE_S)

    def catch_up(self) -> None:
        with (
            closing(Admin(self._kafka, self._topics)) as admin,
            clients.explained(f"read {self._topics.reviews}"),
        ):
            self.reach(admin.offsets([self._partition], OffsetSpec.LATEST)[self._partition])

    def close(self) -> None:
        self._stopping.set()

    def _follow(self) -> None:
        with closing(self._consumer):
            while not self._stopping.is_set():
                try:
                    self._read()
                except RetriableError:
                    time.sleep(0.2)

    def _read(self) -> None:
        records = self._consumer.poll(500, max_records=BATCH).get(self._partition, [])
        self._book.apply({name: review for _, name, review in changes_in(records)})
        with self._moved:
            self._book.position = (
                self._consumer.position(self._partition, timeout_ms=0) or self._book.position
            )
            self._moved.notify_all()


@contextmanager
def followed(kafka: KafkaSettings, topics: TopicSettings) -> Iterator[Follower]:
    """For a command."""
    prepare_topic(kafka, topics)
    with clients.explained(f"read {topics.reviews}"):
        follower = Follower(kafka, topics)
    with closing(follower):
        yield follower
