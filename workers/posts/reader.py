"""The one reader of post files: JSON Lines, streamed."""

import codecs
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import structlog

from model.errors import HoaxwatchError
from workers.events import MAX_EVENT_BYTES, BadEvent, Post
from workers.posts.decoder import Decoder
from workers.posts.settings import PostSettings

log = structlog.get_logger()

ARRAY_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*(\{|$)")


class PostFile:
    """A file of posts, or standard input for `-`. Bad lines are logged and counted, and the rest go on."""

    def __init__(self, name: str | Path, settings: PostSettings | None = None) -> None:
        path = Path(name)
        self.name = str(path)
        self.base: str | None = str(path.resolve().parent)
        """The folder or http(s) URL under which its relative images lie, if there is one."""
        self.bad_lines = 0
        self.passed_over = 0
        """Events that hold no post, such as likes."""
        self._decoder = Decoder(settings or PostSettings())
        try:
            # Not `sys.stdin` itself: a thread left waiting on that aborts the interpreter at exit.
            self._file = os.fdopen(sys.stdin.fileno(), "rb") if self.name == "-" else path.open("rb")
        except OSError as error:
            raise HoaxwatchError(f"cannot read {path}: {error.strerror}") from error

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line that is not blank, with its number. Of one that is too long, just enough to tell."""
        number = 0
        with self._file as file:
            while line := file.readline(MAX_EVENT_BYTES + 3):
                number += 1
                if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise HoaxwatchError(f"{self.name} is UTF-16: save it as UTF-8")
                if number == 1 and ARRAY_START.match(line):
                    raise HoaxwatchError(f"{self.name} is a JSON array: save it with one post on each line")
                if len(line) > MAX_EVENT_BYTES + 2:
                    yield number, line
                    while line and not line.endswith(b"\n"):
                        line = file.readline(MAX_EVENT_BYTES)
                elif line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line

    def posts(self) -> Iterator[tuple[int, Post]]:
        """Each post, with the number of its line or row."""
        for number, line in self._lines():
            try:
                posts = self._decoder.posts(line)
                self.passed_over += not posts
                yield from ((number, post) for post in posts)
            except BadEvent as bad:
                self.report(number, bad.letter.detail)

    def report(self, number: int, problem: str) -> None:
        self.bad_lines += 1
        log.warning("bad line", file=self.name, line=number, problem=problem)

    def raise_for_bad_lines(self) -> None:
        if self.bad_lines:
            raise HoaxwatchError(
                f"{self.bad_lines:,} of the lines in {self.name} could not be used (see above)"
            )


def post_files(patterns: Sequence[str], settings: PostSettings) -> list[PostFile]:
    return [PostFile(pattern, settings) for pattern in patterns]
