"""From an event, in whichever dialect, to the posts that it holds."""

from collections.abc import Iterable, Sequence

import msgspec

from workers.events import MAX_PAGE_BYTES, BadEvent, DeadLetter, Post, not_a_post, parse_json, parse_post
from workers.posts.dialects import bluesky, mastodon, x_v1, x_v2
from workers.posts.dialects.base import Dialect, Json
from workers.posts.mapping import FieldMapping
from workers.posts.settings import MappingSettings, PostSettings

OURS = ("content-type", b"application/vnd.hoaxwatch.post+json")
"""The header of a record that is one of our own posts, whatever the settings say of the topic's others."""
DIALECTS: dict[str, tuple[Dialect, ...]] = {
    "auto": (bluesky, mastodon, x_v1, x_v2),
    "hoaxwatch": (),
    "bluesky": (bluesky,),
    "mastodon": (mastodon,),
    "x": (x_v1, x_v2),
}
ONLY_OURS = frozenset({"images", "deleted", "updated_at", "meta"})
"""Beside an `id`, any of these marks a post as our own."""


def encoded(post: Post) -> bytes:
    return post.model_dump_json(exclude_defaults=True).encode()


class Decoder:
    def __init__(self, settings: PostSettings) -> None:
        self._dialects = DIALECTS[settings.format]
        self._named = None if settings.format == "auto" or not self._dialects else self._dialects[-1]
        mapping = settings.mapping if settings.format == "auto" else None
        self._is_mapped = mapping is not None
        self._mapping = FieldMapping(mapping or MappingSettings(), settings.day_first)
        self.id_columns = self._mapping.id_columns
        """The names by which the header of a table is known."""

    def posts(
        self, value: bytes | None, key: bytes | None = None, headers: Sequence[tuple[str, bytes | None]] = ()
    ) -> list[Post]:
        """None for a like or a follow, several for a page of results. Raises BadEvent and nothing else."""
        if value is None or OURS in headers or not self._dialects:
            return [parse_post(value, key)]
        if len(value) > MAX_PAGE_BYTES:
            raise BadEvent(DeadLetter("too_large", f"a page may have at most {MAX_PAGE_BYTES:,} bytes"))
        event = parse_json(value)
        if self._is_mapped:
            if not isinstance(event, dict):
                raise not_a_post("an event must be a JSON object")
            return _validated(self._mapping.posts(event))
        if dialect := self._dialect_of(event):
            return _translated(event, dialect)
        if isinstance(event, list) and event and (dialect := self._dialect_of(event[0])):
            return [post for each in event for post in _translated(each, dialect)]
        if isinstance(event, dict) and event.keys().isdisjoint(("id", "text", "images")):
            raise not_a_post(
                f"an event of no known kind, with the fields {', '.join(event)[:200] or '(none)'}: "
                "a post needs an `id`, or posts.mapping to say where that is"
            )
        return [parse_post(value, key)]

    def posts_in_row(self, row: Json) -> list[Post]:
        """Likewise for a row of a table. One with an `id` and no object in any cell is our own."""
        may_be_foreign = not self._is_mapped and ("id" not in row or dict in map(type, row.values()))
        if may_be_foreign and (dialect := self._dialect_of(row)):
            return _translated(row, dialect)
        return _validated(self._mapping.posts(row))

    def _dialect_of(self, event: object) -> Dialect | None:
        if not isinstance(event, dict):
            return None
        if self._named or "id" not in event or ONLY_OURS.isdisjoint(event):
            for dialect in self._dialects:
                if dialect.recognises(event):
                    return dialect
        return self._named


def _translated(event: Json, dialect: Dialect) -> list[Post]:
    try:
        beside = {name: event[name] for name in ("label", "event") if name in event}
        if dialect is mastodon and "payload" in event:
            beside.pop("event", None)  # There it is the kind of event, not a story.
        return _validated(
            post | beside
            for post in dialect.posts(event)
            if "deleted" in post or post["text"] or post["images"]
        )
    except KeyError as error:
        raise not_a_post(f"not an event of {dialect.NAME}: it lacks {error}") from error
    except (TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        raise not_a_post(f"a malformed event of {dialect.NAME}: {error}") from error


def _validated(posts: Iterable[Json]) -> list[Post]:
    """By the parser that detectors use, so that no post read here is past one of its limits."""
    return [parse_post(_as_json(post)) for post in posts]


def _as_json(post: Json) -> bytes:
    try:
        return msgspec.json.encode(post)
    except (TypeError, ValueError, RecursionError) as error:
        raise not_a_post(f"a field cannot be written as JSON: {error}") from error
