"""Jetstream's two protocols: how to ask for posts, and what a frame says besides its post."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError
from yarl import URL

from workers.events import Time
from workers.posts.dialects.bluesky import POSTS
from workers.posts.times import EPOCH

V1_PATH = "/subscribe"
V2_PATH = "/xrpc/network.bsky.jetstream.subscribeEvents"
OURS_TO_CHOOSE = {"cursor", "compress", "requireHello", "zstdDictionary"}
MAX_FRAME_BYTES = 4 << 20

MICROSECOND = timedelta(microseconds=1)
SECOND_US = 1_000_000
LAST_US = (datetime.max.replace(tzinfo=UTC) - EPOCH) // MICROSECOND


class Endpoint:
    def __init__(self, url: str) -> None:
        """Raises ValueError."""
        self._url = URL()
        with suppress(ValueError):  # Its message may quote a password.
            self._url = URL(url)
        path = self._url.path
        if not (self._url.scheme in ("ws", "wss") and self._url.host and path.endswith((V1_PATH, V2_PATH))):
            raise ValueError(f"must be wss://HOST{V2_PATH}, or wss://HOST{V1_PATH} for v1")
        if taken := OURS_TO_CHOOSE & self._url.query.keys():
            raise ValueError(f"must not set {min(taken)}, which the bridge chooses")
        self.is_v2 = path.endswith(V2_PATH)
        self.subprotocols = ["xrpc.v1.json"] if self.is_v2 else []

    def __str__(self) -> str:
        """Without a password or a token."""
        return str(self._url.with_user(None).with_query(None))

    def url(self, start: int | None) -> URL:
        """From a time in microseconds, a `seq` of v2, or else live."""
        query: dict[str, str | int] = {
            "collections" if self.is_v2 else "wantedCollections": POSTS,
            # A frame too large to receive would break each connection that resumed before it.
            "maxMessageSizeBytes": MAX_FRAME_BYTES,
        }
        return self._url.update_query(query if start is None else query | {"cursor": start})


def _at(*paths: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*(AliasPath(*path.split(".")) for path in paths)))


class _Envelope(BaseModel):
    time_us: int = Field(0, ge=0, le=LAST_US)
    time: Time | None = _at("payload.witnessedAt", "payload.time")
    seq: int | None = _at("payload.seq")
    languages: Any = _at("commit.record.langs", "payload.record.langs")
    notice: str | None = _at("error", "payload.name")
    message: str | None = _at("message", "payload.message")


class Frame(NamedTuple):
    data: bytes
    time_us: int = 0
    """When the server saw the event, or 0 where the frame does not say."""
    seq: int | None = None
    languages: Sequence[str] = ()
    """All that the author names. A post holds only the first."""
    notice: str | None = None
    """An error or an advice from the server, in place of an event."""

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Never raises: what is wrong with an event is for the decoder to say."""
        try:
            said = _Envelope.model_validate_json(data)
        except ValidationError:
            return cls(data)
        if said.notice:
            return cls(data, notice=": ".join(filter(None, [said.notice, said.message]))[:300])
        time_us = max((said.time - EPOCH) // MICROSECOND, 0) if said.time else said.time_us
        languages = list(map(str, said.languages)) if isinstance(said.languages, list) else []
        return cls(data, time_us, said.seq, languages)

    @property
    def mark(self) -> int:
        """Tells this frame from those around it, with which it may share its time."""
        return zlib.crc32(self.data)


def readable(time_us: int) -> str:
    return (EPOCH + time_us * MICROSECOND).isoformat(timespec="seconds")
