"""The posts that no review has decided, with the reposts of each picture on one card."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from workers.events import Verdict
from workers.reviews.gallery import Entry, Gallery
from workers.reviews.review import words_tag

HALF_LIFE_S = 3600
"""A post of an hour ago counts half towards how fast its picture spreads."""
LEAST_DOUBT = 0.25
"""The model may be sure and wrong."""


class Sighting(NamedTuple):
    time: float
    doubt: float
    words: str


@dataclass(eq=False)
class Card:
    name: str
    posts: dict[str, Sighting] = field(default_factory=dict)
    is_taken: bool = False

    @cached_property
    def priority(self) -> float:
        """The logarithm of its posts' doubts, summed with recent ones counting more. Time keeps the order."""
        weights = [
            each.time * math.log(2) / HALF_LIFE_S + math.log(each.doubt) for each in self.posts.values()
        ]
        return float(np.logaddexp.reduce(weights))

    @property
    def captions(self) -> Counter[str]:
        return Counter(each.words for each in self.posts.values())

    @property
    def lead(self) -> str:
        """The first post with its commonest caption."""
        ((words, _),) = self.captions.most_common(1)
        return next(post_id for post_id, each in self.posts.items() if each.words == words)

    def note(self, post_id: str, sighting: Sighting | None) -> None:
        if sighting:
            self.posts[post_id] = sighting
        else:
            del self.posts[post_id]
        vars(self).pop("priority", None)


class Queue:
    """Of the latest `size` such posts. Its methods block."""

    def __init__(self, size: int) -> None:
        self._size, self._names = size, map(str, count())
        self._gallery, self._cards = Gallery(), dict[str, Card]()
        self._card_of_post: dict[str, Card] = {}
        self._card_of_subject = LRUCache[bytes | str, Card](size)

    def __len__(self) -> int:
        return len(self._cards)

    def update(self, verdict: Verdict, time: float) -> None:
        """With a post's latest verdict, whatever it is."""
        self.remove(verdict.post_id)
        words = words_tag(verdict.text)
        can_be_matched = verdict.fingerprints if verdict.images else words != words_tag("")
        if verdict.basis == "model" and verdict.p_fake is not None and can_be_matched:
            card = self._card_of_post[verdict.post_id] = self._card_for(
                next(iter(verdict.fingerprints), words)
            )
            doubt = 1 - abs(2 * verdict.p_fake - 1)
            card.note(verdict.post_id, Sighting(time, max(doubt, LEAST_DOUBT), words))
            if len(self._card_of_post) > self._size:
                self.remove(next(iter(self._card_of_post)))

    def remove(self, post_id: str) -> None:
        if card := self._card_of_post.pop(post_id, None):
            card.note(post_id, None)
            if not card.posts:
                del self._cards[card.name]
                self._gallery.remove(card.name)

    def top(self, count: int) -> list[Card]:
        waiting = (card for card in self._cards.values() if not card.is_taken)
        return heapq.nlargest(count, waiting, key=lambda card: card.priority)

    def _card_for(self, subject: bytes | str) -> Card:
        """By a fingerprint, or by the words of a post that has no picture."""
        if (card := self._card_of_subject.get(subject)) and card.posts:
            return card
        if isinstance(subject, bytes) and (copies := self._gallery.showing(subject)):
            card = self._cards[max(copies)[1].decode()]
        else:
            name = next(self._names)
            card = self._cards[name] = Card(name)
            if isinstance(subject, bytes):
                self._gallery.put([Entry(name, name.encode(), [subject])])
        self._card_of_subject[subject] = card
        return card
