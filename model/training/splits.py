"""Keeps an event, an image and its near-duplicates on one side of a split, and finds those that are not."""

import hashlib
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save
from scipy.cluster.hierarchy import DisjointSet

from model.errors import HoaxwatchError
from model.matching.pdq import near_pairs
from model.training.examples import Example, Group, Picture, grouped, thinned


@dataclass(frozen=True)
class Fold:
    training: list[Group]
    held_out: list[Group]


def folds(examples: Sequence[Example], most: int, seed: int) -> list[Fold]:
    """Each story is held out once. It looks at labels and counts alone, never at a model's results."""
    stories = [thinned(story) for story in _stories(examples)]
    random.Random(seed).shuffle(stories)
    sizes = np.array([np.bincount([group[0].fake for group in story], minlength=2) for story in stories])
    if not stories or not sizes.sum(0).all():
        raise HoaxwatchError("training needs both `fake` and `real` posts")

    # The largest first, each to the fold that is shortest of its classes.
    shares, filled = sizes / sizes.sum(0), np.zeros((min(most, len(stories)), 2))
    place = {}
    for story in np.argsort(-shares.sum(1), kind="stable"):
        place[story] = np.lexsort((filled.sum(1), filled @ shares[story]))[0]
        filled[place[story]] += shares[story]
    if ((filled > 0).sum(0) < 2).any():
        raise HoaxwatchError(
            "cannot hold posts out for validation: each label needs at least two events that share no image"
        )

    def side(number: int, held_out: bool) -> list[Group]:
        return [
            group for n, story in enumerate(stories) if (place[n] == number) == held_out for group in story
        ]

    return [Fold(side(number, False), side(number, True)) for number in range(len(filled))]


def _stories(examples: Sequence[Example]) -> list[list[Group]]:
    """The groups, gathered wherever an event, a subject or a likeness links them."""
    links = DisjointSet(example.subject for example in examples)
    for example in examples:
        if example.event:
            links.add(("event", example.event))
            links.merge(("event", example.event), example.subject)
    pictures, prints = _fingerprinted(examples)
    for one, other in near_pairs(prints, prints):
        links.merge(pictures[one], pictures[other])
    stories: dict[Hashable, list[Group]] = defaultdict(list)
    for group in grouped(examples):
        stories[links[group[0].subject]].append(group)
    return list(stories.values())


def _fingerprinted(examples: Sequence[Example]) -> tuple[list[Picture], bytes]:
    pictures = list(
        dict.fromkeys(each.picture for each in examples if each.picture and each.picture.fingerprint)
    )
    return pictures, b"".join(picture.fingerprint for picture in pictures)


def mark_of(kind: str, value: str) -> int:
    return int.from_bytes(hashlib.sha256(f"{kind}:{value}".encode()).digest()[:8])


@dataclass(frozen=True)
class Seen:
    """Hashes of what a model was trained on: enough to recognise a post, and not to restore it."""

    marks: frozenset[int]
    fingerprints: bytes

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        marks = frozenset(mark for example in examples for mark in cls._marks(example).values())
        return cls(marks, _fingerprinted(examples)[1])

    @staticmethod
    def _marks(example: Example) -> dict[str, int]:
        subject = {"image": example.picture.sha256} if example.picture else {"text": example.text}
        event = {"event": example.event} if example.event else {}
        return {kind: mark_of(kind, value) for kind, value in (subject | event).items()}

    def to_bytes(self) -> bytes:
        marks, prints = np.array(sorted(self.marks), np.uint64), np.frombuffer(self.fingerprints, np.uint8)
        return save({"marks": marks, "fingerprints": prints})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = load(data)
        return cls(frozenset(arrays["marks"].tolist()), arrays["fingerprints"].tobytes())

    def unseen(self, examples: Sequence[Example]) -> tuple[list[Example], dict[str, int]]:
        """The posts that share nothing with these, and a count of the others by what they share."""
        pictures, prints = _fingerprinted(examples)
        alike = {pictures[place] for place, _ in near_pairs(prints, self.fingerprints)}
        fresh, overlap = [], Counter[str]()
        for example in examples:
            shared = [kind for kind, mark in self._marks(example).items() if mark in self.marks]
            if shared or example.picture in alike:
                overlap[shared[0] if shared else "near-duplicate image"] += 1
            else:
                fresh.append(example)
        return fresh, dict(overlap)
