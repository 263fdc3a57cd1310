"""A replay's input: files or a topic, read as lanes (shards or partitions) that can each be resumed."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import datetime, timedelta
from itertools import chain
from typing import Literal, NamedTuple, Protocol

import structlog

from model.errors import HoaxwatchError
from topology.replay.request import EVERY_PARTITION, Selection
from topology.settings import Settings
from workers.detector.job import recorded_at
from workers.events import BadEvent, Post
from workers.posts.decoder import Decoder
from workers.posts.reader import PostFile
from workers.streams.history import History, Period, Spans

log = structlog.get_logger()

ENDED = -1
LATE_RECORDS = timedelta(hours=1)
"""A partition is read this far past the end of a period, since its times need not be in order."""

Skip = Literal["left_out", "undated", "passed_over", "bad_lines"]
Marks = Mapping[int, int]
"""By lane, where to resume."""


class Found(NamedTuple):
    post: Post
    source: tuple[str, int, int]
    timestamp_ms: int
    key: bytes | None
    base: str | None


class Step(NamedTuple):
    """Reading has come this far."""

    lane: int
    mark: int
    time: float
    """When it was first sent, in seconds since 1970. Minus infinity if that is not known."""
    found: Sequence[Found] = ()
    skipped: Mapping[Skip, int] = {}


class Source(Protocol):
    @property
    def share_read(self) -> float | None: ...

    def steps(self, marks: Marks) -> Iterator[Step]:
        """From the marks on. Blocks."""


class Files:
    def __init__(self, files: Sequence[PostFile], selection: Selection, at_ms: int, *, merged: bool) -> None:
        """`at_ms` stands for the time of a Kafka record. Unless `merged` by time, the files come in turn."""
        self._files, self._selection, self._at_ms = files, selection, at_ms
        self._merged = merged and len(files) > 1 and all(file.stamp for file in files)
        self._size = sum(file.size or 0 for file in files) if all(file.stamp for file in files) else 0
        self._open: set[PostFile] = set()
        self._finished_bytes = 0

    @property
    def share_read(self) -> float | None:
        read = self._finished_bytes + sum(file.position for file in self._open.copy())
        return read / self._size if self._size else None

    def steps(self, marks: Marks) -> Iterator[Step]:
        lanes = [self._lane(lane, file, marks.get(lane, 0)) for lane, file in enumerate(self._files)]
        return heapq.merge(*lanes, key=lambda step: step.time) if self._merged else chain(*lanes)

    def _lane(self, lane: int, file: PostFile, mark: int) -> Iterator[Step]:
        """A mark is the number of posts that have been read."""
        if mark != ENDED:
            if self._merged:  # The merge waits here, so a shard is opened only when its time comes.
                yield Step(lane, mark, _first_time(copy(file)))
            self._open.add(file)
            yield from self._posts(lane, file, mark)
            self._open.remove(file)
            yield Step(
                lane, ENDED, -math.inf, (), {"bad_lines": file.bad_lines, "passed_over": file.passed_over}
            )
        self._finished_bytes += file.size or 0

    def _posts(self, lane: int, file: PostFile, mark: int) -> Iterator[Step]:
        selection, written = self._selection, None
        lines = selection.offsets(EVERY_PARTITION)
        for count, (line, post) in enumerate(file.posts(), 1):
            if line >= lines.stop:
                return
            written = post.created_at or post.updated_at or (written if post.deleted else None)
            if count <= mark:
                continue
            time = _seconds(post.updated_at or post.created_at)
            if line >= lines.start and selection.has_time(written) and selection.has_post(post.id):
                # All with one key, and each shard a moment later: so a later line is a later version.
                found = Found(post, (file.name, 0, line), self._at_ms + lane, b"", file.base)
                yield Step(lane, count, time, [found])
            else:
                undated = written is None and not selection.has_time(None)
                yield Step(lane, count, time, (), {"left_out": 1, "undated": undated})


def _first_time(file: PostFile) -> float:
    return next((_seconds(post.updated_at or post.created_at) for _, post in file.posts()), -math.inf)


def _seconds(time: datetime | None) -> float:
    return time.timestamp() if time else -math.inf


class Topic:
    """Read outside any consumer group, and with no transactions of our own."""

    def __init__(self, topic: str, settings: Settings, selection: Selection, spans: Spans | None) -> None:
        """`spans` are those of the replay that is being resumed."""
        self._name = topic
        self._decoder, self._selection = Decoder(settings.posts), selection
        self._history = History(settings.kafka, settings.topics, topic)
        self.spans = self._selected() if spans is None else spans
        self._reached: dict[int, int] = {}

    def _selected(self) -> Spans:
        selection, period = self._selection, self._selection.period
        spans = self._history.spans(Period(period.since, period.until and period.until + LATE_RECORDS))
        if unknown := {*selection.from_offsets, *selection.to_offsets} - {*spans, EVERY_PARTITION}:
            raise HoaxwatchError(f"{self._name} has no partition {min(unknown)}")
        return {
            partition: (
                max(start, selection.offsets(partition).start),
                min(end, selection.offsets(partition).stop),
            )
            for partition, (start, end) in spans.items()
        }

    @property
    def share_read(self) -> float | None:
        total = sum(max(end - start, 0) for start, end in self.spans.values())
        read = sum(mark - self.spans[lane][0] for lane, mark in self._reached.copy().items())
        return read / total if total else None

    def steps(self, marks: Marks) -> Iterator[Step]:
        self._reached = dict(marks)
        left = {lane: (marks.get(lane, start), end) for lane, (start, end) in self.spans.items()}
        kept = self._history.spans(Period())
        if expired := sum(max(min(kept[lane][0], end) - start, 0) for lane, (start, end) in left.items()):
            log.warning("retention has taken records that were still to be replayed", offsets=expired)
        for event in self._history.within(left):
            topic, lane, offset = source = event.source.topic, event.source.partition, event.source.offset
            self._reached[lane] = offset + 1
            step = Step(lane, offset + 1, event.timestamp_ms / 1000 if event.timestamp_ms > 0 else -math.inf)
            if not self._selection.has_time(recorded_at(event)):
                yield step._replace(skipped={"left_out": 1})
                continue
            try:
                posts = self._decoder.posts(event.value, event.key, event.headers)
            except BadEvent as bad:
                log.warning(
                    "bad record", topic=topic, partition=lane, offset=offset, problem=bad.letter.detail
                )
                yield step._replace(skipped={"bad_lines": 1})
                continue
            chosen = [post for post in posts if self._selection.has_post(post.id)]
            yield step._replace(
                found=[Found(post, source, event.timestamp_ms, event.key, None) for post in chosen],
                skipped={"passed_over": not posts, "left_out": len(posts) - len(chosen)},
            )
