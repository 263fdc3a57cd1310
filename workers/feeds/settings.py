"""The `bluesky` section of the settings."""

from pydantic import Field

from model.schema import Section


class BlueskySettings(Section):
    url: str = "wss://jetstream2.us-east.bsky.network/subscribe"
    """The Jetstream to follow."""
    languages: list[str] = Field([])
    """Only posts in one of these, such as `en`."""
    keywords: list[str] = Field([])
    """Only posts that hold one of these."""
    has_image: bool = False
    """Only posts with an image."""
    sample: float = Field(1, gt=0, le=1)
    """The share of the posts to keep."""
