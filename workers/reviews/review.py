"""A review: one opinion of one picture, or of one text that came with none."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from pydantic import Field

from model.errors import HoaxwatchError
from model.matching.wording import LONGEST, Wording
from workers.events import Citation, Fingerprint, ImageReport, Opinion, Time


class Review(Citation):
    """A record of the reviews topic, keyed by its id. A null value withdraws it."""

    schema_version: Literal[1] = Field(1, alias="schema")
    text: str = ""
    """The claim, or at picture scope the caption that the picture came with."""
    image: str | None = None
    """Where the picture was. Only training goes back there."""
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    fingerprint: Fingerprint | None = None
    post_id: str | None = None
    reviewed_at: Time

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.text)

    @cached_property
    def citation(self) -> Citation:
        return Citation.model_validate(self.model_dump(include=set(Citation.model_fields)))


def reviews_of(
    opinion: Opinion, text: str, images: Sequence[ImageReport], post_id: str | None = None
) -> list[Review]:
    """One for each picture. A later review of the same file and words has the same id, and replaces it."""
    pictures, words = {each.sha256: each for each in images if each.fingerprint}, Wording.of(text).words
    if images and not pictures:
        fates = sorted({"blank" if each.status == "ok" else each.status for each in images})
        raise HoaxwatchError(f"there is no picture that a repost could be known by ({', '.join(fates)})")
    if not images and (opinion.scope == "picture" or not words):
        raise HoaxwatchError("there is no picture to review" + ("" if words else ", and no words"))

    def review(image: ImageReport | None) -> Review:
        subject = [
            (image and image.sha256) or "",
            opinion.scope,
            *(words if opinion.scope == "claim" else ()),
        ]
        return Review(
            **dict(opinion),
            id=hashlib.sha256(" ".join(subject).encode()).hexdigest()[:20],
            text=text[:LONGEST],
            image=image and image.ref,
            sha256=image and image.sha256,
            fingerprint=image and image.fingerprint,
            post_id=post_id,
            reviewed_at=datetime.now(UTC),
        )

    return [*map(review, pictures.values())] or [review(None)]


def words_tag(text: str) -> str:
    """What posts without a picture are grouped and matched by."""
    return f"words {' '.join(Wording.of(text).words)}"
