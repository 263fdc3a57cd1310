"""The `bluesky` section of the settings."""

from typing import Annotated

from pydantic import Field, field_validator

from model.schema import Section
from workers.feeds.protocol import V2_PATH, Endpoint


class BlueskySettings(Section):
    url: str = Field(f"wss://jetstream.us-east.bsky.network{V2_PATH}", repr=False)  # It may hold a token.
    """The Jetstream to follow. Its path says which protocol it speaks: `/subscribe` is v1."""
    languages: list[Annotated[str, Field(pattern=r"^[A-Za-z]{1,8}(-[A-Za-z0-9]{1,8})*$")]] = Field([])
    """Only posts in one of these. `en` also matches `en-US`."""
    keywords: list[Annotated[str, Field(pattern=r"\S")]] = Field([])
    """Only posts whose text holds one of these, in any case."""
    has_image: bool | None = None
    """Only posts with an image. Unset, the demo takes only those, and `feed` takes all."""
    sample: float = Field(1, gt=0, le=1)
    """The share of the posts to keep, chosen by a hash of the id."""
    stall_s: float = Field(30, gt=0)
    """A connection that brings no event for so long is replaced."""
    connect_timeout_s: float = Field(30, gt=0)
    """How long to try the Jetstream at the start. Once it has answered, the bridge tries for ever."""

    @field_validator("url")
    @classmethod
    def _a_jetstream(cls, url: str) -> str:
        Endpoint(url)
        return url
