"""The reviser: asks the detectors to look again at recent posts, when a review of them comes or goes.

It stores nothing. Each verdict says how far its detector had read the reviews, so one that missed a change
is noticed whichever of the two arrives first, and after a restart too.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import structlog
from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError

from model.errors import HoaxwatchError
from workers.detector.job import REVISE
from workers.events import BadEvent, Verdict, parse_verdict
from workers.reviews.gallery import Entry, Gallery
from workers.reviews.review import Review, words_tag
from workers.reviews.settings import ReviewSettings
from workers.reviews.topic import changes_in
from workers.streams import clients
from workers.streams.feed import Record, send
from workers.streams.settings import KafkaSettings, TopicSettings

log = structlog.get_logger()

CHANGES_KEPT = 10_000
"""A verdict that missed more than these is sent back whatever it shows."""
MISSES = 12
"""It can afford to look further than a detector."""
BATCH = 1000


class Recent:
    """The latest verdicts and the latest changes to reviews. Adding gives the verdicts to look at again."""

    def __init__(self, settings: ReviewSettings, position: int = 0) -> None:
        self.position = self._known_from = position
        self._settings = settings
        self._verdicts, self._changes = Gallery(MISSES), Gallery(MISSES)

    @property
    def since(self) -> datetime:
        return datetime.now(UTC) - timedelta(hours=self._settings.recent_hours)

    def add_changes(self, changes: Sequence[tuple[int, str, Review | None]]) -> list[Verdict]:
        entries = [_of_change(*each) for each in changes]
        self._changes.put(entries)
        self._changes.keep_newest(CHANGES_KEPT)
        self.position = max([self.position, *(offset + 1 for offset, *_ in changes)])
        self._known_from = max(self._known_from, self.position - CHANGES_KEPT)
        stale: dict[str, Verdict] = {}
        for entry in entries if self._verdicts.size else ():
            for verdict in map(parse_verdict, _related(self._verdicts, entry)):
                if self._has_missed(verdict, int(entry.content)):
                    stale[verdict.post_id] = verdict
        return list(stale.values())

    def add_verdicts(self, values: Iterable[bytes]) -> list[Verdict]:
        winners: dict[str, tuple[Verdict, Entry]] = {}
        for value in values:
            with suppress(BadEvent):  # The indexer reports it.
                verdict = parse_verdict(value)
                if verdict.rank > self._rank(verdict.post_id, winners):
                    winners[verdict.post_id] = verdict, _of_verdict(verdict, value)
        self._verdicts.put(entry for _, entry in winners.values())
        self._verdicts.keep_newest(self._settings.recent_posts)
        return [verdict for verdict, entry in winners.values() if self._is_stale(verdict, entry)]

    def stands(self, verdict: Verdict) -> bool:
        return self._rank(verdict.post_id, {}) == verdict.rank

    def _rank(self, post_id: str, winners: dict[str, tuple[Verdict, Entry]]) -> tuple[str, int]:
        if post_id in winners:
            return winners[post_id][0].rank
        return parse_verdict(stored).rank if (stored := self._verdicts.get(post_id)) else ("", 0)

    def _is_stale(self, verdict: Verdict, entry: Entry) -> bool:
        if not self._has_missed(verdict, self.position - 1):
            return False
        changes = (self._has_missed(verdict, int(offset)) for offset in _related(self._changes, entry))
        return self._has_missed(verdict, self._known_from - 1) or any(changes)

    def _has_missed(self, verdict: Verdict, offset: int) -> bool:
        return (
            verdict.reviews_read is not None
            and verdict.reviews_read <= offset
            and verdict.scored_at > self.since
        )


def _of_change(offset: int, name: str, review: Review | None) -> Entry:
    pictures = [review.fingerprint] if review and review.fingerprint else []
    words = [words_tag(review.text)] if review and not pictures else []
    return Entry(str(offset), b"%d" % offset, pictures, [name, *words])


def _of_verdict(verdict: Verdict, value: bytes) -> Entry:
    words = [words_tag(verdict.text)] if verdict.text and not verdict.images else []
    return Entry(
        verdict.post_id, value, verdict.fingerprints, words + ([verdict.review.id] if verdict.review else [])
    )


def _related(gallery: Gallery, entry: Entry) -> Iterator[bytes]:
    for tag in entry.tags:
        yield from gallery.tagged(tag)
    for fingerprint in entry.fingerprints:
        yield from (content for _, content in gallery.showing(fingerprint))


class Reviser:
    def __init__(self, kafka: KafkaSettings, topics: TopicSettings, settings: ReviewSettings) -> None:
        self.sent = 0
        self._kafka, self._topics, self._settings = kafka, topics, settings
        self._reviews = TopicPartition(topics.reviews, 0)
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Safe from any thread."""
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with closing(clients.consumer(self._kafka, fetch_max_wait_ms=100)) as consumer:
                    self._follow(consumer)
            except (KafkaError, HoaxwatchError) as error:
                log.error("cannot revise verdicts; starting again", error=str(error))
                self._stopping.wait(5)

    def _follow(self, consumer: KafkaConsumer) -> None:
        while not (end := consumer.end_offsets([self._reviews], timeout_ms=10_000)[self._reviews]):
            if self._stopping.wait(0.25):  # With no review yet, spare the verdicts.
                return
        recent = Recent(self._settings, max(end - CHANGES_KEPT, 0))
        consumer.assign([self._reviews])
        consumer.seek(self._reviews, recent.position)
        stale: dict[str, Verdict] = {}
        catching_up: dict[TopicPartition, int] = {}
        while not self._stopping.is_set():
            catching_up |= self._take_on_verdicts(consumer, recent.since)
            fetched = consumer.poll(200, max_records=BATCH)
            found = recent.add_changes(list(changes_in(fetched.pop(self._reviews, []))))
            found += recent.add_verdicts(record.value for records in fetched.values() for record in records)
            stale |= {verdict.post_id: verdict for verdict in found}
            catching_up = {
                each: end
                for each, end in catching_up.items()
                if (consumer.position(each, timeout_ms=0) or 0) < end
            }
            # Not before: what lies ahead may be the post's withdrawal, and its text must not come back.
            if stale and not catching_up:
                self._ask(filter(recent.stands, stale.values()), recent.position)
                stale.clear()

    def _take_on_verdicts(self, consumer: KafkaConsumer, since: datetime) -> dict[TopicPartition, int]:
        """The partitions that are new to us, and their ends."""
        topic = self._topics.verdicts
        partitions = {TopicPartition(topic, each) for each in consumer.partitions_for_topic(topic) or ()}
        if not (new := list(partitions - consumer.assignment())):
            return {}
        starts: dict[TopicPartition, Any] = consumer.offsets_for_times(
            dict.fromkeys(new, int(since.timestamp() * 1000)), timeout_ms=10_000
        )
        ends: dict[TopicPartition, int] = consumer.end_offsets(new, timeout_ms=10_000)
        consumer.assign([self._reviews, *partitions])
        for each in new:
            # A commit takes up an offset too.
            furthest = ends[each] - 2 * self._settings.recent_posts
            consumer.seek(
                each, max(min(starts[each].offset, ends[each]), furthest) if starts[each] else ends[each]
            )
        return ends

    def _ask(self, verdicts: Iterable[Verdict], position: int) -> None:
        headers = [(REVISE, b"%d" % position)]
        records = (
            Record(each.model_dump_json().encode(), each.post_id.encode(), headers) for each in verdicts
        )
        self.sent += send(records, self._kafka, self._topics, self._topics.rescores)
