"""X's API v1.1: tweets, pages of a search, and the notices of its streams."""

from collections.abc import Iterator
from typing import Any

from workers.posts.dialects.base import Json, at, objects
from workers.posts.dialects.x import tweet_as_post
from workers.posts.times import iso_time, tweet_time

NAME = "X v1.1"
MARKS = frozenset({"entities", "extended_entities", "extended_tweet", "retweeted_status", "full_text"})
NOTICES = frozenset(
    {
        "limit",
        "scrub_geo",
        "status_withheld",
        "user_withheld",
        "disconnect",
        "warning",
        "friends",
        "tweet_edit",
    }
)


def recognises(event: Json) -> bool:
    if _is_tweet(event):
        return True
    if "id" in event:
        return False
    if len(event) == 1 and not NOTICES.isdisjoint(event):
        return True
    return bool(at(event, "delete", "status")) or "search_metadata" in event or _is_tweet(at(_page(event), 0))


def posts(event: Json) -> Iterator[Json]:
    if status := at(event, "delete", "status"):
        yield {"id": status.get("id_str") or status["id"], "deleted": True}
    elif _is_tweet(event):
        yield _post(event)
    else:
        yield from map(_post, _page(event))


def _is_tweet(event: Any) -> bool:
    if not (isinstance(event, dict) and ("text" in event or "full_text" in event)):
        return False
    if "id_str" in event and not MARKS.isdisjoint(event):
        return True
    return ("id" in event or "id_str" in event) and tweet_time(event.get("created_at")) is not None


def _page(event: Json) -> Any:
    return event.get("statuses") or event.get("results") or []


def _post(tweet: Json) -> Json:
    shown = tweet.get("retweeted_status") or tweet
    whole = shown.get("extended_tweet") or shown
    media = at(whole.get("extended_entities") or whole.get("entities"), "media")
    return tweet_as_post(
        id=tweet.get("id_str") or tweet["id"],
        text=whole.get("full_text") or shown["text"],
        images=[each.get("media_url_https") or each.get("media_url") for each in objects(media)],
        created_at=tweet_time(tweet.get("created_at")) or iso_time(tweet.get("created_at")),
        lang=shown.get("lang"),
        author=at(tweet, "user", "screen_name"),
        first_id=at(tweet.get("edit_history"), "initial_tweet_id"),
    )
