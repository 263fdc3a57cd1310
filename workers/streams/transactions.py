"""Writes outcomes, and the offsets of their events, in one Kafka transaction."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import structlog
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError

from workers.events import DeadLetter, Outcome, Verdict
from workers.streams import clients
from workers.streams.base import Event
from workers.streams.letters import Letter
from workers.streams.membership import Settlement
from workers.streams.settings import KafkaSettings, TopicSettings

log = structlog.get_logger()

TIMEOUT_S = 20
FRAMING_BYTES = 256


class Transactions:
    """One producer. Every method blocks, some for ever if the broker is gone.

    After any failure, close it and make another: it would carry the failed offsets into its next transaction.
    """

    def __init__(
        self, kafka: KafkaSettings, topics: TopicSettings, slot: int, limits: dict[str, int]
    ) -> None:
        """`limits` holds the largest batch that each output topic takes."""
        self._topics, self._limits = topics, limits
        batch_size = min(clients.BATCH_BYTES, *limits.values())
        self._producer = transactional_producer(kafka, kafka.transactional_id(slot), batch_size)

    def write(self, settlement: Settlement) -> None:
        self._producer.begin_transaction()
        sent = [self._send(event, outcome) for event, outcomes in settlement.finished for outcome in outcomes]
        commit(self._producer, sent, settlement.offsets, settlement.group)

    def _send(self, event: Event, outcome: Outcome) -> Any:
        verdicts, letters = self._topics.verdicts, self._topics.dead_letters
        if isinstance(outcome, Verdict):
            value, key = outcome.model_dump_json().encode(), outcome.post_id.encode()
            if len(value) + len(key) + FRAMING_BYTES <= self._limits[verdicts]:
                return self._producer.send(verdicts, value, key)
            outcome = DeadLetter(
                "too_large", f"its verdict of {len(value):,} bytes does not fit in {verdicts}"
            )
        if self._topics.shadow:
            log.warning("no verdict", **event.source.model_dump(), reason=outcome.reason)
            return None
        return self._producer.send(letters, *Letter.of(event, outcome).record(self._limits[letters]))

    def close(self) -> None:
        discard(self._producer)


def transactional_producer(kafka: KafkaSettings, transactional_id: str, batch_size: int) -> KafkaProducer:
    producer = clients.producer(
        kafka,
        transactional_id=transactional_id,
        transaction_timeout_ms=TIMEOUT_S * 1000,
        max_block_ms=TIMEOUT_S * 1000,
        linger_ms=5,
        retry_backoff_ms=10,  # A transaction that follows another at once is told to try again.
        batch_size=batch_size,
    )
    try:
        producer.init_transactions()  # Fences the last producer of this id, and ends its transaction.
    except BaseException:
        discard(producer)
        raise
    return producer


def commit(
    producer: KafkaProducer, sent: list[Any], offsets: Mapping[TopicPartition, OffsetAndMetadata], group: Any
) -> None:
    """End the transaction in which the futures `sent` were made."""
    producer.send_offsets_to_transaction(offsets, group)
    producer.flush()
    # `send` may hand back a failed future without spoiling the transaction, which would lose the post.
    for future in filter(None, sent):
        future.get()
    producer.commit_transaction()


def discard(producer: KafkaProducer) -> None:
    with suppress(KafkaError):
        producer.close(timeout=0)
