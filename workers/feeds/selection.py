"""Which of a feed's posts are wanted."""

import unicodedata
from collections.abc import Sequence

from workers.events import Post
from workers.feeds.settings import BlueskySettings
from workers.posts.sampling import share_of


class Selection:
    def __init__(self, settings: BlueskySettings) -> None:
        self._settings = settings
        self._languages = tuple(map(_as_prefix, settings.languages))
        self._keywords = list(map(_folded, settings.keywords))

    def wants(self, post: Post, languages: Sequence[str]) -> bool:
        if share_of(post.id) >= self._settings.sample:
            return False
        # A delete has no content to judge by, and may withdraw a post that was wanted.
        return post.deleted or (
            self._by_image(post) and self._by_language(languages) and self._by_keyword(post)
        )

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
