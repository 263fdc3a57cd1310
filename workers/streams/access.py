"""Asks Kafka whether the service may do all that it needs to, without doing any of it."""

import time
from contextlib import closing, suppress

from kafka.errors import (
    InvalidTransactionTimeoutError,
    KafkaError,
    RetriableError,
    UnknownMemberIdError,
    for_code,
)

from workers.streams import clients
from workers.streams.admin import Admin
from workers.streams.settings import KafkaSettings, TopicSettings


def topic_problem(admin: Admin, topics: TopicSettings, topic: str) -> str | None:
    found = admin.describe(topic)
    error = for_code(found["error_code"]).__name__
    # Other commands write the posts and the reviews, and read the dead letters.
    needed = {topics.posts: ["READ"], topics.dead_letters: ["WRITE"], topics.reviews: ["READ"]}
    operations = needed.get(topic, ["READ", "WRITE"])
    if error == "UnknownTopicOrPartitionError":
        admin.create_missing(topic, only_ask=True)
        return None
    granted = [] if found["error_code"] else found["authorized_operations"]
    if missing := [operation for operation in operations if operation not in granted]:
        return f"lacks the permission {' and '.join(missing)}"
    if topic == topics.posts:
        return None
    if topic == topics.reviews:
        return reviews_problem(admin, topic)
    if "compact" in admin.configuration(topic).get("cleanup.policy", ""):
        return "is compacted, which keeps the last record and not the winner: set cleanup.policy=delete"
    return None


def reviews_problem(admin: Admin, topic: str) -> str | None:
    if admin.configuration(topic).get("cleanup.policy", "compact") != "compact":
        return "would lose reviews as they age: set cleanup.policy=compact"
    return "must have one partition" if len(admin.partitions(topic)) != 1 else None


def try_group(admin: Admin) -> None:
    """Leaving takes the permission that joining does, and changes nothing for one who never joined."""
    deadline = time.monotonic() + 15
    while True:
        try:
            with suppress(UnknownMemberIdError):
                admin.remove_members(["nobody"])
            return
        except RetriableError:  # A new cluster makes its group coordinator when first asked for it.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def transaction_problem(kafka: KafkaSettings, slot: int) -> str | None:
    """A real start would fence the live detector. The broker checks our permission before our timeout."""
    options = {"transactional_id": kafka.transactional_id(slot), "transaction_timeout_ms": -1}
    with closing(clients.producer(kafka, **options, max_block_ms=15_000)) as producer:
        try:
            producer.init_transactions()
        except KafkaError as error:
            if "AuthorizationFailed" in str(error):
                return "lacks the permission WRITE"
            if InvalidTransactionTimeoutError.__name__ not in str(error):
                return f"cannot start transactions (see the brokers' transaction.state.log settings): {error}"
    return None
