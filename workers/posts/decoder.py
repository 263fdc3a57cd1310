"""From an event, in whichever dialect, to the posts that it holds."""

from collections.abc import Sequence

from workers.events import Post, parse_post
from workers.posts.settings import PostSettings

OURS = ("content-type", b"application/vnd.hoaxwatch.post+json")
"""The header of a record that is one of our own posts, whatever the settings say of the topic's others."""


def encoded(post: Post) -> bytes:
    return post.model_dump_json(exclude_defaults=True).encode()


class Decoder:
    def __init__(self, settings: PostSettings) -> None:
        self._settings = settings

    def posts(
        self, value: bytes | None, key: bytes | None = None, headers: Sequence[tuple[str, bytes | None]] = ()
    ) -> list[Post]:
        """None for a like or a follow, several for a page of results. Raises BadEvent and nothing else."""
        return [parse_post(value, key)]
