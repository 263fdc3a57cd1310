"""The one reader of files of posts, whatever their place, container and dialect."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import structlog

from model.errors import HoaxwatchError
from workers.events import BadEvent, Post, not_a_post, parse_json
from workers.posts.containers.recognise import items
from workers.posts.decoder import Decoder
from workers.posts.settings import PostSettings
from workers.posts.stored import Stored, matching

log = structlog.get_logger()


class PostFile:
    """A file, a URL, or standard input for `-`. Bad lines are logged and counted, and the rest go on."""

    def __init__(self, name: str | Path | Stored, settings: PostSettings | None = None) -> None:
        """Raises HoaxwatchError if there is no such file. It is open only while `posts` is being read."""
        self._stored = stored = name if isinstance(name, Stored) else Stored(name)
        self._settings = settings or PostSettings()
        self.name = stored.name
        """Fit for logs and verdicts: without a URL's login or signature."""
        self.address = stored.address
        """What another process opens it by. It may hold a secret."""
        self.base = stored.base
        """The folder or http(s) URL under which its relative images lie, if there is one."""
        self.size = stored.size
        self.stamp = stored.stamp
        """Differs once the file has changed. None for a pipe."""
        self.bad_lines = 0
        self.passed_over = 0
        """Events that hold no post, such as likes."""

    @property
    def position(self) -> int:
        """Roughly how much of `size` has been read."""
        return self._stored.bytes_read if self.size is None else min(self._stored.bytes_read, self.size)

    def posts(self) -> Iterator[tuple[int, Post]]:
        """Each post with the number of its line, row or place in an array. A page's posts share one."""
        decoder = Decoder(self._settings)
        for number, item in items(self._stored, decoder.id_columns, self._settings.encoding):
            try:
                if isinstance(item, BadEvent):
                    raise item
                posts = decoder.posts(item) if isinstance(item, bytes) else decoder.posts_in_row(item)
            except BadEvent as bad:
                self.report(number, bad.letter.detail)
                continue
            self.passed_over += not posts
            for post in posts:
                yield number, post

    def report(self, number: int, problem: str) -> None:
        self.bad_lines += 1
        log.warning("bad line", file=self.name, line=number, problem=problem)

    def raise_for_bad_lines(self) -> None:
        raise_for_bad_lines([self])


def post_files(patterns: Sequence[str], settings: PostSettings) -> list[PostFile]:
    """The files that these names and globs stand for, in order and once each."""
    found = {stored.address: stored for pattern in patterns for stored in matching(pattern)}
    return [PostFile(stored, settings) for stored in found.values()]


def raise_for_bad_lines(files: Sequence[PostFile]) -> None:
    if bad := [file for file in files if file.bad_lines]:
        where = bad[0].name if len(bad) == 1 else f"{len(bad):,} files"
        count = sum(file.bad_lines for file in bad)
        raise HoaxwatchError(f"{count:,} of the lines in {where} could not be used (see above)")


def records(
    name: str | Path, ids: Collection[str] = ("id", "post_id"), encoding: str | None = None
) -> Iterator[tuple[int, Mapping[str, Any] | BadEvent]]:
    """The objects or rows of any file, before any dialect. A table's header is known by one of `ids`."""
    for number, item in items(Stored(name), ids, encoding):
        try:
            record = parse_json(item) if isinstance(item, bytes) else item
        except BadEvent as bad:
            record = bad
        yield number, record if isinstance(record, dict | BadEvent) else not_a_post("not a JSON object")
