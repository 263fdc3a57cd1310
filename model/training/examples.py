"""Labelled posts as training sees them: grouped by image, and split so that nothing leaks."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from model.bundle import Side
from model.errors import HoaxwatchError

HELD_OUT_SHARE = 0.25
SPLIT_TRIES = 200


@dataclass(frozen=True, slots=True)
class Picture:
    sha256: str
    pixels: NDArray[np.uint8] = field(compare=False)


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    """As `clean_text` leaves it."""
    picture: Picture | None
    fake: bool
    event: str
    """Empty where it is not known."""

    @property
    def subject(self) -> Picture | str:
        """What its reposts share: the image or, where there is none, the text."""
        return self.picture or self.text


Group = list[Example]
"""The posts with one subject and one label. Each group counts once, however often it was reposted."""


def grouped(examples: Iterable[Example]) -> list[Group]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.subject, example.fake].append(example)
    return list(groups.values())


def split(examples: Sequence[Example], seed: int) -> tuple[list[Group], list[Group]]:
    """Groups to train on and groups to hold out. No event and no image is on both sides.

    Events are few and lopsided, so of many random splits this takes the one that comes nearest to holding
    out its share of each class. It looks at labels and counts alone, never at a model's results.
    """
    stories = _stories(examples)
    counts = [Counter(group[0].fake for group in story) for story in stories]
    totals = sum(counts, Counter[bool]())
    if len(totals) < 2:
        raise HoaxwatchError("training needs both `fake` and `real` posts")

    def misfit(held: list[bool]) -> tuple[bool, float]:
        shares = [
            sum(count[fake] for count, out in zip(counts, held, strict=True) if out) / total
            for fake, total in totals.items()
        ]
        return any(share in (0, 1) for share in shares), max(abs(share - HELD_OUT_SHARE) for share in shares)

    rng = random.Random(seed)
    held = min(([rng.random() < HELD_OUT_SHARE for _ in stories] for _ in range(SPLIT_TRIES)), key=misfit)
    if misfit(held)[0]:
        raise HoaxwatchError(
            "cannot hold posts out for validation: each label needs at least two events that share no image"
        )
    sides: tuple[list[Group], list[Group]] = ([], [])
    for story, out in zip(stories, held, strict=True):
        sides[out].extend(story)
    return sides


def _stories(examples: Sequence[Example]) -> list[list[Group]]:
    """The groups, gathered wherever an event or a subject links them."""
    links = DisjointSet(example.subject for example in examples)
    for example in examples:
        if example.event:
            links.add(("event", example.event))
            links.merge(("event", example.event), example.subject)
    stories = defaultdict(list)
    for group in grouped(examples):
        stories[links[group[0].subject]].append(group)
    return list(stories.values())


def weights(groups: Sequence[Group]) -> list[float]:
    """A weight for each post, in order, such that each group counts once and the two classes equally."""
    sizes = Counter(group[0].fake for group in groups)
    return [len(groups) / (2 * sizes[post.fake] * len(group)) for group in groups for post in group]


def summarise(groups: Sequence[Group]) -> Side:
    posts = [post for group in groups for post in group]
    return Side(
        posts=len(posts),
        fake=sum(post.fake for post in posts),
        images=len({post.picture for post in posts if post.picture}),
        events=sorted({post.event for post in posts if post.event}),
    )
