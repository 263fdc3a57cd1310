"""A dead letter's record: the event as it came, with headers that say why it failed and where it was."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from workers.events import DeadLetter, Source
from workers.streams.base import Event

PREFIX = "hoaxwatch."
NOTES_BYTES = 4096
"""Room for the notes, and for a key that is worth keeping."""

Headers = list[tuple[str, bytes]]


class Notes(BaseModel):
    """Each is a header, with the prefix."""

    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    timestamp: int
    kind: Literal["post", "rescore"] = "post"
    retries: int = Field(0, ge=0)
    cut_from_bytes: int | None = Field(None, alias="cut-from-bytes")


@dataclass(frozen=True)
class Letter:
    notes: Notes
    event: Event
    """As it was first read."""

    @classmethod
    def of(cls, event: Event, outcome: DeadLetter) -> Self:
        event = first_reading(event)
        notes = Notes(
            reason=outcome.reason,
            detail=outcome.detail[:500],
            **event.source.model_dump(),
            timestamp=event.timestamp_ms,
            kind="rescore" if event.is_rescore else "post",
            retries=event.retries,
        )
        return cls(notes, event)

    @classmethod
    def read(cls, record: Event) -> Self | None:
        """None for a record that is no letter."""
        ours = {name.removeprefix(PREFIX): data for name, data in record.headers if name.startswith(PREFIX)}
        try:
            notes = Notes.model_validate({name: (data or b"").decode() for name, data in ours.items()})
        except ValidationError, UnicodeDecodeError:
            return None
        event = replace(
            record,
            source=Source(topic=notes.topic, partition=notes.partition, offset=notes.offset),
            timestamp_ms=notes.timestamp,
            is_rescore=notes.kind == "rescore",
            retries=notes.retries,
        )
        return cls(notes, event)

    def record(self, max_bytes: int) -> tuple[bytes | None, bytes | None, Headers]:
        """Value, key and headers. Of an event that does not fit, just the start of its value."""
        event, notes, room = self.event, self.notes, max(max_bytes - NOTES_BYTES, 0)
        value, key = event.value, event.key
        # An author's own headers must not pass for ours.
        headers = [(name, data or b"") for name, data in event.headers if not name.startswith(PREFIX)]
        if replace(event, headers=headers).size > room:
            value, key, headers = (value or b"")[:room], key and key[:1024], []
            notes = notes.model_copy(update={"cut_from_bytes": event.size})
        if key is None and value is None:
            value = b""  # kafka-python refuses a record with neither.
        written = notes.model_dump(by_alias=True, exclude_none=True)
        return value, key, headers + [(PREFIX + name, str(note).encode()) for name, note in written.items()]


def first_reading(event: Event) -> Event:
    """For a letter that was sent again, the event behind it, whose place and time give its version."""
    if event.is_rescore and (letter := Letter.read(event)):
        return replace(letter.event, retries=letter.notes.retries + 1)
    return event
