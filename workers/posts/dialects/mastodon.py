"""Mastodon: the events of its streaming API, and the statuses of its REST API."""

import html
import re
from collections.abc import Iterator
from typing import Any

from workers.events import MAX_IMAGES, parse_json
from workers.posts.dialects.base import Json, at, objects, present
from workers.posts.times import iso_time

NAME = "Mastodon"
STATUSES = ("update", "status.update")
EVENTS = (
    *STATUSES,
    "delete",
    "notification",
    "notifications_merged",
    "filters_changed",
    "conversation",
    "announcement",
    "announcement.reaction",
    "announcement.delete",
    "encrypted_message",
)
LINE_END = re.compile(r"<br\s*/?>|</li>")
BLOCK_END = re.compile(r"</(?:p|blockquote|pre|h[1-6])>")
TAG = re.compile(r"<[^<>]*>")


def recognises(event: Json) -> bool:
    if "id" in event:
        return _is_status(event)
    if event.get("event") in EVENTS:
        payload = event.get("payload")
        return "stream" in event or isinstance(payload, str) or _is_status(payload)
    return _is_status(at(event, "statuses", 0))


def posts(event: Json) -> Iterator[Json]:
    """No version has `updated_at`. A delete bears no time, and a status's own is up to a remote server."""
    if "id" in event:
        yield _post(event)
    elif "statuses" in event:
        yield from map(_post, event["statuses"])
    elif event["event"] == "delete":
        yield {"id": event["payload"], "deleted": True}
    elif event["event"] in STATUSES:
        payload = event["payload"]
        yield _post(parse_json(payload.encode()) if isinstance(payload, str) else payload)


def _is_status(event: Any) -> bool:
    if not (isinstance(event, dict) and "content" in event and isinstance(event.get("account"), dict)):
        return False
    return "media_attachments" in event or not event.get("text")


def _post(status: Json) -> Json:
    shown = status.get("reblog") or status
    paragraphs = (shown.get("spoiler_text"), _plain(shown["content"] or ""))
    images = map(_image, objects(shown.get("media_attachments")))
    return {
        "id": status["id"],  # The local one, which is all that a delete carries.
        "text": "\n\n".join(filter(None, paragraphs)),
        "images": list(filter(None, images))[:MAX_IMAGES],
        "created_at": iso_time(status.get("created_at")),
        "lang": shown.get("language"),
        "meta": present(author=at(status, "account", "acct"), url=shown.get("url"), uri=status.get("uri")),
    }


def _plain(content: str) -> str:
    """Servers reduce a status to a few plain tags, so this needs no parser."""
    return html.unescape(TAG.sub("", BLOCK_END.sub("\n\n", LINE_END.sub("\n", content)))).strip()


def _image(attachment: Json) -> Any:
    match attachment.get("type"):
        case "image":
            return attachment.get("url") or attachment.get("remote_url") or attachment.get("preview_url")
        case "unknown":  # The server has not fetched it.
            return attachment.get("remote_url") or attachment.get("url")
        case _:
            return attachment.get("preview_url")
