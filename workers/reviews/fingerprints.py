"""The fingerprints of images, each file's taken once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence

from cachetools import LRUCache

from model.matching.fingerprint import PIXELS, fingerprint
from model.preprocess import decode_image
from model.scorer import Prepared
from workers.events import ImageReport
from workers.images.base import Image, ImageLoader, tried
from workers.images.patience import Patience

REMEMBERED = 50_000
BLANK = b""


class Fingerprints:
    """Safe across threads."""

    def __init__(self) -> None:
        self._known, self._lock = LRUCache[str, bytes](REMEMBERED), threading.Lock()

    def of(self, image: Image, prepared: Sequence[Prepared] = ()) -> bytes | None:
        """Blocks, and raises UnusableImage. It borrows a network's pixels if they are of the right size."""
        with self._lock:
            known = self._known.get(image.sha256)
        if known is None:
            decoded = (each.image.row[0] for each in prepared if each.image and not each.image.encoded)
            pixels = next((each for each in decoded if len(each) == PIXELS), None)
            known = fingerprint(decode_image(image.data, PIXELS) if pixels is None else pixels) or BLANK
            with self._lock:
                self._known[image.sha256] = known
        return known or None

    async def of_all(
        self,
        loader: ImageLoader,
        refs: Sequence[str],
        base: str | None = None,
        patience: Patience | None = None,
        off_the_loop: Callable[..., Awaitable[bytes | None]] = asyncio.to_thread,
    ) -> list[ImageReport]:
        """In turn, so that one image at most is held."""
        patience, reports = patience or Patience(loader.deadline_s), []
        for ref in refs:
            found, report = await tried(
                loader, ref, lambda image: off_the_loop(self.of, image), patience, base
            )
            reports.append(report.model_copy(update={"fingerprint": found}))
        return reports
