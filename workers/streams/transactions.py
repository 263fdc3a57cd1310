"""Writes outcomes, and the offsets of their events, in one Kafka transaction."""

from contextlib import suppress
from typing import Any

from kafka.errors import KafkaError

from workers.events import DeadLetter, Verdict
from workers.streams import clients
from workers.streams.base import Event
from workers.streams.membership import Settlement
from workers.streams.settings import KafkaSettings, TopicSettings

TIMEOUT_S = 20
MAX_LETTER_BYTES = clients.MAX_RECORD_BYTES - (64 << 10)


class Transactions:
    """One producer. Every method blocks, some for ever if the broker is gone.

    After any failure, close it and make another: it would carry the failed offsets into its next transaction.
    """

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, slot: int) -> None:
        self._topics = topics
        self._producer = clients.producer(
            kafka,
            transactional_id=kafka.transactional_id(slot),
            transaction_timeout_ms=TIMEOUT_S * 1000,
            max_block_ms=TIMEOUT_S * 1000,
            linger_ms=5,
        )
        try:
            self._producer.init_transactions()  # Fences the slot's last producer, and ends its transaction.
        except BaseException:
            self.close()
            raise

    def write(self, settlement: Settlement) -> None:
        self._producer.begin_transaction()
        sent = [
            self._send_verdict(outcome) if isinstance(outcome, Verdict) else self._send_letter(event, outcome)
            for event, outcomes in settlement.finished
            for outcome in outcomes
        ]
        self._producer.send_offsets_to_transaction(settlement.offsets, settlement.group)
        self._producer.flush()
        # `send` may hand back a failed future without spoiling the transaction, which would lose the post.
        for future in sent:
            future.get()
        self._producer.commit_transaction()

    def _send_verdict(self, verdict: Verdict) -> Any:
        return self._producer.send(
            self._topics.verdicts, verdict.model_dump_json().encode(), verdict.post_id.encode()
        )

    def _send_letter(self, event: Event, letter: DeadLetter) -> Any:
        notes = {"reason": letter.reason, "detail": letter.detail, "timestamp": event.timestamp_ms}
        notes |= event.source.model_dump()
        key, value = event.key, event.value
        headers = [(name, data or b"") for name, data in event.headers]
        if event.size + sum(len(name) + len(data) + 10 for name, data in headers) > MAX_LETTER_BYTES:
            key, value, headers = None, (value or b"")[:MAX_LETTER_BYTES], []
            notes["cut-from-bytes"] = event.size
        if key is None and value is None:
            value = b""  # kafka-python refuses a record with neither.
        headers += [(f"hoaxwatch.{name}", str(note).encode()) for name, note in notes.items()]
        return self._producer.send(self._topics.dead_letters, value, key, headers)

    def close(self) -> None:
        with suppress(KafkaError):
            self._producer.close(timeout=0)
