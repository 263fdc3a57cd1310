"""What `check` shows of the posts: ten of them, as they are read."""

from collections import deque
from collections.abc import Sequence
from itertools import islice

import typer
from pydantic_core import to_json

from model.errors import HoaxwatchError
from topology.settings import Settings
from topology.terminal import printable
from workers.events import BadEvent, Post
from workers.posts.decoder import Decoder
from workers.posts.reader import PostFile, raise_for_bad_lines
from workers.streams.history import History, Period

SHOWN = 10
LATEST_RECORDS = 200
"""Of each partition. Most of a network's events hold no post."""
LONGEST_VALUE = 300


def preview_files(files: Sequence[PostFile]) -> None:
    shown = 0
    posts = ((f"{file.name}:{number}", post) for file in files for number, post in file.posts())
    for place, post in islice(posts, SHOWN):
        _show(place, post)
        shown += 1
    passed_over = sum(file.passed_over for file in files)
    typer.echo(f"\nposts shown: {shown}; events passed over: {passed_over:,}")
    raise_for_bad_lines(files)
    if not shown:
        raise HoaxwatchError("there are no posts")


def preview_topic(settings: Settings) -> str | None:
    """Outside any group. A stray bad record is shown, but is a problem only if none is good."""
    history, decoder = (
        History(settings.kafka, settings.topics, settings.topics.posts),
        Decoder(settings.posts),
    )
    spans = history.spans(Period())
    latest = {each: (max(start, end - LATEST_RECORDS), end) for each, (start, end) in spans.items()}
    found, has_posts, passed_over = deque[tuple[str, Post | BadEvent]](maxlen=SHOWN), False, 0
    for event in history.within(latest):
        place = f"partition {event.source.partition}, offset {event.source.offset}"
        try:
            posts = decoder.posts(event.value, event.key, event.headers)
        except BadEvent as bad:
            found.append((place, bad))
        else:
            found.extend((place, post) for post in posts)
            has_posts |= bool(posts)
            passed_over += not posts
    for place, outcome in found:
        _show(place, outcome)
    typer.echo(f"\nshown: {len(found)}; events passed over: {passed_over:,}\n")
    return "none of them is a post: see posts.format and posts.mapping" if found and not has_posts else None


def _show(place: str, post: Post | BadEvent) -> None:
    typer.secho(f"\n{printable(place)}", bold=True)
    fields = (
        post.model_dump(mode="json", exclude_defaults=True) if isinstance(post, Post) else {"BAD": str(post)}
    )
    for name, value in fields.items():
        for each in value if name == "images" else [value]:
            text = each if isinstance(each, str) else to_json(each).decode()
            typer.echo(f"  {name:<11}{printable(text[:LONGEST_VALUE])}{'…' * (len(text) > LONGEST_VALUE)}")
