"""Which of a feed's posts are wanted."""

import hashlib
import unicodedata
from collections.abc import Sequence

from workers.events import Post
from workers.feeds.settings import BlueskySettings


class Selection:
    def __init__(self, settings: BlueskySettings) -> None:
        self._settings = settings
        self._languages = tuple(map(_as_prefix, settings.languages))
        self._keywords = list(map(_folded, settings.keywords))

    def wants(self, post: Post, languages: Sequence[str]) -> bool:
        if not self._in_sample(post.id):
            return False
        # A delete has no content to judge by, and may withdraw a post that was wanted.
        return post.deleted or (
            self._by_image(post) and self._by_language(languages) and self._by_keyword(post)
        )

    def _in_sample(self, post_id: str) -> bool:
        """By the id alone, so that a post, its edits and its delete go together, in any process."""
        draw = int.from_bytes(hashlib.blake2b(post_id.encode(), digest_size=8).digest())
        return draw < self._settings.sample * 2**64

    def _by_image(self, post: Post) -> bool:
        return bool(post.images) or not self._settings.has_image

    def _by_language(self, spoken: Sequence[str]) -> bool:
        return not self._languages or any(_as_prefix(tag).startswith(self._languages) for tag in spoken)

    def _by_keyword(self, post: Post) -> bool:
        return not self._keywords or any(map(_folded(post.text).__contains__, self._keywords))


def _as_prefix(language: str) -> str:
    """With the dash, `en` is a prefix of `en-US` but not of `enm`."""
    return f"{language.lower()}-"


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
