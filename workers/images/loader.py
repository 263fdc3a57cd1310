"""Loads images from the web and from the image base, within limits of time, size and memory."""

import asyncio
import hashlib
import socket
import stat
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import aiohttp
from yarl import URL

from workers.images.base import Image, ImageFailure
from workers.images.patience import HostQueue, Patience
from workers.images.policy import file_under, is_public, url_under
from workers.images.settings import WEB, ImageSettings

MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
SMALL_IMAGE_BYTES = 512 << 10
LARGE_IMAGES = 24
"""Every post in hand may hold a small image. Only this many may hold more, which bounds the memory."""


class Fetch(NamedTuple):
    patience: Patience
    held: AsyncExitStack
    """What is released when the image's bytes are."""


class PrivateAddress(OSError):
    """An OSError, so that aiohttp goes on to a host's other addresses."""


def _public_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    # Checking the very address to be connected covers literals, names and DNS rebinding at once.
    family, kind, protocol, _, address = address_info
    if not is_public(address[0]):
        raise PrivateAddress
    return socket.socket(family, kind, protocol)


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": "hoaxwatch", "Accept": "image/*", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,  # Images are compressed already, and a compression bomb stays small.
    )


class Loader:
    """The ImageLoader for real hosts and folders. Use it as an async context manager."""

    def __init__(self, settings: ImageSettings) -> None:
        self.deadline_s = settings.deadline_s
        self._settings = settings
        self._allowed = {host.lower() for host in settings.allow_hosts}
        base = settings.base
        self._base = None if base is None else URL(base) if base.startswith(WEB) else Path(base)
        self._hosts = WeakValueDictionary[tuple[str | None, int | None], HostQueue]()
        self._large = asyncio.Semaphore(LARGE_IMAGES)

    async def __aenter__(self) -> Self:
        self._public = _session(aiohttp.TCPConnector(limit=0, socket_factory=_public_socket))
        self._trusted = _session(aiohttp.TCPConnector(limit=0))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(self._public.close(), self._trusted.close())

    @asynccontextmanager
    async def load(self, ref: str, patience: Patience) -> AsyncIterator[Image]:
        async with AsyncExitStack() as held:
            try:
                data = await self._bytes_of(ref.strip(), Fetch(patience, held))
            except TimeoutError as error:
                raise ImageFailure("timeout") from error
            except aiohttp.ClientConnectorError as error:
                refused = isinstance(error.os_error, PrivateAddress)
                raise ImageFailure("private_address" if refused else "unreachable") from error
            except aiohttp.ClientPayloadError as error:
                raise ImageFailure("corrupt") from error
            except ValueError as error:
                raise ImageFailure("bad_reference") from error
            except aiohttp.ClientError as error:
                raise ImageFailure("unreachable") from error
            except OSError as error:
                raise ImageFailure("not_found") from error
            yield Image(data, hashlib.sha256(data).hexdigest())

    async def _bytes_of(self, ref: str, fetch: Fetch) -> bytes:
        if ref.lower().startswith(WEB):
            return await self._download(URL(ref), fetch, in_base=False)
        if not ref or "://" in ref or ref.startswith("data:"):
            raise ImageFailure("bad_reference")
        if self._base is None:
            raise ImageFailure("no_base")
        if isinstance(self._base, URL):
            return await self._download(url_under(self._base, ref), fetch, in_base=True)
        return await self._read(self._base, ref, fetch)

    async def _read(self, base: Path, ref: str, fetch: Fetch) -> bytes:
        path = file_under(base, ref)
        info = path.stat()
        if not stat.S_ISREG(info.st_mode):
            raise ImageFailure("not_found")
        await self._grow(0, info.st_size, fetch)
        return await asyncio.to_thread(path.read_bytes)

    async def _download(self, url: URL, fetch: Fetch, *, in_base: bool) -> bytes:
        host = self._hosts.setdefault((url.host, url.port), HostQueue(self._settings.connections_per_host))
        async with host.turn(fetch.patience, self._settings.timeout_s):
            for _ in range(MAX_REDIRECTS + 1):
                # Redirects are followed here, so that trust in one host does not carry over to the next.
                trusted = in_base or not self._allowed.isdisjoint((url.host, f"{url.host}:{url.port}"))
                async with (self._trusted if trusted else self._public).get(
                    url, allow_redirects=False
                ) as reply:
                    if reply.status not in REDIRECTS or "Location" not in reply.headers:
                        return await self._body(reply, fetch)
                    url, in_base = url.join(URL(reply.headers["Location"])), False
                if url.scheme not in ("http", "https"):
                    raise ImageFailure("bad_reference")
        raise ImageFailure("too_many_redirects")

    async def _body(self, reply: aiohttp.ClientResponse, fetch: Fetch) -> bytes:
        if reply.status != 200:
            raise ImageFailure("not_found" if reply.status in (404, 410) else "http_error")
        if (reply.content_length or 0) > self._settings.max_bytes:
            raise ImageFailure("too_large")
        chunks, size = [], 0
        async for chunk in reply.content.iter_any():
            await self._grow(size, size + len(chunk), fetch)
            chunks.append(chunk)
            size += len(chunk)
        return b"".join(chunks)

    async def _grow(self, before: int, after: int, fetch: Fetch) -> None:
        """Get leave for an image to grow from one size to the next."""
        if after > self._settings.max_bytes:
            raise ImageFailure("too_large")
        if before <= SMALL_IMAGE_BYTES < after:
            with fetch.patience.paused():
                await fetch.held.enter_async_context(self._large)
