"""What an event asks for, and the verdicts that answer it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from model.scorer import Score
from workers.events import Cause, ImageReport, Post, Source, Verdict, parse_verdict
from workers.posts.decoder import Decoder
from workers.streams.base import Event
from workers.streams.letters import first_reading

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_TIMESTAMP_MS = 253_402_300_799_999
"""The end of the year 9999. A producer that stamps its records in nanoseconds lands beyond it."""
REVISE = "hoaxwatch.reviews-read"
"""The header of a verdict that is sent back only to be matched again, with the reviews before that offset."""


def recorded_at(event: Event) -> datetime:
    return EPOCH + timedelta(milliseconds=min(max(event.timestamp_ms, 0), LAST_TIMESTAMP_MS))


def version_of(post: Post, event: Event) -> str:
    """The post's `updated_at` or else its record's time, then its partition and offset, in fixed widths."""
    when = (post.updated_at or recorded_at(event)).replace(tzinfo=None).isoformat(timespec="microseconds")
    # Without a key, partitions and offsets say nothing of order, so a delete wins a tie in time.
    tie = "/delete" if post.deleted and event.key is None else ""
    return f"{when}Z{tie}/{event.source.partition:06}/{event.source.offset:019}"


@dataclass(frozen=True, slots=True)
class Job:
    post: Post
    cause: Cause
    version: str
    revision: int
    source: Source
    earlier: Verdict | None = None
    reviews_read: int | None = None
    """Set if it is only to be matched again."""
    started: float = field(default_factory=time.perf_counter)

    @classmethod
    def all_of(cls, event: Event, decoder: Decoder) -> list[Self]:
        """One for each post in the event. Raises BadEvent."""
        # What is scored again keeps its version, so it cannot undo a later edit or revive a deleted post.
        event = first_reading(event)
        if event.is_rescore:
            return [cls._again(parse_verdict(event.value), dict(event.headers).get(REVISE))]
        return [cls._first(post, event) for post in decoder.posts(event.value, event.key, event.headers)]

    @classmethod
    def _first(cls, post: Post, event: Event) -> Self:
        cause: Cause = "rescore" if event.retries else "delete" if post.deleted else "new"
        return cls(post, cause, version_of(post, event), event.retries, event.source)

    @classmethod
    def _again(cls, earlier: Verdict, revise: bytes | None) -> Self:
        post = Post.model_construct(
            id=earlier.post_id,
            deleted=earlier.verdict == "withdrawn",
            images=[image.ref for image in earlier.images],
            **earlier.model_dump(include={"text", "created_at", "lang", "meta"}),
        )
        reviews_read = int(revise[:18]) if revise and revise.isdigit() else None
        return cls(
            post, "rescore", earlier.version, earlier.revision + 1, earlier.source, earlier, reviews_read
        )

    def revised(self, earlier: Verdict) -> Verdict:
        return earlier.model_copy(
            update={"cause": "review", "revision": self.revision, "scored_at": datetime.now(UTC)}
        )

    def withdrawal(self, model: str) -> Verdict:
        return self._verdict(model, verdict="withdrawn")

    def verdict(self, model: str, score: Score, images: Sequence[ImageReport]) -> Verdict:
        if self.earlier:  # An image that has gone from the web must not take its review with it.
            images = [
                now if now.status == "ok" else now.model_copy(update={"fingerprint": then.fingerprint})
                for now, then in zip(images, self.earlier.images, strict=True)
            ]
        return self._verdict(
            model,
            verdict=score.label,
            p_fake=score.p_fake,
            modalities=score.modalities,
            unfamiliar=score.unfamiliar,
            text=self.post.text,
            text_cut=score.text_cut,
            images=images,
            created_at=self.post.created_at,
            lang=self.post.lang,
        )

    def _verdict(self, model: str, **findings: Any) -> Verdict:
        return Verdict(
            post_id=self.post.id,
            cause=self.cause,
            version=self.version,
            revision=self.revision,
            meta=self.post.meta,
            model=model,
            scored_at=datetime.now(UTC),
            latency_ms=round((time.perf_counter() - self.started) * 1000, 1),
            source=self.source,
            **findings,
        )
