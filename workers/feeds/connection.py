"""One websocket to a Jetstream."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

import aiohttp
import structlog
from aiohttp import WSMsgType

from model.errors import HoaxwatchError
from workers.feeds.protocol import MAX_FRAME_BYTES, Endpoint, Frame

log = structlog.get_logger()

HANDSHAKE_S = 10
GOODBYE_S = 1
PASSING_STATUSES = (408, 425, 429)


class Broken(Exception):
    """The connection failed, and another may do better."""


class Refused(HoaxwatchError):
    """The same request would be refused again."""


class Connection:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Literal[False]], stall_s: float) -> None:
        self._socket, self._stall_s = socket, stall_s

    async def event(self) -> Frame:
        """Raises Broken."""
        try:
            # Not the socket's own timeout, which starts anew with each ping of a server that has stalled.
            async with asyncio.timeout(self._stall_s):
                while (frame := await self._frame()).notice:
                    log.warning("a notice from the Jetstream", notice=frame.notice)
        except TimeoutError:
            raise Broken(f"no event for {self._stall_s:g} s") from None
        except (aiohttp.ClientError, OSError) as error:  # From answering a ping.
            raise Broken(str(error)) from error
        return frame

    async def _frame(self) -> Frame:
        message = await self._socket.receive()
        if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
            raise Broken(f"closed with code {self._socket.close_code}")
        return Frame.of(message.data)


@asynccontextmanager
async def connected(endpoint: Endpoint, start: int | None, stall_s: float) -> AsyncIterator[Connection]:
    """Raises Broken or Refused."""

    def refused(why: str) -> Refused:
        return Refused(f"cannot follow {endpoint}: {why}. Check bluesky.url")

    async def judge(response: aiohttp.ClientResponse) -> None:
        if response.status != 101:
            why = f"HTTP {response.status} {Frame.of(await response.content.read(4096)).notice or ''}".strip()
            raise (
                Broken(why) if response.status >= 500 or response.status in PASSING_STATUSES else refused(why)
            )

    async with aiohttp.ClientSession(raise_for_status=judge) as session:
        try:
            async with asyncio.timeout(HANDSHAKE_S):
                socket = await session.ws_connect(
                    endpoint.url(start),
                    protocols=endpoint.subprotocols,
                    max_msg_size=MAX_FRAME_BYTES + 1,
                    decode_text=False,
                )
        except aiohttp.ClientConnectorCertificateError as error:
            raise refused(f"its certificate is not trusted ({error.certificate_error})") from error
        except aiohttp.ClientResponseError as error:  # Its own text quotes the URL, with any token.
            raise Broken(error.message or type(error).__name__) from error
        except (aiohttp.ClientError, OSError) as error:
            raise Broken(str(error) or f"no answer in {HANDSHAKE_S} s") from error
        try:
            yield Connection(socket, stall_s)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), GOODBYE_S)
