"""What a replay is asked to do."""

import math
from dataclasses import dataclass, field
from datetime import datetime

from model.errors import HoaxwatchError
from workers.posts.sampling import share_of
from workers.streams.history import Period

EVERY_PARTITION = -1


@dataclass(frozen=True)
class Selection:
    period: Period = field(default_factory=Period)
    from_offsets: dict[int, int] = field(default_factory=dict)
    """By partition. In a file, lines stand for offsets."""
    to_offsets: dict[int, int] = field(default_factory=dict)
    sample: float = 1
    seed: int = 0

    def offsets(self, partition: int) -> range:
        start = self.from_offsets.get(partition, self.from_offsets.get(EVERY_PARTITION, 0))
        return range(start, self.to_offsets.get(partition, self.to_offsets.get(EVERY_PARTITION, 1 << 63)))

    def has_time(self, time: datetime | None) -> bool:
        return time in self.period if time else not (self.period.since or self.period.until)

    def has_post(self, post_id: str) -> bool:
        return self.sample == 1 or share_of(post_id, self.seed) < self.sample

    def __str__(self) -> str:
        times = {"from": self.period.since, "until": self.period.until}
        parts = [f"{word} {time:%Y-%m-%dT%H:%M:%SZ}" for word, time in times.items() if time]
        for word, offsets in (("from", self.from_offsets), ("until", self.to_offsets)):
            parts += [
                f"{word} offset {offset}"
                + ("" if partition == EVERY_PARTITION else f" of partition {partition}")
                for partition, offset in offsets.items()
            ]
        if self.sample < 1:
            parts.append(f"a {100 * self.sample:g}% sample (seed {self.seed})")
        return ", ".join(parts) or "everything"


@dataclass(frozen=True)
class Request:
    files: list[str]
    topic: str | None
    models: list[str]
    selection: Selection = field(default_factory=Selection)
    times_as_typed: tuple[str | None, str | None] = (None, None)
    """An age such as `2d` names another time when the command is repeated."""
    pace: float | None = None
    images: list[str] = field(default_factory=list)
    """Archives and folders to read."""
    keeps_downloads: bool = False
    offline: bool = False
    review_budget: float | None = None

    def __post_init__(self) -> None:
        if bool(self.files) == bool(self.topic):
            raise HoaxwatchError("give either files or --topic")
        if self.files and {*self.selection.from_offsets, *self.selection.to_offsets} - {EVERY_PARTITION}:
            raise HoaxwatchError("files have no partitions: give an offset as the number of a line")
        if not 0 < self.selection.sample <= 1:
            raise HoaxwatchError("--sample is a share: above 0, and at most 1")
        if not 0 <= (self.review_budget or 0) <= 1:
            raise HoaxwatchError("--review-budget is a share of the posts, from 0 to 1")
        if self.pace is not None and not 0 < self.pace < math.inf:
            raise HoaxwatchError("--pace must be above 0. Leave it out to go flat out")
