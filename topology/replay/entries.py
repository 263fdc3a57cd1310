"""From the steps of reading to a replay's units of work, each with its label and the time that it is due."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from pydantic_core import to_json

from topology.replay.sources import Found, Source
from workers.events import Post
from workers.posts.decoder import encoded
from workers.posts.sampling import share_of
from workers.streams.relay import Answer, Parcel

MAPPED_POSTS = 1500
"""Those whose fused features are kept: the ones of lowest `rank`, wherever they come in the input."""


@dataclass(slots=True)
class Work:
    """One post."""

    post_id: str
    parcel: Parcel
    truth: bytes
    """A JSON object of its `label` and `event`."""
    due_s: float | None
    answer: Answer | None = None
    answered_s: float = 0


@dataclass(slots=True)
class Entry:
    """What is recorded as done in one go: the posts of one event, and whatever was skipped before them."""

    marks: dict[int, int] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    works: list[Work] = field(default_factory=list)
    share_read: float | None = None
    origin: float | None = None


def rank(post_id: str) -> float:
    return share_of(post_id, "map")


class Entries:
    def __init__(
        self, labels: Mapping[str, bool], pace: float | None, origin: float | None, due_s: float
    ) -> None:
        """When paced, a post of the time `origin` is due at 0, and none is due before `due_s`."""
        self._labels, self._pace, self._origin, self._due_s = labels, pace, origin, due_s
        self._numbers = count()
        self._lowest_ranks = [-1.0] * MAPPED_POSTS  # Negated, as the heap's top is its least.

    def of(self, source: Source, marks: Mapping[int, int]) -> Iterator[Entry]:
        entry = Entry()
        for step in source.steps(marks):
            entry.marks[step.lane] = step.mark
            if step.skipped:
                entry.counts.update(step.skipped)
            if step.found:
                due_s = self._due(step.time, self._pace, entry.counts) if self._pace else None
                entry.works = [self._work(found, due_s) for found in step.found]
                entry.origin = self._origin
                if entry.works[0].parcel.number % 16 == 0:
                    entry.share_read = source.share_read
                yield entry
                entry = Entry()
        yield entry

    def _due(self, time: float, pace: float, counts: Counter[str]) -> float:
        if time == -math.inf:
            return self._due_s
        self._origin = time if self._origin is None else self._origin
        due_s = (time - self._origin) / pace
        counts["out_of_order"] += due_s < self._due_s
        self._due_s = max(due_s, self._due_s)
        return self._due_s

    def _work(self, found: Found, due_s: float | None) -> Work:
        post = found.post
        ranked = -rank(post.id)
        sampled = not post.deleted and heapq.heappushpop(self._lowest_ranks, ranked) != ranked
        parcel = Parcel(next(self._numbers), encoded(post), *found[1:], sampled=sampled)
        return Work(post.id, parcel, self._truth(post), due_s)

    def _truth(self, post: Post) -> bytes:
        is_fake = self._labels.get(post.id, post.is_fake)
        truth = {
            "label": post.label if is_fake is None else "fake" if is_fake else "real",
            "event": post.event,
        }
        return to_json(
            {name: value for name, value in truth.items() if value is not None}, inf_nan_mode="null"
        )
