"""What a detector reads from and commits to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from workers.events import Outcome, Source


@dataclass(frozen=True, slots=True, eq=False)
class Event:
    """One record, as it was read."""

    source: Source
    value: bytes | None
    timestamp_ms: int
    key: bytes | None = None
    headers: Sequence[tuple[str, bytes | None]] = ()
    is_rescore: bool = False
    claim: object = None
    """The stream's token for the assignment under which it read this."""

    @property
    def size(self) -> int:
        return len(self.value or b"") + len(self.key or b"")


Finished = tuple[Event, Sequence[Outcome]]


class Stream(Protocol):
    """One `poll` and one `commit` may be under way at once. Neither blocks the event loop."""

    @property
    def ended(self) -> bool:
        """Whether `poll` has given its last event."""

    @property
    def losses(self) -> int:
        """Rises whenever `owns` turns false for events that were handed out."""

    async def poll(self, limit: int) -> list[Event]:
        """Up to `limit` events, waiting only briefly. Call it with 0 when full, to keep the stream alive."""

    def owns(self, event: Event) -> bool:
        """False once the event is someone else's or will be read again, so that work on it is wasted."""

    async def commit(self, finished: Sequence[Finished]) -> None:
        """Publish the outcomes and record their events as done, together and in any order.

        If that cannot be done, the stream rewinds: it disowns all that is in hand, and reads it again.
        """
