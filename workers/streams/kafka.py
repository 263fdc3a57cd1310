"""The Kafka stream: reads as a member of the group, and commits in transactions."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Self

import structlog
from kafka.errors import AuthorizationError, KafkaError

from workers.streams.admin import Admin
from workers.streams.base import Event, Finished
from workers.streams.membership import Membership, Settlement
from workers.streams.retries import persistently, raise_if_hopeless, refusal
from workers.streams.settings import KafkaSettings, TopicSettings
from workers.streams.transactions import TIMEOUT_S, Transactions
from workers.threads import abandonable

log = structlog.get_logger()


class KafkaStream:
    """A Stream. Use it as an async context manager, whose exit leaves the group."""

    ended = False

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, slot: int) -> None:
        self._kafka, self._topics, self._slot = kafka, topics, slot
        self._consumer_thread = ThreadPoolExecutor(1, "consumer")
        self._committing = asyncio.Lock()

    async def __aenter__(self) -> Self:
        self._limits = await persistently(self._record_limits)
        await self._new_producer()
        self._membership = await persistently(partial(Membership, self._kafka, self._topics, self._slot))
        return self

    def _record_limits(self) -> dict[str, int]:
        with closing(Admin(self._kafka, self._topics)) as admin:
            return {each: admin.record_limit(each) for each in self._topics.outputs}

    async def __aexit__(self, *_: object) -> None:
        self._transactions.close()
        await asyncio.wrap_future(self._consumer_thread.submit(self._membership.close))
        self._consumer_thread.shutdown()

    @property
    def losses(self) -> int:
        return self._membership.losses

    @property
    def expired(self) -> int:
        return self._membership.expired

    def partitions(self, topic: str) -> list[int]:
        return [owned.partition for owned in self._membership.partitions if owned.topic == topic]

    def owns(self, event: Event) -> bool:
        return self._membership.owns(event)

    async def poll(self, limit: int) -> list[Event]:
        try:
            events = await asyncio.wrap_future(self._consumer_thread.submit(self._membership.read, limit))
        except AuthorizationError as error:
            raise refusal(error) from error
        if self._membership.has_advanced and not self._committing.locked():
            await self._try_commit([])
        return events

    def note_attempts(self, event: Event, attempts: int) -> None:
        self._membership.note_attempts(event, attempts)

    async def commit(self, finished: Sequence[Finished]) -> None:
        while not await self._try_commit(finished):  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def _try_commit(self, finished: Sequence[Finished]) -> bool:
        """False while the group is rebalancing."""
        async with self._committing:
            settlement = self._membership.settle(finished)
            if settlement and settlement.offsets:
                await self._write_or_rewind(settlement)
        return settlement is not None

    async def _write_or_rewind(self, settlement: Settlement) -> None:
        try:
            async with asyncio.timeout(TIMEOUT_S):  # kafka-python's transaction calls have none of their own.
                await abandonable(partial(self._transactions.write, settlement))
        except (KafkaError, TimeoutError) as error:
            raise_if_hopeless(error)
            log.warning("a transaction failed; going back to the last commit", error=repr(error))
            self._transactions.close()
            # In this order: only a new producer settles whether the transaction went through after all.
            await self._new_producer()
            self._membership.rewind()

    async def _new_producer(self) -> None:
        self._transactions = await persistently(
            partial(Transactions, self._kafka, self._topics, self._slot, self._limits)
        )
