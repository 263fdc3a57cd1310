"""Image loaders that write the archive, and that look on shelves before they ask the web."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from time import monotonic

import structlog
from cachetools import LRUCache

from workers.images.archive import Archive, Shelf
from workers.images.base import Image, ImageFailure, ImageLoader
from workers.images.patience import Patience
from workers.images.settings import is_web
from workers.threads import abandonable

log = structlog.get_logger()

WRITE_TIMEOUT_S = 10
REST_S = 30
"""After a failed write. So an archive that hangs delays few posts."""
WRITES_REMEMBERED = 50_000
RECENT_BYTES = 128 << 20
SHELVED_IN_HAND = 32


class Wrapping:
    def __init__(self, loader: ImageLoader) -> None:
        self.deadline_s = loader.deadline_s
        self._loader = loader

    @property
    def stalled(self) -> int:
        return self._loader.stalled


class Archiving(Wrapping):
    """Adds each image to the archive before it is used. A failure to do so costs no verdict."""

    def __init__(self, loader: ImageLoader, archive: Archive, *, urls_only: bool) -> None:
        super().__init__(loader)
        self._archive, self._urls_only = archive, urls_only
        self._written = LRUCache[int, str](WRITES_REMEMBERED)
        self._resting_until = 0.0

    @asynccontextmanager
    async def load(self, ref: str, patience: Patience, base: str | None) -> AsyncIterator[Image]:
        ref = ref.strip()
        async with self._loader.load(ref, patience, base) as image:
            wanted = (is_web(ref) or not self._urls_only) and monotonic() > self._resting_until
            if wanted and self._written.get(hash(ref)) != image.sha256:
                await self._write(ref, image)
            yield image

    async def _write(self, ref: str, image: Image) -> None:
        self._written[hash(ref)] = image.sha256
        try:
            async with asyncio.timeout(WRITE_TIMEOUT_S):
                await abandonable(partial(self._archive.put, ref, image))
        except Exception as error:  # Each kind of storage fails in its own words.
            self._written.pop(hash(ref), None)
            if monotonic() > self._resting_until:
                log.error("cannot write to the image archive", error=repr(error), next_try_s=REST_S)
            self._resting_until = monotonic() + REST_S


class ShelvesFirst(Wrapping):
    """Downloads only what no shelf has, and what it has not downloaded lately. If `offline`, nothing."""

    def __init__(
        self, loader: ImageLoader, shelves: Sequence[Shelf], max_bytes: int, *, offline: bool = False
    ) -> None:
        super().__init__(loader)
        self._shelves, self._max_bytes, self._offline = shelves, max_bytes, offline
        self._recent = LRUCache[str, Image](RECENT_BYTES, lambda image: len(image.data) + 8192)
        self._in_hand = asyncio.Semaphore(SHELVED_IN_HAND)

    @asynccontextmanager
    async def load(self, ref: str, patience: Patience, base: str | None) -> AsyncIterator[Image]:
        async with AsyncExitStack() as held:
            yield await self._find(ref.strip(), patience, base, held)

    async def _find(self, ref: str, patience: Patience, base: str | None, held: AsyncExitStack) -> Image:
        loading = self._loader.load(ref, patience, base)
        if base and not is_web(ref):
            # A file's own images come first, as `1.jpg` on a shelf may be some other file's.
            try:
                return await held.enter_async_context(loading)
            except ImageFailure:
                if image := await self._shelved(ref, held):
                    return image
                raise
        if image := self._recent.get(ref) or await self._shelved(ref, held) or self._recent.get(ref):
            return image
        if self._offline and is_web(ref):
            raise ImageFailure("not_archived")
        image = await held.enter_async_context(loading)
        if len(image.data) < RECENT_BYTES // 2:
            self._recent[ref] = image
        return image

    async def _shelved(self, ref: str, held: AsyncExitStack) -> Image | None:
        if not self._shelves:
            return None
        async with AsyncExitStack() as turn:
            await turn.enter_async_context(self._in_hand)
            if image := await asyncio.to_thread(self._look, ref):
                held.push_async_exit(turn.pop_all())
        return image

    def _look(self, ref: str) -> Image | None:
        return next(filter(None, (shelf.get(ref, self._max_bytes) for shelf in self._shelves)), None)


def through_archive(loader: ImageLoader, archive: Archive, max_bytes: int) -> ImageLoader:
    """Asks the web only for what the archive lacks, and then adds that."""
    return ShelvesFirst(Archiving(loader, archive, urls_only=True), [archive], max_bytes)
