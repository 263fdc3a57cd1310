"""The offset ledger, which lets one partition's events be committed in any order, each exactly once."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Self

from model.errors import HoaxwatchError

FAMILY = "hoaxwatch/"
PREFIX = f"{FAMILY}1:"
MAX_METADATA_BYTES = 4096
"""Kafka's default `offset.metadata.max.bytes`. A commit beyond it is fatal to the producer."""
LONGEST_STEP = len(f"{2**63},")


class Ledger:
    """Every offset below `high` is done, except those in `unfinished`.

    A checkpoint is a Kafka commit. Its offset is the lowest unfinished one, so any consumer that resumes
    there misses nothing. Its metadata holds the steps from there through the other unfinished offsets to
    `high`: unfinished 5 and 7 below 10 are offset 5 and `hoaxwatch/1:2,3`.
    """

    def __init__(self, high: int = 0, unfinished: Iterable[int] = ()) -> None:
        self.high = high
        self.unfinished = set(unfinished)
        self._awaited = sorted(self.unfinished, reverse=True)  # Unfinished, and not yet read again.
        self._measure()

    @classmethod
    def restore(cls, offset: int, metadata: str | None) -> Self:
        """From a commit. One that another program made has no ledger: all from its offset on is to do."""
        if not metadata or not metadata.startswith(FAMILY):
            return cls(offset)
        if not metadata.startswith(PREFIX):
            raise HoaxwatchError("the group's offsets were committed by a newer hoaxwatch: upgrade this one")
        steps = [int(step) for step in metadata.removeprefix(PREFIX).split(",") if step]
        *unfinished, high = accumulate(steps, initial=offset)
        return cls(high, unfinished)

    def checkpoint(self) -> tuple[int, str]:
        marks = [*sorted(self.unfinished), self.high]
        return marks[0], PREFIX + ",".join(str(later - earlier) for earlier, later in pairwise(marks))

    @property
    def full(self) -> bool:
        """Whether one more offset might overflow the metadata. If so, read no more until some finish."""
        return not self._awaited and self._size + 2 * LONGEST_STEP > MAX_METADATA_BYTES

    def admit(self, offset: int) -> bool:
        """Note that `offset` was read, and say whether it is still to do. Offsets must come in order."""
        self._forget_awaited_below(offset)
        if self._awaited and self._awaited[-1] == offset:
            self._awaited.pop()
            return True
        if offset < self.high:
            return False
        # Never less than the truth, and no need to sort: one step lengthens, and the step `1,` is added.
        self._size += len(str(offset - self.high)) + 2 if offset > self.high else 2
        self.unfinished.add(offset)
        self.high = offset + 1
        return True

    def advance(self, position: int) -> bool:
        """Note that there is nothing more to read below `position`, and say whether that was news."""
        before = self.high, len(self.unfinished)
        self._forget_awaited_below(position)
        self.high = max(self.high, position)
        self._measure()
        return before != (self.high, len(self.unfinished))

    def finish(self, offsets: Iterable[int]) -> None:
        self.unfinished.difference_update(offsets)
        self._measure()

    def backlog(self, end: int) -> int:
        """How many offsets below `end` are not done."""
        return max(end - self.high, 0) + len(self.unfinished)

    def _forget_awaited_below(self, offset: int) -> None:
        # Compaction or retention took these records. Waiting for them would pin the commit for ever.
        while self._awaited and self._awaited[-1] < offset:
            self.unfinished.remove(self._awaited.pop())

    def _measure(self) -> None:
        self._size = len(self.checkpoint()[1])
