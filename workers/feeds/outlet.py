"""Writes posts, and the cursor that follows them, in one Kafka transaction."""

import asyncio
import random
import uuid
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Self

import structlog
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError
from pydantic import BaseModel, ValidationError

from model.errors import HoaxwatchError
from workers.feeds.cursor import Cursor
from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.feed import Record
from workers.streams.retries import persistently, raise_if_hopeless
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.streams.transactions import TIMEOUT_S, commit, discard, transactional_producer
from workers.threads import abandonable

log = structlog.get_logger()

RETRY_S = 1


class Bookmark(BaseModel):
    """The metadata of a committed offset of the posts topic, so that it ends with that topic."""

    bridge: str
    """Differs with each start."""
    transaction: int
    cursor: Cursor | None


def bookmark_group(kafka: KafkaSettings) -> str:
    return f"{kafka.group}.bluesky"


def saved_bookmark(kafka: KafkaSettings, topics: TopicSettings) -> Bookmark | None:
    group = bookmark_group(kafka)
    with closing(clients.consumer(kafka, group_id=group)) as consumer:
        saved = consumer.committed(
            TopicPartition(topics.posts, 0), metadata=True, timeout_ms=TIMEOUT_S * 1000
        )
    try:
        return Bookmark.model_validate_json(saved.metadata) if saved else None
    except ValidationError:
        raise HoaxwatchError(
            f"the consumer group '{group}' holds no cursor of the bridge's: delete it to start live"
        ) from None


class Outlet:
    """Use it as an async context manager, whose entry takes over from any earlier bridge."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings) -> None:
        self._kafka, self._topics = kafka, topics
        self._name = uuid.uuid4().hex[:12]
        self._transactions = 0
        self._saved: Bookmark | None = None

    @property
    def cursor(self) -> Cursor | None:
        """Kafka has every post up to here."""
        return self._saved.cursor if self._saved else None

    async def __aenter__(self) -> Self:
        self._batch_size = min(await abandonable(self._prepare_topic), clients.BATCH_BYTES)
        self._saved = await self._new_producer()
        await self.write([], self.cursor)  # Our name on the bookmark tells an earlier bridge to stop.
        return self

    async def __aexit__(self, *_: object) -> None:
        discard(self._producer)

    def _prepare_topic(self) -> int:
        """Gives the largest batch that it takes."""
        topic = self._topics.posts
        with closing(Admin(self._kafka, self._topics)) as admin, clients.explained(f"write to {topic}"):
            admin.create_missing(topic)
            return admin.record_limit(topic)

    async def _new_producer(self) -> Bookmark | None:
        """Gives what is saved, which is in doubt until a new producer has ended the last transaction."""
        name = f"{bookmark_group(self._kafka)}.{self._topics.posts}"
        self._producer = await persistently(
            partial(transactional_producer, self._kafka, name, self._batch_size)
        )
        return await persistently(partial(saved_bookmark, self._kafka, self._topics))

    async def write(self, records: Sequence[Record], cursor: Cursor | None) -> None:
        """Returns once Kafka has them, however long it is away."""
        self._transactions += 1
        bookmark = Bookmark(bridge=self._name, transaction=self._transactions, cursor=cursor)
        while not await self._try(records, bookmark):
            discard(self._producer)
            # Two bridges that came back at once would fence each other for ever.
            await asyncio.sleep(RETRY_S * random.uniform(1, 2))
            if (saved := await self._new_producer()) == bookmark:
                break  # Only the answer was lost.
            if saved not in (self._saved, None):
                raise HoaxwatchError(
                    f"another bridge has taken over {self._topics.posts}. "
                    "To run both, give each its own kafka.group"
                )
        self._saved = bookmark

    async def _try(self, records: Sequence[Record], bookmark: Bookmark) -> bool:
        try:
            async with asyncio.timeout(TIMEOUT_S):  # kafka-python's transaction calls have none of their own.
                await abandonable(partial(self._transact, self._producer, records, bookmark))
        except (KafkaError, TimeoutError) as error:
            raise_if_hopeless(error)
            log.warning("a transaction failed; keeping its posts for another", error=repr(error))
            return False
        return True

    def _transact(self, producer: KafkaProducer, records: Sequence[Record], bookmark: Bookmark) -> None:
        topic = self._topics.posts
        producer.begin_transaction()
        sent = [producer.send(topic, value, key, list(headers)) for value, key, headers in records]
        # The time stands in for the offset, so that no monitor takes this group for one that lags.
        place = OffsetAndMetadata(
            bookmark.cursor.time_us if bookmark.cursor else 0, bookmark.model_dump_json()
        )
        commit(producer, sent, {TopicPartition(topic, 0): place}, bookmark_group(self._kafka))
