"""A place in the stream, and finding it again."""

from dataclasses import dataclass

from workers.feeds.protocol import SECOND_US, Frame

DISORDER_US = SECOND_US
"""How far an event's time may lie before that of an earlier event."""
REWIND_US = 5 * SECOND_US
"""Covers that, and the difference between the times at which two servers see an event."""
MAX_HELD_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Cursor:
    time_us: int
    """The latest time so far. Every server understands it."""
    seq: int | None
    """The last frame's number, which means something only to the v2 server that gave it."""
    mark: int
    """The last frame's mark, by which a server shows that it replays the same stream."""


def advanced(cursor: Cursor | None, frame: Frame) -> Cursor | None:
    if not frame.time_us:
        return cursor
    # Capped, since a time from the future would have every later resumption start live.
    so_far = min(cursor.time_us, frame.time_us + DISORDER_US) if cursor else 0
    return Cursor(max(so_far, frame.time_us), frame.seq, frame.mark)


class Overlap:
    """Drops what a replay from before the cursor repeats.

    Only the cursor's own frame proves that those before it were had. Without it, as from another server,
    they all go through: a post twice is better than none.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._held: list[Frame] = []
        self._held_bytes = 0
        self._over = False

    def news(self, frame: Frame) -> list[Frame]:
        if self._over:
            return [frame]
        self._held.append(frame)
        self._held_bytes += len(frame.data)
        found = frame.mark == self._cursor.mark
        if not (found or frame.time_us > self._cursor.time_us or self._held_bytes > MAX_HELD_BYTES):
            return []
        held, self._held, self._over = self._held, [], True
        return [] if found else held
