"""A replay's verdicts as they would have been, had someone worked through the queue as the posts came."""

import math
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from pydantic_core import from_json, to_json

from model.errors import HoaxwatchError
from workers.events import Citation, Opinion, Verdict, is_fake, parse_verdict
from workers.report.evidence import Reviewing
from workers.reviews.book import Book
from workers.reviews.queue import Card, Queue
from workers.reviews.review import Review, reviews_of

DELAY_S = 60
QUEUE_POSTS = 20_000


class Answer(NamedTuple):
    due: float
    card: Card
    review: Review


class Reviewer:
    """Each post earns `budget` of a review. A whole one goes to the top card, and follows its label."""

    def __init__(self, budget: float, file: BinaryIO) -> None:
        self.reviews = 0
        self._budget, self._file, self._posts = budget, file, 0
        self._book, self._queue, self._answers = Book(), Queue(QUEUE_POSTS), deque[Answer]()
        self._offsets: dict[str, int] = {}

    def first_verdict(self, offset: int, time: float) -> Verdict:
        """Of the line at `offset`. Call it in the order of time."""
        while self._answers and self._answers[0].due <= time:
            _, card, review = self._answers.popleft()
            self._book.apply({review.id: review})
            card.is_taken = False
        verdict, fake = self._read(offset)
        if verdict.verdict != "withdrawn":
            verdict = self._book.decide(verdict)
            self._posts += verdict.post_id not in self._offsets
        self._offsets[verdict.post_id] = offset
        if fake is None:
            self._queue.remove(verdict.post_id)
        else:
            self._queue.update(verdict, time)
        while self.reviews + 1 <= round(self._budget * self._posts, 9) and (top := self._queue.top(1)):
            self._take(top[0], time)
        return verdict

    def _take(self, card: Card, time: float) -> None:
        lead, fake = self._read(self._offsets[card.lead])
        if self._book.decide(lead).review:  # A service would have revised it by now.
            self._queue.remove(lead.post_id)
            return
        pictures = [each for each in lead.images if each.fingerprint][:1]
        opinion = Opinion(
            label="fake" if fake else "real", scope="picture" if pictures else "claim", reviewer="simulated"
        )
        (review,) = reviews_of(opinion, lead.text, pictures, lead.post_id)
        self._answers.append(Answer(time + DELAY_S, card, review))
        card.is_taken = True
        self.reviews += 1

    def _read(self, offset: int) -> tuple[Verdict, bool | None]:
        self._file.seek(offset)
        line = self._file.readline()
        return parse_verdict(line), is_fake(from_json(line).get("label"))


def review_replay(scored: Path, out: Path, models: Sequence[str], budget: float) -> list[Reviewing]:
    """Writes the lines of `scored` to `out`, each with the verdict that it would first have got."""
    decided: dict[int, Citation] = {}
    results = []
    with scored.open("rb") as file:
        for model in models:
            reviewer, matched = Reviewer(budget, file), 0
            for offset, time in _in_order_of_time(scored, model):
                if review := reviewer.first_verdict(offset, time).review:
                    decided[offset], matched = review, matched + 1
            results.append(Reviewing(budget=budget, reviews=reviewer.reviews, matched=matched))
    with out.open("wb") as written:
        for offset, line, fields in _lines(scored):
            if review := decided.get(offset):
                line = (
                    to_json(fields | parse_verdict(line).under(review, None).model_dump(mode="json")) + b"\n"
                )
            written.write(line)
    return results


def _lines(path: Path) -> Iterator[tuple[int, bytes, dict[str, Any]]]:
    offset = 0
    with path.open("rb") as file:
        for line in file:
            yield offset, line, from_json(line)
            offset += len(line)


def _in_order_of_time(scored: Path, model: str) -> Iterator[tuple[int, float]]:
    """A post without a time has that of the one before it."""
    offsets, times, time = array("q"), array("d"), -math.inf
    for offset, line, fields in _lines(scored):
        if fields["model"] == model:
            time = created_at.timestamp() if (created_at := parse_verdict(line).created_at) else time
            offsets.append(offset)
            times.append(time)
    if times and time == -math.inf:
        raise HoaxwatchError("--review-budget needs stream time, and no post has a `created_at`")
    earliest = min((each for each in times if each > -math.inf), default=0)
    for place in np.argsort(times, kind="stable").tolist():
        yield offsets[place], max(times[place], earliest)
