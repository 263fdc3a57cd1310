"""`hoaxwatch console`: its parts, put together and served."""

import asyncio
import socket
import threading
from functools import partial

from aiohttp import web
from yarl import URL

from model.bundle import Bundle
from model.errors import HoaxwatchError
from topology.settings import Settings
from workers.console.access import Access
from workers.console.api import Api
from workers.console.app import application
from workers.console.feed import Feed
from workers.console.views import Views
from workers.reviews.desk import Desk, images_for_review
from workers.reviews.topic import Follower, followed
from workers.threads import in_background
from workers.view.store import Store


def run_console(settings: Settings) -> None:
    """Prints its address when it is ready."""
    if not settings.reviews.enabled:
        raise HoaxwatchError("the console needs reviews.enabled")
    bundle, stopped = Bundle.open(settings.model.bundle).locator, threading.Event()
    host, port = settings.console.host, settings.console.port
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise HoaxwatchError(
            f"cannot listen on {host}:{port}: {error.strerror}. Try another --port"
        ) from error
    with listener, followed(settings.kafka, settings.topics) as follower:
        try:
            asyncio.run(_serve(settings, bundle, listener, follower, stopped))
        finally:
            stopped.set()


async def _serve(
    settings: Settings, bundle: str, listener: socket.socket, follower: Follower, stopped: threading.Event
) -> None:
    store, access = Store(settings.redis), Access(settings.console)
    feed = Feed(store, settings.console.posts)
    async with images_for_review(settings.images) as loader:
        api = Api(settings.kafka, settings.topics, follower, store, Desk(loader), access)
        views = Views(feed, store, api, access, loader, bundle, blur=settings.console.blur)
        runner = web.AppRunner(
            application(access, api.routes + views.routes), access_log=None, shutdown_timeout=1
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            print(
                URL.build(
                    scheme="http", host=settings.console.host, port=listener.getsockname()[1], path="/"
                ),
                flush=True,
            )
            await asyncio.wrap_future(in_background(partial(feed.follow, stopped)))
        finally:
            await runner.cleanup()
