"""A file of labelled posts as training examples, their images loaded as a detector would load them."""

import asyncio
from collections import Counter

import structlog

from model.preprocess import clean_text, decode_image
from model.training.examples import Example, Picture
from model.training.fit import Progress
from workers.events import Post
from workers.images.base import Image, ImageLoader, first_usable
from workers.posts.reader import PostFile

log = structlog.get_logger()

CONCURRENT_IMAGES = 32


async def read_examples(
    file: PostFile, loader: ImageLoader, image_size: int, progress: Progress
) -> list[Example]:
    posts: list[Post] = []
    for number, _, post in file.posts():
        if post.is_fake is None:
            file.report(number, "`label` must be `fake` or `real`")
        else:
            posts.append(post)
    file.raise_for_bad_lines()

    async def decode(image: Image) -> Picture:
        return Picture(image.sha256, await asyncio.to_thread(decode_image, image.data, image_size))

    albums = list(dict.fromkeys(tuple(post.images) for post in posts))
    pictures: dict[tuple[str, ...], Picture | None] = {}
    failures = Counter[str]()
    to_load = iter(albums)

    async def load_some() -> None:
        for refs in to_load:
            pictures[refs], reports = await first_usable(loader, refs, decode)
            failures.update(report.status for report in reports if report.status not in ("ok", "not_needed"))
            progress("loading images", len(pictures), len(albums))

    await asyncio.gather(*(load_some() for _ in range(CONCURRENT_IMAGES)))
    if failures:
        log.warning("some images could not be used", **failures)

    examples = [
        Example(
            clean_text(post.text), pictures[tuple(post.images)], bool(post.is_fake), str(post.event or "")
        )
        for post in posts
    ]
    usable = [example for example in examples if example.subject]
    if len(usable) < len(examples):
        log.warning("left out posts with neither words nor a usable image", posts=len(examples) - len(usable))
    return usable
