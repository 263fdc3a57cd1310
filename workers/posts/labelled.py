"""Files of labelled posts as training examples, their images loaded as a detector would load them."""

import asyncio
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import count

import numpy as np
import structlog

from model.errors import HoaxwatchError
from model.files import cache_home
from model.matching.pdq import fingerprint
from model.preprocess import clean_text, decode_image
from model.training.examples import Example, Picture, Progress
from workers.events import Post
from workers.images.base import Image, ImageLoader, first_usable
from workers.posts.reader import PostFile, raise_for_bad_lines

log = structlog.get_logger()

CONCURRENT_IMAGES = 32

Album = tuple[str | None, tuple[str, ...]]
"""A base, and the references under it."""


async def read_examples(
    files: Sequence[PostFile], loader: ImageLoader, image_size: int, progress: Progress
) -> list[Example]:
    posts: list[tuple[Post, Album]] = []
    for file in files:
        for number, post in file.posts():
            if post.deleted:
                continue  # A post that was taken down is still an example.
            if post.is_fake is None:
                file.report(number, "`label` must be `fake` or `real`")
            else:
                posts.append((post, (file.base, tuple(post.images))))
    raise_for_bad_lines(files)
    if not posts:
        raise HoaxwatchError(f"{files[0].name} has no posts")

    pictures = await _pictures(list(dict.fromkeys(album for _, album in posts)), loader, image_size, progress)
    return [
        Example(clean_text(post.text), pictures[album], bool(post.is_fake), event_name(post.event))
        for post, album in posts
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
        for base, refs in to_load:
            pictures[base, refs], reports = await first_usable(
                loader, refs, lambda image: asyncio.to_thread(decode, image), base
            )
            failures.update(report.status for report in reports if report.status not in ("ok", "not_needed"))
            progress("loading images", len(pictures), len(albums))

    await asyncio.gather(*(load_some() for _ in range(CONCURRENT_IMAGES)))
    if failures:
        log.warning("some images could not be used", **failures)
    return pictures
