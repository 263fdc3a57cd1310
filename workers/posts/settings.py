"""The `posts` section of the settings."""

from typing import Literal

from model.schema import Section


class PostSettings(Section):
    format: Literal["auto", "hoaxwatch", "bluesky", "mastodon", "x"] = "auto"
    """Whose events these are. `auto` tells by the shape of each."""
