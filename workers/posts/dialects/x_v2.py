"""X's API v2: its streams and pages, tweets as twarc flattens them, and compliance events."""

from collections.abc import Iterator
from typing import Any

from workers.posts.dialects.base import Json, at, objects
from workers.posts.dialects.x import tweet_as_post
from workers.posts.times import iso_time

NAME = "X v2"
COMPLIANCE = frozenset({"delete", "withheld", "drop", "undrop", "tweet_edit", "scrub_geo"})


def recognises(event: Json) -> bool:
    if "id" in event:
        return _is_lone_tweet(event) or _is_compliance_result(event)
    if data := event.get("data"):
        first = data[0] if isinstance(data, list) else data
        return _may_be_tweet(first) or any(at(first, kind, "event_at") for kind in COMPLIANCE)
    return at(event, "meta", "result_count") == 0 or bool(at(event, "errors", 0, "title"))


def posts(event: Json) -> Iterator[Json]:
    if _is_compliance_result(event):
        if event["action"] == "delete":
            yield {"id": event["id"], "deleted": True}
        return
    if "data" not in event and ("id" in event or not recognises(event)):
        event = {"data": event}
    data, includes = event.get("data") or [], event.get("includes") or {}
    included: Json = {
        kind: {each.get(key): each for each in objects(includes.get(kind))}
        for kind, key in (("tweets", "id"), ("users", "id"), ("media", "media_key"))
    }
    for item in data if isinstance(data, list) else [data]:
        if "id" in item or COMPLIANCE.isdisjoint(item):
            yield _post(item, **included)
        elif "delete" in item:
            yield {"id": item["delete"]["tweet"]["id"], "deleted": True}


def _may_be_tweet(item: Any) -> bool:
    if not (isinstance(item, dict) and "text" in item and "images" not in item):
        return False
    return isinstance(item.get("id"), str) and item["id"].isdecimal()


def _is_lone_tweet(event: Json) -> bool:
    """The least of tweets is one of our own posts too, so it takes something that only X writes."""
    return _may_be_tweet(event) and bool(
        isinstance(event.get("edit_history_tweet_ids"), list)
        or at(event.get("referenced_tweets"), 0, "type")
        or at(event.get("attachments"), "media_keys")
        or at(event.get("note_tweet"), "text")
        or at(event.get("__twarc"), "url")
        or at(event.get("public_metrics"), "retweet_count") is not None
    )


def _is_compliance_result(event: Json) -> bool:
    return "text" not in event and event.get("action") in ("delete", "scrub_geo", "tweet_edit")


def _post(tweet: Json, tweets: Json, users: Json, media: Json) -> Json:
    shown = tweet
    for reference in objects(tweet.get("referenced_tweets")):
        if reference["type"] == "retweeted":
            shown = reference if reference.get("text") else tweets.get(reference["id"], tweet)
    author = tweet.get("author") or users.get(tweet.get("author_id", ""))
    return tweet_as_post(
        id=tweet["id"],
        text=at(shown.get("note_tweet"), "text") or shown["text"],
        images=_images(shown, media) or _images(tweet, media),
        created_at=iso_time(tweet.get("created_at")),
        lang=shown.get("lang"),
        author=at(author, "username") or tweet.get("author_id"),
        first_id=at(tweet.get("edit_history_tweet_ids"), 0),
    )


def _images(tweet: Json, media: Json) -> list[str]:
    attachments = tweet.get("attachments") or {}
    attached = attachments.get("media") or map(media.get, attachments.get("media_keys") or ())
    return [url for each in attached if (url := at(each, "url") or at(each, "preview_image_url"))]
