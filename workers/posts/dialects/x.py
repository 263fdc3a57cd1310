"""What the two versions of X's API have in common."""

from collections.abc import Iterable
from datetime import datetime

from workers.posts.dialects.base import Json, present


def tweet_as_post(
    id: str,
    text: str,
    images: Iterable[str | None],
    created_at: datetime | None,
    lang: str | None,
    author: str | None,
    first_id: str | None,
) -> Json:
    """An edit has an id of its own, by which it is looked up and deleted, so it is a post of its own."""
    return {
        "id": id,
        "text": text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"),
        "images": list(filter(None, images)),
        "created_at": created_at,
        "updated_at": created_at,  # So that it loses to a delete which the stream delivers ahead of it.
        "lang": lang,
        "meta": present(
            author=author, url=f"https://x.com/i/status/{id}", edit_of=first_id != id and first_id
        ),
    }
