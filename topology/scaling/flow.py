"""The rates of the input and the age of its backlog, from offsets alone, so no producer's clock matters."""

from collections import defaultdict, deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from workers.streams.admin import Position

WINDOW_S = 10
PRECISION = 0.02
"""Of an age. So a backlog of days takes a few hundred notes for each partition."""


class Reading(NamedTuple):
    arriving: float
    served: float
    lag: int
    age_s: float


class Crew:
    """Tells whether the same detectors have been at work for a whole window."""

    def __init__(self) -> None:
        self._members: object = None
        self._since_s = 0.0

    def is_steady(self, at_s: float, members: object) -> bool:
        if members != self._members:
            self._members, self._since_s = members, at_s
        return at_s - self._since_s >= WINDOW_S


class Flow:
    def __init__(self) -> None:
        self._totals = deque[tuple[float, int, int]]()
        self._unread = defaultdict[Hashable, deque[tuple[int, float]]](deque)
        """By partition, ends that have not been read up to, and when each was first seen."""

    def read[Partition: Hashable](self, at_s: float, positions: Mapping[Partition, Position]) -> Reading:
        """A backlog that is there at the first call is aged from then."""
        arrived, lag = (sum(getattr(each, name) for each in positions.values()) for name in ("end", "lag"))
        self._totals.append((at_s, arrived, arrived - lag))
        while len(self._totals) > 2 and self._totals[1][0] <= at_s - WINDOW_S:
            self._totals.popleft()
        then_s, arrived_then, done_then = self._totals[0]
        arriving, served = (
            max(more, 0) / (at_s - then_s or 1)
            for more in (arrived - arrived_then, arrived - lag - done_then)
        )
        age_s = max(self._age_s(at_s, self._unread[name], each) for name, each in positions.items())
        return Reading(arriving, served, lag, age_s)

    @staticmethod
    def _age_s(at_s: float, unread: deque[tuple[int, float]], position: Position) -> float:
        while unread and (unread[0][0] <= position.high or unread[0][0] > position.end):
            unread.popleft()
        if not unread:
            unread += [(position.end, at_s)] * (position.end > position.high)
        elif position.end > unread[-1][0] and at_s - unread[-1][1] >= PRECISION * (at_s - unread[0][1]):
            unread.append((position.end, at_s))
        return at_s - unread[0][1] if unread else 0
