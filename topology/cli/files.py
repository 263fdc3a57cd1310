"""`feed` and `score`: the commands that take files of posts."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import structlog

from topology.settings import Settings
from workers.events import Post, Verdict
from workers.images.settings import is_web
from workers.posts.reader import PostFile, post_files, raise_for_bad_lines

log = structlog.get_logger()


def feed_posts(patterns: Sequence[str], settings: Settings, rate: float | None) -> None:
    from workers.streams.feed import feed, paced

    files = post_files(patterns, settings.posts)

    def posts() -> Iterator[Post]:
        hint_due = settings.images.base is None
        for file in files:
            for _, post in file.posts():
                if hint_due and not all(map(is_web, post.images)):
                    log.warning("images are relative: the service needs images.base for them", file=file.name)
                    hint_due = False
                yield post

    sent = feed(paced(posts(), rate), settings.kafka, settings.topics)
    log.info("fed", posts=sent, **_passed_over(files), topic=settings.topics.posts)
    raise_for_bad_lines(files)


def score_posts(patterns: Sequence[str], settings: Settings) -> None:
    files = post_files(patterns, settings.posts)

    from topology.inprocess import local_scorer, score_files

    scorer, counts = local_scorer(settings), Counter[str]()

    def emit(verdicts: Sequence[Verdict]) -> None:
        sys.stdout.buffer.write("".join(f"{verdict.model_dump_json()}\n" for verdict in verdicts).encode())
        sys.stdout.buffer.flush()
        counts.update(verdict.verdict for verdict in verdicts)
        counts.update("without_their_image" for each in verdicts if each.lacks_its_image)
        counts.update(posts=len(verdicts))

    start = time.perf_counter()
    score_files(files, scorer, settings, emit)
    counts.update(_passed_over(files))
    rate = round(counts["posts"] / (time.perf_counter() - start), 1)
    log.info("scored", **counts, posts_per_s=rate, model=scorer.model, runtime=scorer.runtime.name)
    raise_for_bad_lines(files)


def _passed_over(files: Sequence[PostFile]) -> dict[str, int]:
    count = sum(file.passed_over for file in files)
    return {"passed_over": count} if count else {}
