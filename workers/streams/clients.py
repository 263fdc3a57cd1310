"""kafka-python's clients, with the defaults that would lose or double posts overridden in one place."""

import logging
import queue
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError, SaslAuthenticationFailedError
from pydantic import SecretStr

from model.errors import HoaxwatchError
from workers.streams.settings import KafkaSettings

MAX_RECORD_BYTES = 8 << 20
"""What the output topics accept: room for any verdict, and for a dead letter well beyond a post's limit."""
BATCH_BYTES = 256 << 10


class Unreachable(HoaxwatchError):
    """No broker answered, or none let us in."""


def consumer(kafka: KafkaSettings, **options: Any) -> KafkaConsumer:
    return KafkaConsumer(
        **_connection(kafka) | {"auto_offset_reset": "earliest"} | options,
        isolation_level="read_committed",
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        metadata_max_age_ms=30_000,  # How soon added partitions are noticed.
        metrics_enabled=False,
    )


def producer(kafka: KafkaSettings, **options: Any) -> KafkaProducer:
    return KafkaProducer(
        **_connection(kafka) | {"batch_size": BATCH_BYTES} | options,
        allow_auto_create_topics=False,
        max_request_size=MAX_RECORD_BYTES,
        metrics_enabled=False,
    )


def admin(kafka: KafkaSettings) -> KafkaAdminClient:
    """Raises Unreachable."""
    # kafka-python raises a timeout whatever went wrong, and tells the cause to its log alone.
    complaints = queue.SimpleQueue[logging.LogRecord]()
    network_log, listener = logging.getLogger("kafka.net"), QueueHandler(complaints)
    network_log.addHandler(listener)
    try:
        return KafkaAdminClient(**_connection(kafka), request_timeout_ms=10_000)
    except (KafkaTimeoutError, SaslAuthenticationFailedError, OSError) as error:
        said = " ".join([str(error), *(complaints.get().getMessage() for _ in range(complaints.qsize()))])
        raise Unreachable(
            f"cannot reach Kafka at {kafka.bootstrap_servers}: {_advice(said, kafka)}"
        ) from error
    finally:
        network_log.removeHandler(listener)


def _advice(said: str, kafka: KafkaSettings) -> str:
    by_symptom = {
        "mismatch": "its certificate is for another name than the one in kafka.bootstrap_servers",
        "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted: check kafka.ca_file",
        "_ALERT_": "it refuses the TLS handshake: check kafka.cert_file",
        # It told its version and hung up. The reason that it gave with its last breath is often dropped.
        "broker_version=(": "it refuses the login: check kafka.username, password and sasl_mechanism",
    }
    return next(
        (advice for symptom, advice in by_symptom.items() if symptom in said),
        "check HOAXWATCH_KAFKA__BOOTSTRAP_SERVERS and kafka.security_protocol "
        f"({kafka.security_protocol}), or start a broker with `hoaxwatch local`",
    )


def _connection(kafka: KafkaSettings) -> dict[str, Any]:
    return {
        "bootstrap_servers": kafka.bootstrap_servers.split(","),
        "bootstrap_timeout_ms": int(kafka.connect_timeout_s * 1000),
        "client_id": "hoaxwatch",
        "reconnect_backoff_max_ms": 2000,
        "security_protocol": kafka.security_protocol,
        "ssl_context": _tls(kafka) if kafka.uses_tls else None,
        "sasl_mechanism": kafka.sasl_mechanism,
        "sasl_plain_username": kafka.username,
        "sasl_plain_password": _revealed(kafka.password),
    }


def _tls(kafka: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=kafka.ca_file)
        if kafka.cert_file:
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(kafka.cert_file, kafka.key_file, _revealed(kafka.key_password))
    except OSError as error:
        raise HoaxwatchError(
            f"cannot load kafka.ca_file, cert_file or key_file as PEM, or key_password is wrong: {error}"
        ) from error
    return context


def _revealed(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn Kafka's refusals into a message."""
    try:
        yield
    except KafkaError as error:
        raise HoaxwatchError(f"cannot {doing}: {error}") from error
