"""Bounds the bytes of the images in hand."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from workers.images.patience import Patience

SMALL_IMAGE_BYTES = 512 << 10
"""Every post in hand may hold this much. A larger image needs leave."""
BYTES_PER_HOST = 256 << 20
"""For large images. All hosts together get twice as much, so that a slow one cannot starve the rest."""


class Allowance:
    """A semaphore that counts bytes, first come first served."""

    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._line, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def of(self, size: int) -> AsyncIterator[None]:
        size = min(size, self._total)
        async with self._line:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._freed.set()


@dataclass(frozen=True)
class Fetch:
    """What getting one image may use."""

    patience: Patience
    memory: Allowance
    held: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Closed when the image's bytes are let go."""

    async def reserve(self, size: int, share: Allowance) -> None:
        """Wait for leave to hold a large image, from its source's `share` and from the whole."""
        with self.patience.paused():
            for allowance in (share, self.memory):
                await self.held.enter_async_context(allowance.of(size))
