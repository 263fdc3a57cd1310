"""What a detector reads from and commits to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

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
    base: str | None = None
    """Where its relative images lie, if not under `images.base`."""
    claim: object = None
    """The stream's token for the assignment under which it read this."""
    watched: bool = False
    """Whether an earlier detector may have died with it in hand."""
    attempts: int = 0
    """What earlier detectors noted for it, and did not live to take back."""
    retries: int = 0
    """How often it has been sent again as a dead letter."""

    @classmethod
    def of(cls, record: Any, **more: Any) -> Self:
        """From a record of kafka-python's."""
        source = Source(topic=record.topic, partition=record.partition, offset=record.offset)
        return cls(source, record.value, record.timestamp, record.key, record.headers, **more)

    @property
    def size(self) -> int:
        headers = sum(len(name.encode()) + len(data or b"") + 10 for name, data in self.headers)
        return len(self.value or b"") + len(self.key or b"") + headers


Finished = tuple[Event, Sequence[Outcome]]


class Stream(Protocol):
    """One `poll` and any number of `commit`s may be under way at once. No method blocks the event loop."""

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

    def note_attempts(self, event: Event, attempts: int) -> None:
        """The next commit stores this number for whoever reads the event after our death."""

    async def commit(self, finished: Sequence[Finished]) -> None:
        """Publish the outcomes and record their events as done, together and in any order.

        If that cannot be done, the stream rewinds: it disowns all that is in hand, and reads it again.
        """
