"""Writes outcomes, and the offsets of their events, in one Kafka transaction."""

from contextlib import suppress
from typing import Any

import structlog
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
        self._producer = clients.producer(
            kafka,
            transactional_id=kafka.transactional_id(slot),
            transaction_timeout_ms=TIMEOUT_S * 1000,
            max_block_ms=TIMEOUT_S * 1000,
            linger_ms=5,
            retry_backoff_ms=10,  # A transaction that follows another at once is told to try again.
            batch_size=min(clients.BATCH_BYTES, *limits.values()),
        )
        try:
            self._producer.init_transactions()  # Fences the slot's last producer, and ends its transaction.
        except BaseException:
            self.close()
            raise

    def write(self, settlement: Settlement) -> None:
        self._producer.begin_transaction()
        sent = [self._send(event, outcome) for event, outcomes in settlement.finished for outcome in outcomes]
        self._producer.send_offsets_to_transaction(settlement.offsets, settlement.group)
        self._producer.flush()
        # `send` may hand back a failed future without spoiling the transaction, which would lose the post.
        for future in filter(None, sent):
            future.get()
        self._producer.commit_transaction()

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
        with suppress(KafkaError):
            self._producer.close(timeout=0)
