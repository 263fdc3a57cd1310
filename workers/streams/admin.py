"""What is done to Kafka from outside the detectors: topics, the group's start, its lag, and fencing."""

import time
from datetime import datetime
from typing import Any, NamedTuple

import structlog
from kafka import IsolationLevel, OffsetAndMetadata, OffsetSpec, TopicPartition
from kafka.admin import ConfigResource, MemberToRemove
from kafka.errors import (
    CoordinatorNotAvailableError,
    NoError,
    RetriableError,
    TopicAlreadyExistsError,
    for_code,
)

from model.errors import HoaxwatchError
from workers.streams import clients
from workers.streams.ledger import Ledger
from workers.streams.membership import SESSION_TIMEOUT_S, client_id
from workers.streams.settings import POSTS, KafkaSettings, TopicSettings

log = structlog.get_logger()

KAFKAS_RECORD_LIMIT = 1 << 20


class Position(NamedTuple):
    """The group's, in one partition."""

    high: int
    """All below it has been read."""
    end: int
    lag: int
    """The offsets that have no committed outcome."""


class Admin:
    """Every method blocks."""

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings) -> None:
        self._kafka, self._topics = kafka, topics
        self._client = clients.admin(kafka)

    def close(self) -> None:
        self._client.close()

    def create_missing(self, *names: str, only_ask: bool = False) -> None:
        topics = self._topics
        with clients.explained(f"create {', '.join(names)}"):
            missing = sorted(set(names) - set(self._client.list_topics()))
            if topics.posts in missing and topics.posts != POSTS:
                # Made empty, a misspelt input would look like a healthy service on a quiet day.
                raise HoaxwatchError(f"the posts topic '{topics.posts}' does not exist: check topics.posts")
            if not missing:
                return
            layout = {
                "num_partitions": topics.partitions,
                "replication_factor": topics.replication
                or min(3, len(self._client.describe_cluster()["brokers"])),
            }
            configs = {
                "cleanup.policy": "delete",
                "retention.ms": str(int(topics.retention_days * 86_400_000)),
                "min.insync.replicas": "2" if layout["replication_factor"] >= 3 else "1",
            }
            # What comes out of a post is larger than the post.
            roomy = {"max.message.bytes": str(clients.MAX_RECORD_BYTES)}
            wanted: dict[str, dict[str, Any]] = {
                name: layout | {"configs": configs | ({} if name == POSTS else roomy)} for name in missing
            }
            if reviews := wanted.get(topics.reviews):
                for_ever = {"cleanup.policy": "compact", "retention.ms": "-1"}
                reviews |= {"num_partitions": 1, "configs": configs | for_ever}
            for result in self._client.create_topics(wanted, validate_only=only_ask, raise_errors=False)[
                "topics"
            ]:
                if (error := for_code(result["error_code"])) not in (
                    NoError,
                    RetriableError,
                    TopicAlreadyExistsError,
                ):
                    raise error(result["error_message"])
            if only_ask:
                return
            self._client.wait_for_topics(missing)
        for name, made in wanted.items():
            kept = "for ever" if name == topics.reviews else f"{topics.retention_days:g} days"
            log.info(
                "created a topic",
                topic=name,
                partitions=made["num_partitions"],
                replicas=layout["replication_factor"],
                kept=kept,
            )

    def describe(self, topic: str) -> dict[str, Any]:
        return dict(self._client.describe_topics([topic])[0])

    def partitions(self, topic: str) -> list[TopicPartition]:
        found = self.describe(topic)
        if (error := for_code(found["error_code"])) is not NoError:
            raise error(f"check that {topic} exists (`hoaxwatch run` creates it), and that we may use it")
        return [TopicPartition(topic, each["partition_index"]) for each in found["partitions"]]

    def topic_id(self, topic: str) -> str:
        """Differs between two topics that had the same name."""
        return str(self.describe(topic).get("topic_id") or topic)

    def configuration(self, topic: str) -> dict[str, str]:
        """Empty without the permission to describe it."""
        found = self._client.describe_configs([ConfigResource("TOPIC", topic)], config_filter="all")
        return {name: each["value"] for name, each in found.get("topic", {}).get(topic, {}).items()}

    def record_limit(self, topic: str) -> int:
        limit = self.configuration(topic).get("max.message.bytes", KAFKAS_RECORD_LIMIT)
        return min(int(limit), clients.MAX_RECORD_BYTES)

    def claim_group(self, patience_s: float = 0) -> None:
        """Make sure that the group is ours alone, and fix where it starts if it is new."""
        group = self._kafka.group
        with clients.explained(f"prepare the consumer group '{group}'"):
            deadline = time.monotonic() + SESSION_TIMEOUT_S + 5 + patience_s
            while True:
                try:
                    if not self._describe_group()["members"]:
                        for topic in self._topics.inputs:
                            if not self._committed(topic):
                                self._pin_start(topic, self._kafka.start)
                        return
                except RetriableError:  # A new cluster makes its group coordinator when first asked for it.
                    if time.monotonic() > deadline:
                        raise
                # The members of a service that was killed stay listed until their sessions run out.
                if time.monotonic() > deadline:
                    raise HoaxwatchError(
                        f"the consumer group '{group}' is in use. One `hoaxwatch run` supervises all of a "
                        "group's detectors: raise detectors.min there, or set another kafka.group"
                    )
                time.sleep(0.1)

    def _describe_group(self) -> dict[str, Any]:
        self._forget_coordinator()
        found = dict(self._client.describe_groups([self._kafka.group])[self._kafka.group])
        if "Coordinator" in (found["error"] or ""):  # Else a group on the move would pass for an empty one.
            raise CoordinatorNotAvailableError(found["error"])
        return found

    def _forget_coordinator(self) -> None:
        """kafka-python's admin client would go on asking a broker that has lost the group, for ever."""
        self._client._manager.cluster._coordinators.clear()

    def evict(self, slot: int) -> None:
        """Take a dead detector out of the group, which would otherwise wait for its session to run out."""
        members = self._describe_group()["members"]
        self.remove_members([each["member_id"] for each in members if each["client_id"] == client_id(slot)])

    def remove_members(self, member_ids: list[str]) -> None:
        self._forget_coordinator()
        self._client.remove_group_members(self._kafka.group, [MemberToRemove(each) for each in member_ids])

    def _pin_start(self, topic: str, start: str | datetime) -> None:
        # Committed now, since each later owner of a partition would find another start, and skip posts.
        partitions = self.partitions(topic)
        offsets = self.offsets(partitions, OffsetSpec.EARLIEST if start == "earliest" else OffsetSpec.LATEST)
        if isinstance(start, datetime):
            since = self.offsets(partitions, max(int(start.timestamp() * 1000), 0))
            offsets |= {partition: offset for partition, offset in since.items() if offset >= 0}
        commits = {partition: OffsetAndMetadata(offset) for partition, offset in offsets.items()}
        for error in self._client.alter_group_offsets(self._kafka.group, commits).values():
            if error is not NoError:
                raise error

    def positions(self, topic: str) -> dict[TopicPartition, Position]:
        partitions, committed = self.partitions(topic), self._committed(topic)
        firsts, positions = self.offsets(partitions, OffsetSpec.EARLIEST), {}
        for partition, end in self.offsets(partitions, OffsetSpec.LATEST).items():
            ledger = Ledger.restore(*committed[partition][:2]) if partition in committed else Ledger()
            ledger.advance(firsts[partition])
            positions[partition] = Position(ledger.high, end, ledger.backlog(end))
        return positions

    def offsets(self, partitions: list[TopicPartition], at: int) -> dict[TopicPartition, int]:
        """Each partition's offset at an OffsetSpec, or at a time in milliseconds."""
        found = self._client.list_partition_offsets(
            dict.fromkeys(partitions, at), IsolationLevel.READ_COMMITTED
        )
        return {partition: each.offset for partition, each in found.items()}

    def _committed(self, topic: str) -> dict[TopicPartition, OffsetAndMetadata]:
        self._forget_coordinator()
        commits = self._client.list_group_offsets(self._kafka.group)[self._kafka.group]
        return {partition: commit for partition, commit in commits.items() if partition.topic == topic}


def fence(kafka: KafkaSettings, slot: int) -> None:
    """Abort a dead detector's open transaction, which would stall every reader until it timed out."""
    producer = clients.producer(kafka, transactional_id=kafka.transactional_id(slot), max_block_ms=5000)
    try:
        producer.init_transactions()
    finally:
        producer.close(timeout=1)
