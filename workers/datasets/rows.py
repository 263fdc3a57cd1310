"""What every reader gives: each row of a data set, as a post or with the reason that it is not one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from workers.events import BadEvent, Post, parse_post

Reason = Literal[
    "malformed", "repeated_id", "conflicting_labels", "humor", "no_image_file", "no_text", "not_crawled"
]


@dataclass(frozen=True, slots=True)
class LeftOut:
    reason: Reason
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    file: Path
    line: int
    outcome: Post | LeftOut
    album: Mapping[str, Path | None] = field(default_factory=dict)
    """The images that the row names, each with its file if there is one."""


@dataclass(frozen=True, slots=True)
class Dataset:
    splits: dict[str, list[Row]]
    """By the name of the file to write, in the order to write them."""
    notes: list[str]
    """What someone who trains on the result has to know."""


def post_of(**fields: object) -> Post | LeftOut:
    """Goes through the parser that will read the result, so that no line is refused later."""
    try:
        # Half of a surrogate pair has no UTF-8. As an escape, the parser mends it.
        return parse_post(json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace"))
    except BadEvent as bad:
        return LeftOut("malformed", bad.letter.detail)


def reference(image: Path) -> str:
    """Where an image file goes, relative to the posts."""
    return f"images/{image.name}"


def once_each(rows: Iterable[Row]) -> Iterator[Row]:
    """A second post with an id would count as an edit. Where their labels differ, neither can be trusted."""
    rows = list(rows)
    labels = defaultdict[str, set[str]](set)
    for row in rows:
        if isinstance(row.outcome, Post):
            labels[row.outcome.id].add(row.outcome.label)
    seen = set[str]()
    for row in rows:
        if isinstance(post := row.outcome, Post):
            if len(labels[post.id]) > 1:
                row = replace(row, outcome=LeftOut("conflicting_labels", post.id))
            elif post.id in seen:
                row = replace(row, outcome=LeftOut("repeated_id", post.id))
            seen.add(post.id)
        yield row
