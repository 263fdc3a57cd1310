"""kafka-python's clients, with the defaults that would lose or double posts overridden in one place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from model.errors import HoaxwatchError
from workers.streams.settings import KafkaSettings

MAX_RECORD_BYTES = 8 << 20
"""What the output topics accept: room for any verdict, and for a dead letter well beyond a post's limit."""


def consumer(kafka: KafkaSettings, **options: Any) -> KafkaConsumer:
    return KafkaConsumer(
        **kafka.client(),
        **{"auto_offset_reset": "earliest"} | options,
        isolation_level="read_committed",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        metadata_max_age_ms=30_000,  # How soon added partitions are noticed.
        metrics_enabled=False,
    )


def producer(kafka: KafkaSettings, **options: Any) -> KafkaProducer:
    return KafkaProducer(
        **kafka.client(),
        **options,
        allow_auto_create_topics=False,
        max_request_size=MAX_RECORD_BYTES,
        batch_size=256 << 10,
        metrics_enabled=False,
    )


def admin(kafka: KafkaSettings) -> KafkaAdminClient:
    return reach(kafka, lambda: KafkaAdminClient(**kafka.client(), request_timeout_ms=10_000))


def reach(kafka: KafkaSettings, connect: Callable[[], Any]) -> Any:
    try:
        return connect()
    except (KafkaTimeoutError, OSError) as error:
        raise HoaxwatchError(
            f"cannot reach Kafka at {kafka.bootstrap_servers}: set HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS, "
            "or start a broker with `hoaxwatch local`"
        ) from error


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn Kafka's refusals into a message."""
    try:
        yield
    except KafkaError as error:
        raise HoaxwatchError(f"cannot {doing}: {error}") from error
