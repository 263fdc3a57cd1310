"""A Jetstream on loopback that speaks both protocols by their rules, and misbehaves on request."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from aiohttp import web

from workers.posts.times import EPOCH

V1, V2 = "/subscribe", "/xrpc/network.bsky.jetstream.subscribeEvents"
POSTS = "app.bsky.feed.post"
FIRST_TIME_US = 10**15
"""A cursor below this is a number, and from here on a time."""


def recorded(feeds):
    return [json.loads(line) for line in (feeds / "bluesky-jetstream-v1.jsonl").read_bytes().splitlines()]


def repeated(events, copies, first=0, every_us=400_000):
    """Copies one after the other, each with ids of its own."""
    return [
        event | {"did": f"{event['did']}{copy}", "time_us": event["time_us"] + copy * every_us}
        for copy in range(first, first + copies)
        for event in events
    ]


def post_ids(events):
    commits = ((event["did"], event.get("commit", {})) for event in events)
    return [f"at://{did}/{POSTS}/{each['rkey']}" for did, each in commits if each.get("collection") == POSTS]


def message(kind, **fields):
    payload = {"$type": f"{V2.removeprefix('/xrpc/')}#{kind}", **fields}
    return json.dumps({"$type": "message", "payload": payload})


class Entry(NamedTuple):
    time_us: int
    collection: str | None
    frames: dict[str, str]

    @classmethod
    def of(cls, event, seq):
        kind, seen = event["kind"], EPOCH + timedelta(microseconds=event["time_us"])
        body = event[kind] if kind == "commit" else {kind: event[kind]}
        v2 = message(kind, seq=seq, did=event["did"], time=seen.strftime("%Y-%m-%dT%H:%M:%S.%fZ"), **body)
        return cls(event["time_us"], body.get("collection"), {V1: json.dumps(event), V2: v2})


class Fault(NamedTuple):
    kind: str
    """`status`, `close`, `cut`, `stall`, `too_slow` or `say`."""
    number: int = 0
    """The status, or else the number of events to send first."""
    text: str = ""


class Jetstream:
    def __init__(self, events=(), first_seq=1):
        self._entries, self._first_seq = [], first_seq
        self.floor = 0
        """How many of the oldest events it has forgotten."""
        self.script = []
        """A fault for each of the next connections."""
        self.cutover_s = 0
        """As on the older v1 servers, a replay jumps to live once it is this close, and drops the rest."""
        self.requests = []
        self.sent = 0
        self.listeners = 0
        self.publish(events)

    def publish(self, events):
        first = self._first_seq + len(self._entries)
        self._entries += [Entry.of(event, seq) for seq, event in enumerate(events, first)]

    def url(self, path):
        return f"ws://127.0.0.1:{self._runner.addresses[0][1]}{path}"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.add_routes([web.get(V1, self._serve), web.get(V2, self._serve)])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, request):
        self.requests.append(request)
        fault = self.script.pop(0) if self.script else None
        if fault and fault.kind == "status":
            return web.Response(status=fault.number, text=fault.text)
        is_v2 = request.path == V2
        if is_v2 and "wantedCollections" in request.query:
            return web.json_response({"error": "InvalidRequest"}, status=400)
        start = self._start(request.query.get("cursor"), is_v2)
        if start < self.floor and is_v2 and int(request.query["cursor"]) < FIRST_TIME_US:
            return web.json_response({"error": "CursorTooOld", "message": "below the floor"}, status=400)

        socket = web.WebSocketResponse(protocols=["xrpc.v1.json"] if is_v2 else [], timeout=0.1)
        await socket.prepare(request)
        if start < self.floor and is_v2:
            await socket.send_str(message("info", name="OutdatedCursor"))
        self.listeners += 1
        playing = asyncio.create_task(self._play(request, socket, max(start, self.floor), fault))
        try:
            await socket.receive()  # Nothing but a goodbye is expected.
        finally:
            self.listeners -= 1
            playing.cancel()
        return socket

    def _start(self, cursor, is_v2):
        """The first event to send. A cursor includes itself; with none, or a future one: live."""
        live = len(self._entries)
        if cursor is None:
            return live
        if is_v2 and int(cursor) < FIRST_TIME_US:
            return min(int(cursor) - self._first_seq, live)
        return next(
            (index for index, entry in enumerate(self._entries) if entry.time_us >= int(cursor)), live
        )

    async def _play(self, request, socket, index, fault):
        wanted = request.query.getall("collections" if request.path == V2 else "wantedCollections", None)
        replaying, count = "cursor" in request.query, 0
        with suppress(ConnectionError):
            while True:
                if fault and count == fault.number:
                    await self._misbehave(request, socket, fault)
                    fault = None
                if index == len(self._entries):
                    await asyncio.sleep(0.005)
                    continue
                entry, index = self._entries[index], index + 1
                if replaying and self.cutover_s and entry.time_us > (time.time() - self.cutover_s) * 1e6:
                    replaying, index = False, len(self._entries)
                elif not wanted or entry.collection in (None, *wanted):
                    await socket.send_str(entry.frames[request.path])
                    count += 1
                    self.sent += 1

    async def _misbehave(self, request, socket, fault):
        if fault.kind == "say":
            await socket.send_str(fault.text)
        elif fault.kind == "too_slow":
            await socket.send_str(json.dumps({"$type": "error", "error": "ConsumerTooSlow"}))
        if fault.kind in ("close", "too_slow"):
            await socket.close(code=1001)
        elif fault.kind == "cut":
            request.transport.close()
        while fault.kind == "stall":  # It seems alive.
            await socket.ping()
            await asyncio.sleep(0.02)
