"""Downloads one image: redirects, retries, and a named failure for all that a host can do wrong."""

import asyncio
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime

import aiohttp
from cachetools import LRUCache
from yarl import URL

from workers.images.base import ImageFailure, PassingFailure
from workers.images.hosts import Host
from workers.images.memory import SMALL_IMAGE_BYTES, Fetch
from workers.images.policy import PrivateAddress, check_for_proxy, public_socket
from workers.images.settings import HostSettings, ImageSettings, Origin, origin_of

MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
PASSING = (408, 500, 502, 503, 504)
FIRST_BACKOFF_S = 0.25
HOSTS_REMEMBERED = 10_000


class Web:
    """Make it on the event loop, and close it."""

    def __init__(self, settings: ImageSettings) -> None:
        self._settings = settings
        self._allowed = {host.lower() for host in settings.allow_hosts}
        self._own = {origin_of(URL(name)): own for name, own in settings.hosts.items()}
        self._hosts = LRUCache[Origin, Host](HOSTS_REMEMBERED)
        self._public = _session(aiohttp.TCPConnector(limit=0, socket_factory=public_socket))
        self._trusted = _session(aiohttp.TCPConnector(limit=0))

    async def close(self) -> None:
        await asyncio.gather(self._public.close(), self._trusted.close())

    async def download(self, url: URL, fetch: Fetch, *, in_base: bool) -> bytes:
        """Raises ImageFailure, TimeoutError, or ValueError for what is not a URL."""
        # Redirects are followed here, so that neither trust in a host nor its headers carry over to the next.
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("http", "https") or not url.host:
                raise ImageFailure("bad_reference")
            names = (url.host, f"{url.host}:{url.port}", f"{url.host_subcomponent}:{url.port}")
            answer = await self._get_with_retries(url, fetch, in_base or not self._allowed.isdisjoint(names))
            if isinstance(answer, bytes):
                return answer
            url, in_base = url.join(answer), False
        raise ImageFailure("too_many_redirects")

    async def _get_with_retries(self, url: URL, fetch: Fetch, trusted: bool) -> bytes | URL:
        for attempt in range(self._settings.retries):
            try:
                return await self._get(url, fetch, trusted)
            except PassingFailure:  # Not a timeout, which would use up the time for the post's other images.
                backoff_s = FIRST_BACKOFF_S * 2**attempt * random.uniform(1, 2)
                if backoff_s >= fetch.patience.left_s:
                    raise
            await fetch.held.aclose()
            async with fetch.patience.running():
                await asyncio.sleep(backoff_s)
        return await self._get(url, fetch, trusted)

    async def _get(self, url: URL, fetch: Fetch, trusted: bool) -> bytes | URL:
        """The image, or where it has moved."""
        host = self._host(origin_of(url))
        session = self._trusted if trusted or host.proxy else self._public
        async with host.request(fetch.patience):
            if host.proxy and not trusted:
                await check_for_proxy(url.raw_host or "", look_up=not self._settings.proxy_checks_names)
            with _named_failures():
                request = session.get(url, headers=host.headers, proxy=host.proxy, allow_redirects=False)
                async with request as reply:
                    if reply.status in REDIRECTS and "Location" in reply.headers:
                        return URL(reply.headers["Location"])
                    if reply.status in (429, 503):
                        host.rest(retry_after_s(reply.headers.get("Retry-After", ""), time.time()))
                    _check_status(reply.status)
                    return await self._body(reply, fetch, host)

    def _host(self, origin: Origin) -> Host:
        if origin not in self._hosts:
            self._hosts[origin] = Host(self._settings, self._own.get(origin) or HostSettings())
        return self._hosts[origin]

    async def _body(self, reply: aiohttp.ClientResponse, fetch: Fetch, host: Host) -> bytes:
        most = self._settings.max_bytes
        if (reply.content_length or 0) > most:
            raise ImageFailure("too_large")
        expected = most if "Content-Encoding" in reply.headers else reply.content_length or most
        body = bytearray()  # Not a list of chunks, which a host could make a byte each.
        async for chunk in reply.content.iter_any():  # Unpacked a piece at a time, if it came compressed.
            if len(body) + len(chunk) > most:
                raise ImageFailure("too_large")
            if len(body) <= SMALL_IMAGE_BYTES < len(body) + len(chunk):
                await fetch.reserve(expected, host.memory)
            body += chunk
        return bytes(body)


def retry_after_s(header: str, now: float) -> float:
    """The header is seconds or a date. Anything else asks for no wait."""
    with suppress(ValueError, OverflowError):
        return float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - now
    return 0


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": "hoaxwatch", "Accept": "image/*", "Accept-Encoding": "identity"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    )


def _check_status(status: int) -> None:
    if status == 429:
        raise PassingFailure("rate_limited")
    if status in PASSING:
        raise PassingFailure("http_error")
    if status != 200:
        raise ImageFailure("not_found" if status in (404, 410) else "http_error")


@contextmanager
def _named_failures() -> Iterator[None]:
    try:
        yield
    except TimeoutError, aiohttp.InvalidURL:
        raise
    except aiohttp.ClientSSLError as error:
        raise ImageFailure("unreachable") from error
    except aiohttp.ClientPayloadError as error:
        raise PassingFailure("corrupt") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        if isinstance(getattr(error, "os_error", None), PrivateAddress):
            raise ImageFailure("private_address") from error
        raise PassingFailure("unreachable") from error
