"""`feed` and `score`: the commands that take a file of posts."""

import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence

import structlog

from topology.settings import Settings
from workers.events import Post, Verdict
from workers.images.settings import WEB
from workers.posts.reader import PostFile

log = structlog.get_logger()


def feed_posts(patterns: Sequence[str], settings: Settings, rate: float | None) -> None:
    from workers.streams.feed import feed, paced

    file = PostFile(patterns[0], settings.posts)

    def posts() -> Iterator[Post]:
        hint_due = settings.images.base is None
        for _, post in file.posts():
            if hint_due and not all(ref.lower().startswith(WEB) for ref in post.images):
                log.warning("images are relative: the service needs images.base for them", folder=file.base)
                hint_due = False
            yield post

    log.info(
        "fed", posts=feed(paced(posts(), rate), settings.kafka, settings.topics), topic=settings.topics.posts
    )
    file.raise_for_bad_lines()


def score_posts(patterns: Sequence[str], settings: Settings) -> None:
    from topology.inprocess import local_scorer, score_file

    file, scorer, counts = PostFile(patterns[0], settings.posts), local_scorer(settings), Counter[str]()

    def emit(verdicts: Sequence[Verdict]) -> None:
        sys.stdout.buffer.write("".join(f"{verdict.model_dump_json()}\n" for verdict in verdicts).encode())
        sys.stdout.buffer.flush()
        counts.update(verdict.verdict for verdict in verdicts)
        counts.update("without_their_image" for each in verdicts if each.lacks_its_image)
        counts.update(posts=len(verdicts))

    start = time.perf_counter()
    score_file(file, scorer, settings.with_changes(images={"base": file.base}), emit)
    rate = round(counts["posts"] / (time.perf_counter() - start), 1)
    log.info("scored", **counts, posts_per_s=rate, model=scorer.model, runtime=scorer.runtime.name)
    file.raise_for_bad_lines()
