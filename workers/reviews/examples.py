"""The reviews as a file of labelled posts with their images, for `train` and `calibrate`."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import structlog

from workers.events import Post
from workers.images.base import Image, ImageLoader, first_usable
from workers.posts.decoder import encoded
from workers.reviews.desk import FILE, ROWS_AT_ONCE
from workers.reviews.review import Review

log = structlog.get_logger()


async def write_examples(reviews: Iterable[Review], loader: ImageLoader, folder: Path) -> tuple[Path, int]:
    """Images that the folder has from an earlier time are kept. Gives the file, and its number of posts."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    posts: list[Post] = []
    to_load, left_out = iter(reviews), Counter[str]()

    async def load_some() -> None:
        for review in to_load:
            if (status := await _keep_image(review, loader, folder)) != "ok":
                left_out[status] += 1
                continue
            images = [f"images/{review.sha256}"] if review.image else []
            posts.append(Post(id=review.id, text=review.text, images=images, label=review.label))

    await asyncio.gather(*(load_some() for _ in range(ROWS_AT_ONCE)))
    if left_out:
        log.warning("left out the reviews whose image is gone; images.archive would keep them", **left_out)
    file = folder / "posts.jsonl"
    file.write_bytes(b"".join(encoded(post) + b"\n" for post in sorted(posts, key=lambda post: post.id)))
    return file, len(posts)


async def _keep_image(review: Review, loader: ImageLoader, folder: Path) -> str:
    path = folder / "images" / str(review.sha256)
    if not review.image or path.exists():
        return "ok"

    async def keep(image: Image) -> str:
        if image.sha256 != review.sha256:
            return "changed"
        path.with_suffix(".partial").write_bytes(image.data)
        path.with_suffix(".partial").replace(path)
        return "ok"

    base = "/" if review.image.startswith(FILE) else None
    status, reports = await first_usable(loader, [review.image.removeprefix(FILE)], keep, base)
    return status or reports[0].status
