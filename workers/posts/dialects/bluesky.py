"""Bluesky: the events of Jetstream v1 and v2, and posts as its API shows them."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from workers.events import MAX_IMAGES
from workers.posts.dialects.base import Json, at, objects
from workers.posts.times import EPOCH, iso_time

NAME = "Bluesky"
POSTS = "app.bsky.feed.post"
V2 = "network.bsky.jetstream."


def recognises(event: Json) -> bool:
    if "id" in event:
        return False
    return ("did" in event and "kind" in event) or _is_v2(event) or bool(_views(event))


def posts(event: Json) -> Iterator[Json]:
    if "kind" in event:
        if event["kind"] == "commit" and (commit := event["commit"])["collection"] == POSTS:
            yield _change(event["did"], commit, EPOCH + timedelta(microseconds=event["time_us"]))
    elif views := _views(event):
        for view in views:
            did, collection, rkey = view["uri"].removeprefix("at://").split("/")
            if collection == POSTS:
                yield _post(did, rkey, view["record"], view.get("indexedAt"))
    else:
        commit = event.get("payload", event)
        if commit["$type"].endswith("#commit") and commit["collection"] == POSTS:
            yield _change(commit["did"], commit, commit["time"])


def _is_v2(event: Json) -> bool:
    return str(at(event.get("payload", event), "$type")).startswith(V2)


def _views(event: Json) -> list[Json]:
    """A post alone, or those of a page of a search or a feed."""
    items = objects(event.get("posts") or event.get("feed")) or [event]
    views = (item.get("post", item) for item in items)
    return [view for view in views if at(view, "record") and str(at(view, "uri")).startswith("at://")]


def _change(did: str, commit: Json, seen_at: object) -> Json:
    """Jetstream's clock orders the versions. The author's could put a post beyond its own delete."""
    if commit["operation"] == "delete":
        return {"id": _uri(did, commit["rkey"]), "deleted": True, "updated_at": seen_at}
    return _post(did, commit["rkey"], commit["record"], seen_at)


def _post(did: str, rkey: str, record: Json, seen_at: object) -> Json:
    # The record is whatever its author wrote, and a flaw beside the text must not keep it from being scored.
    cids = [at(blob, "ref", "$link") or at(blob, "cid") for blob in _blobs(record.get("embed"))]
    images = [f"https://cdn.bsky.app/img/feed_thumbnail/plain/{did}/{cid}@jpeg" for cid in cids if cid]
    video = at(record, "embed", "video") or at(record, "embed", "media", "video")
    if cid := at(video, "ref", "$link"):
        images.append(f"https://video.bsky.app/watch/{did.replace(':', '%3A')}/{cid}/thumbnail.jpg")
    languages = record.get("langs")
    return {
        "id": _uri(did, rkey),
        "text": record.get("text"),
        "images": images[:MAX_IMAGES],
        "created_at": iso_time(record.get("createdAt")) or seen_at,
        "updated_at": seen_at,
        "lang": str(languages[0]) if languages and isinstance(languages, list) else None,
        "meta": {"author": did, "url": f"https://bsky.app/profile/{did}/post/{rkey}"},
    }


def _blobs(embed: Any) -> list[Any]:
    """Of pictures, a gallery or a link's card, with or without a quoted post beside them."""
    if not (embed := at(embed, "media") or embed):
        return []
    pictures = objects(at(embed, "images") or at(embed, "items"))
    return [picture.get("image") for picture in pictures] or [at(embed, "external", "thumb")]


def _uri(did: str, rkey: str) -> str:
    return "/".join(("at:/", did, POSTS, rkey))  # Unlike a format string, this refuses a null.
