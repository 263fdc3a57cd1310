"""The offset ledger, which lets one partition's events be committed in any order, each exactly once."""

import re
from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Self

from model.errors import HoaxwatchError

FAMILY = "hoaxwatch/"
PREFIX = f"{FAMILY}1:"
MAX_METADATA_BYTES = 4096
"""Kafka's default `offset.metadata.max.bytes`. A commit beyond it is fatal to the producer."""
LONGEST_STEP = len(f"{2**63},")
ATTEMPTS = ",abcdefghi"
"""What follows a step, by the attempts of the offset that it leaves. Counting never lengthens a ledger."""
STEP = re.compile(rf"(\d+)([{ATTEMPTS}]?)")


class Ledger:
    """Every offset below `high` is done, except those in `unfinished`.

    A checkpoint is a Kafka commit. Its offset is the lowest unfinished one, so any consumer that resumes
    there misses nothing. Its metadata holds the steps from there through the other unfinished offsets to
    `high`: unfinished 5 and 7 below 10 are offset 5 and `hoaxwatch/1:2,3`. With two attempts noted for 5,
    it is `hoaxwatch/1:2b3`.
    """

    def __init__(
        self, high: int = 0, unfinished: Iterable[int] = (), attempts: Mapping[int, int] = {}
    ) -> None:
        self.high = high
        self.unfinished = set(unfinished)
        self.inherited = attempts
        self.attempts = dict(attempts)
        """By unfinished offset. `inherited` stays as it was restored."""
        self._awaited = sorted(self.unfinished, reverse=True)  # Unfinished, and not yet read again.
        self._measure()

    @classmethod
    def restore(cls, offset: int, metadata: str | None) -> Self:
        """From a commit. One that another program made has no ledger: all from its offset on is to do."""
        if not metadata or not metadata.startswith(FAMILY):
            return cls(offset)
        if not metadata.startswith(PREFIX):
            raise HoaxwatchError("the group's offsets were committed by a newer hoaxwatch: upgrade this one")
        steps = STEP.findall(metadata.removeprefix(PREFIX))
        *unfinished, high = accumulate((int(step) for step, _ in steps), initial=offset)
        counts = (ATTEMPTS.index(mark) for _, mark in steps)
        return cls(high, unfinished, {each: n for each, n in zip(unfinished, counts, strict=True) if n})

    def checkpoint(self) -> tuple[int, str]:
        marks = [*sorted(self.unfinished), self.high]
        steps = (f"{later - each}{ATTEMPTS[self.attempts.get(each, 0)]}" for each, later in pairwise(marks))
        return marks[0], PREFIX + "".join(steps).removesuffix(",")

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
        for offset in offsets:
            self.unfinished.discard(offset)
            self.attempts.pop(offset, None)
        self._measure()

    def backlog(self, end: int) -> int:
        """How many offsets below `end` are not done."""
        return max(end - self.high, 0) + len(self.unfinished)

    def unread_below(self, position: int) -> int:
        """How many offsets below `position` are neither done nor in hand."""
        return max(position - self.high, 0) + sum(offset < position for offset in self._awaited)

    def _forget_awaited_below(self, offset: int) -> None:
        # Compaction or retention took these records. Waiting for them would pin the commit for ever.
        while self._awaited and self._awaited[-1] < offset:
            self.unfinished.remove(self._awaited.pop())

    def _measure(self) -> None:
        self._size = len(self.checkpoint()[1]) + 1  # The last step may yet get its count.
