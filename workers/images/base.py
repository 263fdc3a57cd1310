"""What an image loader offers, and the rule that a post is scored on its first usable image."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from model.preprocess import UnusableImage
from workers.events import ImageReport, ImageStatus
from workers.images.patience import Patience


@dataclass(frozen=True, slots=True)
class Image:
    data: bytes
    sha256: str


class ImageFailure(Exception):
    def __init__(self, status: ImageStatus) -> None:
        super().__init__(status)
        self.status = status


class PassingFailure(ImageFailure):
    """One that another try may not meet."""


class ImageLoader(Protocol):
    deadline_s: float
    """The time that one post may spend on all of its images."""

    @property
    def stalled(self) -> int:
        """How many loads have been waiting for their bytes for longer than a healthy host takes."""

    def load(self, ref: str, patience: Patience, base: str | None) -> AbstractAsyncContextManager[Image]:
        """The image, or ImageFailure, within what is left of the post's `patience`.

        A relative `ref` lies under `base`, or else under the loader's own.
        The bytes count against the loader's memory until the block ends, so do not keep them.
        """


async def tried[T](
    loader: ImageLoader, ref: str, use: Callable[[Image], Awaitable[T]], patience: Patience, base: str | None
) -> tuple[T | None, ImageReport]:
    """What `use` makes of the image, if it loads and `use` accepts it, and its fate."""
    try:
        async with loader.load(ref, patience, base) as image:
            return await use(image), ImageReport(ref=ref, status="ok", sha256=image.sha256)
    except ImageFailure as failure:
        return None, ImageReport(ref=ref, status=failure.status)
    except UnusableImage as unusable:
        return None, ImageReport(ref=ref, status=unusable.reason, sha256=image.sha256)


async def first_usable[T](
    loader: ImageLoader,
    refs: Sequence[str],
    use: Callable[[Image], Awaitable[T]],
    base: str | None = None,
    patience: Patience | None = None,
) -> tuple[T | None, list[ImageReport]]:
    """What `use` makes of the first image that it accepts, and the fate of each image."""
    patience, reports = patience or Patience(loader.deadline_s), []
    for index, ref in enumerate(refs):
        result, report = await tried(loader, ref, use, patience, base)
        reports.append(report)
        if report.status == "ok":
            return result, reports + not_needed(refs[index + 1 :])
    return None, reports


def not_needed(refs: Sequence[str]) -> list[ImageReport]:
    return [ImageReport(ref=ref, status="not_needed") for ref in refs]
