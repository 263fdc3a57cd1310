"""Waiting for Kafka to come back, unless what it refuses would be refused for ever."""

import asyncio
from collections.abc import Callable

import structlog
from kafka.errors import (
    AuthorizationError,
    KafkaError,
    MessageSizeTooLargeError,
    OffsetMetadataTooLargeError,
    RecordListTooLargeError,
)

from model.errors import HoaxwatchError
from workers.streams.clients import Unreachable
from workers.threads import abandonable

log = structlog.get_logger()


HOPELESS = (
    AuthorizationError,
    MessageSizeTooLargeError,
    OffsetMetadataTooLargeError,
    RecordListTooLargeError,
)
"""Refusals that would meet every retry."""


async def persistently[T](connect: Callable[[], T]) -> T:
    while True:
        try:
            return await abandonable(connect)
        except (KafkaError, Unreachable) as error:
            raise_if_hopeless(error)
            log.warning("Kafka is not ready; trying again", error=str(error))
            await asyncio.sleep(1)


def raise_if_hopeless(error: Exception) -> None:
    if isinstance(error, HOPELESS):
        raise refusal(error) from error


def refusal(error: Exception) -> HoaxwatchError:
    return HoaxwatchError(f"Kafka refuses us: {error}. `hoaxwatch check` may say more")
