"""Tells a post that cannot be scored from a model that cannot score."""

import asyncio

from model.errors import HoaxwatchError
from workers.events import DeadLetter, Post

WINDOW = 1000
HOLD_S = 2


class Failures:
    """A few failures are their posts' fault. More than `limit` among the last WINDOW posts are ours."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._recent: dict[int, int] = {}

    async def blame(self, post: Post, error: Exception, scored: int) -> DeadLetter:
        """`scored` is the number of posts so far. Raises HoaxwatchError when the fault is ours."""
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        self._recent = {key: then for key, then in self._recent.items() if scored - then < WINDOW}
        self._recent[hash(tuple(post.images) or post.text)] = scored  # Reposts count once.
        if len(self._recent) > self._limit:
            raise HoaxwatchError(
                f"{len(self._recent)} different posts could not be scored, so the fault is not theirs. "
                f"The last met {cause}. To dead-letter them and go on, raise batching.max_failures"
            ) from error
        await asyncio.sleep(HOLD_S)  # If the rest of its batch fails too, no letter goes out.
        return DeadLetter("failed", cause)
