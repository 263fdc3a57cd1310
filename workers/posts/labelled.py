"""A file of labelled posts as training examples, their images loaded as a detector would load them."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import structlog

from model.errors import HoaxwatchError
from model.files import cache_home
from model.matching.fingerprint import fingerprint
from model.preprocess import clean_text, decode_image
from model.training.examples import Example, Picture, Progress
from workers.events import Post
from workers.images.base import Image, ImageLoader, first_usable
from workers.posts.reader import PostFile

log = structlog.get_logger()

CONCURRENT_IMAGES = 32

Album = tuple[str, ...]


async def read_examples(
    file: PostFile, loader: ImageLoader, image_size: int, progress: Progress
) -> list[Example]:
    posts: list[Post] = []
    for number, post in file.posts():
        if post.is_fake is None:
            file.report(number, "`label` must be `fake` or `real`")
        else:
            posts.append(post)
    file.raise_for_bad_lines()
    if not posts:
        raise HoaxwatchError(f"{file.name} has no posts")

    albums = list(dict.fromkeys(tuple(post.images) for post in posts))
    pictures = await _pictures(albums, loader, image_size, progress)
    return [
        Example(
            clean_text(post.text), pictures[tuple(post.images)], bool(post.is_fake), event_name(post.event)
        )
        for post in posts
    ]


def event_name(event: object) -> str:
    """Two spellings of one event must not fall on two sides of a split."""
    return "" if event is None else str(event).strip().lower()


async def _pictures(
    albums: Sequence[Album], loader: ImageLoader, size: int, progress: Progress
) -> dict[Album, Picture | None]:
    """The first usable image of each. The pixels lie in a nameless file, as they may not fit in memory."""
    cache_home().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=cache_home()) as file:
        slots = np.asarray(np.memmap(file, np.uint8, "w+", shape=(len(albums), size, size, 3)))
    free = count()

    def decode(image: Image) -> Picture:
        pixels = decode_image(image.data, size)
        slots[slot := next(free)] = pixels
        return Picture(image.sha256, slots[slot], fingerprint(pixels))

    pictures: dict[Album, Picture | None] = {}
    failures = Counter[str]()
    to_load = iter(albums)

    async def load_some() -> None:
        for refs in to_load:
            pictures[refs], reports = await first_usable(
                loader, refs, lambda image: asyncio.to_thread(decode, image)
            )
            failures.update(report.status for report in reports if report.status not in ("ok", "not_needed"))
            progress("loading images", len(pictures), len(albums))

    await asyncio.gather(*(load_some() for _ in range(CONCURRENT_IMAGES)))
    if failures:
        log.warning("some images could not be used", **failures)
    return pictures
