"""Loads images from the web and from the image base, once for all the posts that want one at a time."""

import asyncio
import hashlib
import stat
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Self

from yarl import URL

from workers.events import ImageStatus
from workers.images.base import Image, ImageFailure
from workers.images.memory import BYTES_PER_HOST, SMALL_IMAGE_BYTES, Allowance, Fetch
from workers.images.patience import Patience
from workers.images.policy import file_under, url_under
from workers.images.settings import ImageSettings, is_web
from workers.images.web import Web

MAX_REFERENCE = 8192
STALLED_AFTER_S = 0.25
LOOKUP_THREADS = 256


@dataclass
class Flight:
    """One image on its way, or in use."""

    fetch: Fetch
    task: asyncio.Task[Image | ImageStatus]
    users: int = 0
    started: float = field(default_factory=monotonic)

    async def arrival(self, patience: Patience) -> Image:
        """Each post waits as long as its own patience lasts, which runs only while the download's does."""
        while not self.task.done():
            if patience.left_s <= 0:
                raise ImageFailure("timeout")
            before = self.fetch.patience.left_s
            await asyncio.wait([self.task], timeout=max(patience.left_s, 0.01))
            patience.spend(before - self.fetch.patience.left_s)
        if isinstance(result := self.task.result(), Image):
            return result
        raise ImageFailure(result)


class Loader:
    """The ImageLoader for real hosts and folders. Use it as an async context manager."""

    def __init__(self, settings: ImageSettings) -> None:
        self.deadline_s = settings.deadline_s
        self._settings = settings
        self._memory, self._folder_memory = Allowance(2 * BYTES_PER_HOST), Allowance(BYTES_PER_HOST)
        self._flights: dict[tuple[str, str | None], Flight] = {}

    async def __aenter__(self) -> Self:
        # Names are looked up on these threads. A few names that hang would take all of the usual handful.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(LOOKUP_THREADS, "images"))
        self._web = Web(self._settings)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._web.close()

    @property
    def stalled(self) -> int:
        due = monotonic() - STALLED_AFTER_S
        return sum(
            each.users for each in self._flights.values() if each.started < due and not each.task.done()
        )

    @asynccontextmanager
    async def load(self, ref: str, patience: Patience, base: str | None) -> AsyncIterator[Image]:
        ref = ref.strip()
        place = ref, None if is_web(ref) else base or self._settings.base
        if (flight := self._flights.get(place)) is None:
            fetch = Fetch(Patience(self.deadline_s), self._memory)
            flight = self._flights[place] = Flight(fetch, asyncio.create_task(self._fetch(*place, fetch)))
        flight.users += 1
        try:
            yield await flight.arrival(patience)
        finally:
            flight.users -= 1
            if not flight.users:
                self._flights.pop(place).task.cancel()
                await flight.fetch.held.aclose()

    async def _fetch(self, ref: str, base: str | None, fetch: Fetch) -> Image | ImageStatus:
        # A status, not an exception, whose traceback would keep a part-read image alive.
        try:
            data = await self._bytes_of(ref, base, fetch)
        except ImageFailure as failure:
            return failure.status
        except TimeoutError:
            return "timeout"
        except ValueError:
            return "bad_reference"
        except OSError:
            return "not_found"
        small = len(data) <= SMALL_IMAGE_BYTES
        digest = hashlib.sha256(data) if small else await asyncio.to_thread(hashlib.sha256, data)
        return Image(data, digest.hexdigest())

    async def _bytes_of(self, ref: str, base: str | None, fetch: Fetch) -> bytes:
        if not 0 < len(ref) <= MAX_REFERENCE:
            raise ImageFailure("bad_reference")
        if is_web(ref):
            return await self._web.download(URL(ref), fetch, in_base=False)
        if "://" in ref or ref.startswith("data:"):
            raise ImageFailure("bad_reference")
        if base is None:
            raise ImageFailure("no_base")
        if is_web(base):
            return await self._web.download(url_under(URL(base), ref), fetch, in_base=True)
        return await self._read(file_under(Path(base), ref), fetch)

    async def _read(self, path: Path, fetch: Fetch) -> bytes:
        info = path.stat()  # noqa: ASYNC240
        if not stat.S_ISREG(info.st_mode):
            raise ImageFailure("not_found")
        if info.st_size > self._settings.max_bytes:
            raise ImageFailure("too_large")
        if info.st_size > SMALL_IMAGE_BYTES:
            await fetch.reserve(info.st_size, self._folder_memory)
        return await asyncio.to_thread(path.read_bytes)
