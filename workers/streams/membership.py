"""A detector's place in the consumer group: the partitions that it owns, and their ledgers."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import structlog
from kafka import ConsumerGroupMetadata, ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import NoOffsetForPartitionError, OffsetOutOfRangeError, RetriableError
from kafka.structs import MemberState

from workers.streams import clients
from workers.streams.assignor import EachTopicAssignor
from workers.streams.base import Event, Finished
from workers.streams.ledger import Ledger
from workers.streams.settings import KafkaSettings, TopicSettings

log = structlog.get_logger()

SESSION_TIMEOUT_S = 10
POLL_MS = 100
JOINING_POLL_MS = 1000
WATCHED_OFFSETS = 1024
"""About as far past its last commit as a partition's last owner can have read."""


@dataclass(frozen=True)
class Settlement:
    """What one transaction holds."""

    finished: Sequence[Finished]
    offsets: dict[TopicPartition, OffsetAndMetadata]
    group: ConsumerGroupMetadata


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """`read` and `close` block, and belong to one thread, as the consumer does. The rest is for any thread.

    An event's claim is its partition's ledger. Each assignment loads a new one, so work from an earlier
    assignment of the same partition is never taken for our own.
    """

    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, slot: int) -> None:
        self.losses = 0
        self.expired = 0
        """Offsets that retention took before they were read."""
        self._rescores = topics.rescores
        self._lock = threading.Lock()
        self._ledgers: dict[TopicPartition, Ledger] = {}
        self._advanced: set[TopicPartition] = set()
        self._watched_below: dict[TopicPartition, int] = {}
        self._survived: dict[TopicPartition, Mapping[int, int]] = {}
        self._group = ConsumerGroupMetadata()  # The generation in which we own `_ledgers`.
        self._consumer = clients.consumer(
            kafka,
            group_id=kafka.group,
            client_id=client_id(slot),
            partition_assignment_strategy=(EachTopicAssignor,),
            session_timeout_ms=SESSION_TIMEOUT_S * 1000,
            heartbeat_interval_ms=500,  # Also how soon we hear of a rebalance.
            max_poll_interval_ms=60_000,
            auto_offset_reset="none",  # A reset that we do not see would hide lost posts.
            fetch_max_wait_ms=POLL_MS,
        )
        self._consumer.subscribe(list(topics.inputs), listener=self)
        self._consumer.topics()  # A leader that has not heard of the topics yet would deal out nothing.

    @property
    def partitions(self) -> list[TopicPartition]:
        with self._lock:
            return sorted(self._ledgers)

    @property
    def has_advanced(self) -> bool:
        """Whether there is progress to commit even with no outcome."""
        return bool(self._advanced)

    def owns(self, event: Event) -> bool:
        return self._ledgers.get(_partition_of(event)) is event.claim

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        """Listeners may not call the broker, so `read` loads the ledgers."""

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        with self._lock:
            for partition in revoked:
                self._watched_below.pop(partition, None)
                self._ledgers.pop(partition, None)
            self.losses += 1

    def rewind(self) -> None:
        """Disown everything in hand. The next `read` starts again from what is committed."""
        with self._lock:
            self._survived |= {partition: ledger.inherited for partition, ledger in self._ledgers.items()}
        self.on_partitions_revoked(self.partitions)

    def note_attempts(self, event: Event, attempts: int) -> None:
        """The next transaction carries it."""
        with self._lock:
            if self.owns(event):
                self._ledgers[_partition_of(event)].attempts[event.source.offset] = attempts
                self._advanced.add(_partition_of(event))

    def read(self, limit: int) -> list[Event]:
        self._pause_what_does_not_fit(limit)
        fetched = self._poll(limit)
        with self._lock:
            self._group = self._consumer.group_metadata()
            events = [event for each in fetched.items() for event in self._admit(*each)]
        for partition in self._consumer.assignment() - set(self.partitions):
            self._load(partition)
        if limit and not fetched:
            self._pass_gaps()
        return events

    def _pause_what_does_not_fit(self, limit: int) -> None:
        with self._lock:
            fits = {partition for partition, ledger in self._ledgers.items() if limit and not ledger.full}
        assigned = self._consumer.assignment()
        self._consumer.resume(*assigned & fits)
        self._consumer.pause(*assigned - fits)

    def _poll(self, limit: int) -> dict[TopicPartition, list[Any]]:
        try:
            # With no room, the detector does the waiting, as it knows when room comes free.
            fetched = self._consumer.poll(POLL_MS if limit else 5, max_records=max(limit, 1))
            # kafka-python throws away a join that finishes between two polls, so wait for it inside one.
            while not fetched and self._consumer.group_metadata().state == MemberState.REBALANCING:
                # A leader that rejoined for new metadata would otherwise forget why, and never finish.
                self._consumer._coordinator.request_rejoin()
                fetched = self._consumer.poll(JOINING_POLL_MS, max_records=max(limit, 1))
            return dict(fetched)
        except NoOffsetForPartitionError:
            pass  # A partition that nobody has read yet. `_load` gives it a position.
        except OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                self._recover(partition, offset)
        except RetriableError as error:
            log.warning("cannot read from Kafka; trying again", error=repr(error))
        return {}

    def _admit(self, partition: TopicPartition, records: list[Any]) -> list[Event]:
        if (ledger := self._ledgers.get(partition)) is None:
            return []  # Newly ours, or rewound: `_load` will seek back to these records.
        if partition not in self._watched_below:
            reach = max(ledger.high, records[0].offset) + WATCHED_OFFSETS
            self._watched_below[partition] = min(reach, self._consumer.highwater(partition) or reach)
        events: list[Event] = []
        for record in records:
            if ledger.full:
                self._consumer.seek(partition, record.offset)
                return events
            if ledger.admit(record.offset):
                event = Event.of(
                    record,
                    is_rescore=record.topic == self._rescores,
                    claim=ledger,
                    watched=record.offset < self._watched_below[partition],
                    attempts=ledger.inherited.get(record.offset, 0),
                )
                events.append(event)
        return events

    def _pass_gaps(self) -> None:
        """A partition that ends in a transaction marker would otherwise show a lag for ever."""
        for partition in self._consumer.assignment():
            position = (
                self._consumer.position(partition, timeout_ms=0) if partition in self._ledgers else None
            )
            with self._lock:
                if position and (ledger := self._ledgers.get(partition)) and ledger.advance(position):
                    self._advanced.add(partition)

    def _load(self, partition: TopicPartition) -> None:
        try:
            # Twice, because kafka-python answers with the reply to an earlier request that timed out, however
            # old. Both wait for the last owner's open transaction to end.
            for _ in range(2):
                commit = self._consumer.committed(partition, metadata=True, timeout_ms=1000)
        except RetriableError:
            return
        # With no commit, from 0 and not from what is left, so that a loss to retention shows.
        ledger = Ledger.restore(commit.offset, commit.metadata) if commit else Ledger()
        self._consumer.seek(partition, commit.offset if commit else 0)
        with self._lock:
            # After a rewind: we are alive, so the attempts that we noted ourselves were no crashes.
            if (before := self._survived.pop(partition, None)) is not None:
                ledger = Ledger(ledger.high, ledger.unfinished, before)
            self._ledgers[partition] = ledger

    def _recover(self, partition: TopicPartition, offset: int) -> None:
        try:
            first = self._consumer.beginning_offsets([partition])[partition]
        except RetriableError:
            return  # The next poll fails in the same way.
        if offset < first:
            self._report_expired(partition, first)
        else:
            log.error("the partition ends before our position; reading it afresh", **partition._asdict())
            self.on_partitions_revoked([partition])
            with self._lock:
                self._ledgers[partition] = Ledger()
        self._consumer.seek(partition, first)

    def _report_expired(self, partition: TopicPartition, first: int) -> None:
        with self._lock:
            if (ledger := self._ledgers.get(partition)) and (lost := ledger.unread_below(first)):
                log.error("posts expired before they were read", **partition._asdict(), offsets=lost)
                self.expired += lost
                ledger.advance(first)
                self._advanced.add(partition)

    def settle(self, finished: Sequence[Finished]) -> Settlement | None:
        """Mark as done what is still ours. None during a rebalance, when the broker would refuse the commit.

        The broker checks a member's generation, not its partitions, so both are taken under one lock.
        """
        with self._lock:
            if self._group.state != MemberState.STABLE or self._group != self._consumer.group_metadata():
                return None
            owned = [each for each in finished if self.owns(each[0])]
            done: dict[TopicPartition, list[int]] = {each: [] for each in self._advanced & set(self._ledgers)}
            self._advanced.clear()
            for event, _ in owned:
                done.setdefault(_partition_of(event), []).append(event.source.offset)
            for partition, offsets in done.items():
                self._ledgers[partition].finish(offsets)
            commits = {
                partition: OffsetAndMetadata(*self._ledgers[partition].checkpoint()) for partition in done
            }
            return Settlement(owned, commits, self._group)

    def close(self) -> None:
        """Leave the group, so that the others take over at once."""
        self._consumer.close(autocommit=False, timeout_ms=3000)


def client_id(slot: int) -> str:
    """By which the supervisor finds a dead detector among the group's members."""
    return f"hoaxwatch-detector-{slot}"


def _partition_of(event: Event) -> TopicPartition:
    return TopicPartition(event.source.topic, event.source.partition)
