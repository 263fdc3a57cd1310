"""A post's images for a browser, which never contacts their hosts and never gets their own bytes."""

import asyncio
import io

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image as Pillow

from model.errors import HoaxwatchError
from model.preprocess import decode_image, shape_of
from workers.events import ImageReport
from workers.images.base import Image, ImageLoader, first_usable

SMALL, LARGE = 320, 720
REMEMBERED_BYTES = 64 << 20
TOWARDS_FAKE, TOWARDS_REAL = (230, 50, 30), (20, 120, 255)


class Gone(HoaxwatchError):
    """The image is no longer what was scored."""


async def as_scored(loader: ImageLoader, report: ImageReport) -> Image:
    async def keep(image: Image) -> Image:
        return image

    image, (now,) = await first_usable(loader, [report.ref], keep)
    if image is None or image.sha256 != report.sha256:  # Or a reviewer would label one picture by another.
        raise Gone(f"the image has gone since it was scored ({'changed' if image else now.status})")
    return image


class Thumbnails:
    def __init__(self, loader: ImageLoader) -> None:
        self._loader, self._turns = loader, asyncio.Semaphore(16)
        self._made = LRUCache[tuple[str | None, int], bytes](REMEMBERED_BYTES, len)

    async def of(self, report: ImageReport, side: int) -> bytes:
        if (jpeg := self._made.get((report.sha256, side))) is None:
            async with self._turns:
                image = await as_scored(self._loader, report)
                jpeg = self._made[report.sha256, side] = await asyncio.to_thread(thumbnail, image.data, side)
        return jpeg


def thumbnail(data: bytes, side: int) -> bytes:
    return _jpeg(Pillow.fromarray(decode_image(data, side)), data, side)


def overlaid(pixels: NDArray[np.uint8], effects: NDArray[np.float32], original: bytes) -> bytes:
    """The picture in grey, coloured where its regions move the score."""
    size = (SMALL, SMALL)
    heat = np.asarray(
        Pillow.fromarray(effects / (abs(effects).max() or 1)).resize(size, Pillow.Resampling.BICUBIC)
    )
    grey = np.asarray(Pillow.fromarray(pixels).convert("L").resize(size, Pillow.Resampling.BICUBIC))[
        ..., None
    ]
    cover = 0.75 * abs(heat).clip(0, 1)[..., None]
    mixed = (1 - cover) * grey + cover * np.where(heat[..., None] > 0, TOWARDS_FAKE, TOWARDS_REAL)
    return _jpeg(Pillow.fromarray(mixed.astype(np.uint8)), original, SMALL)


def _jpeg(square: Pillow.Image, original: bytes, side: int) -> bytes:
    """In the shape of the original."""
    shape, file = shape_of(original), io.BytesIO()
    width, height = (max(round(each * min(side / max(shape), 1)), 1) for each in shape)
    square.resize((width, height), Pillow.Resampling.BICUBIC).save(file, "JPEG", quality=85)
    return file.getvalue()
