"""A file of labels, kept apart from the posts and joined to them by id."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import structlog
from pydantic_core import from_json

from model.errors import HoaxwatchError
from workers.events import BadEvent, is_fake
from workers.posts.cells import id_of, is_blank
from workers.posts.reader import records

log = structlog.get_logger()


class Labels:
    """Rows with an `id` (or `post_id`) and a `label`. Bad ones are logged and counted, and the rest go on."""

    def __init__(self, name: str) -> None:
        self.is_fake: dict[str, bool] = {}
        self.bad_lines = 0
        self._disputed: set[str] = set()
        for number, record in records(name):
            try:
                if isinstance(record, BadEvent):
                    raise record
                self._add({column.strip().lower(): cell for column, cell in record.items()})
            except (BadEvent, ValueError) as problem:
                self.bad_lines += 1
                log.warning("bad line in the labels", line=number, problem=str(problem))
        if not self.is_fake:
            raise HoaxwatchError("the labels file has no row with an `id`, and a `label` of `fake` or `real`")

    def _add(self, row: Mapping[str, Any]) -> None:
        if is_blank(cell := row.get("post_id", row.get("id"))):
            raise ValueError("it has no `id`")
        if is_blank(row.get("label")):
            return
        post_id, label = id_of(cell), is_fake(row["label"])
        if label is None:
            raise ValueError("`label` must be `fake` or `real`")  # Data sets differ on what 0 and 1 mean.
        if post_id in self._disputed or self.is_fake.setdefault(post_id, label) != label:
            self._disputed.add(post_id)
            self.is_fake.pop(post_id, None)
            raise ValueError("this post is labelled both `fake` and `real`, so neither counts")

    def unmatched(self, verdicts: Path) -> int:
        """The labels whose post has no verdict there. A withdrawal is none."""
        left = set(self.is_fake)
        with verdicts.open("rb") as lines:
            for verdict in map(from_json, lines):
                if verdict["verdict"] != "withdrawn":
                    left.discard(verdict["post_id"])
        return len(left)
