"""Labelled posts as training sees them: grouped by image, so that a viral one counts once."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from model.bundle import Side
from model.runtimes.base import Modality

POSTS_PER_GROUP = 16
"""More reposts of one image would cost time and tell nothing new."""

Progress = Callable[[str, int, int], None]
"""Told what is being done, and how many steps of how many are finished."""


@dataclass(frozen=True, slots=True)
class Picture:
    sha256: str
    pixels: NDArray[np.uint8] = field(compare=False)
    fingerprint: bytes = field(default=b"", compare=False)


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    """As `clean_text` leaves it."""
    picture: Picture | None
    fake: bool
    event: str
    """Empty where it is not known."""
    stands_for: float = 1
    """How many posts, counting those of its group that were thinned out."""

    @property
    def subject(self) -> Picture | str:
        """What its reposts share: the image or, where there is none, the text."""
        return self.picture or self.text

    def evidence(self, among: Sequence[Modality]) -> tuple[Modality, ...]:
        """Which of these modalities it has."""
        return tuple(each for each in among if (self.picture if each == "image" else self.text))

    def reduced_to(self, modalities: Sequence[Modality]) -> Example:
        return replace(
            self,
            picture=self.picture if "image" in modalities else None,
            text=self.text if "text" in modalities else "",
        )


Group = list[Example]
"""The posts with one subject and one label. Each group counts once, however often it was reposted."""


def grouped(examples: Iterable[Example]) -> list[Group]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.subject, example.fake].append(example)
    return list(groups.values())


def flat(groups: Iterable[Group]) -> list[Example]:
    return [post for group in groups for post in group]


def thinned(groups: Iterable[Group], most: int = POSTS_PER_GROUP) -> list[Group]:
    """The same few posts of each group whatever the seed, so that runs share their cached features."""
    return [group if len(group) <= most else _sample(group, most) for group in groups]


def _sample(group: Group, size: int) -> Group:
    share = len(group) / size
    return [
        replace(post, stands_for=post.stands_for * share) for post in random.Random(0).sample(group, size)
    ]


def weights(groups: Sequence[Group]) -> list[float]:
    """A weight for each post, in order, such that each group counts once and the two classes equally."""
    sizes = Counter(group[0].fake for group in groups)
    return [len(groups) / (2 * sizes[post.fake] * len(group)) for group in groups for post in group]


def summarise(name: str, posts: Sequence[Example], overlap: dict[str, int] | None = None) -> Side:
    return Side(
        name=name,
        posts=len(posts),
        fake=sum(post.fake for post in posts),
        images=len({post.picture for post in posts if post.picture}),
        events=sorted({post.event for post in posts if post.event}),
        overlap=overlap or {},
    )
