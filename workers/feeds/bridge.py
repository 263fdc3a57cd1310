"""The bridge: events from a Jetstream, through the decoder and a selection, into the posts topic."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import structlog

from workers.events import BadEvent, Post
from workers.feeds.cursor import Cursor
from workers.feeds.jetstream import Jetstream
from workers.feeds.outlet import Outlet
from workers.feeds.protocol import SECOND_US, Endpoint, Frame, readable
from workers.feeds.selection import Selection
from workers.feeds.settings import BlueskySettings
from workers.metrics import BRIDGE_BEHIND, BRIDGED, Meter, Readings
from workers.posts.decoder import Decoder
from workers.posts.settings import PostSettings
from workers.streams.feed import Record, record_of
from workers.threads import in_background

log = structlog.get_logger()

COMMIT_EVERY_S = 0.2
REPORT_EVERY_S = 30
SILENT_S = 3 * REPORT_EVERY_S
GRACE_S = 5
MAX_WAITING_BYTES = 2 << 20
"""With this much waiting for Kafka, reading stops. The Jetstream keeps the rest."""


@dataclass(slots=True)
class Counts:
    events: int = 0
    bad_events: int = 0
    filtered_out: int = 0
    written: int = 0


class Bridge:
    def __init__(
        self, settings: BlueskySettings, outlet: Outlet, admits: Callable[[Post], bool] = lambda _: True
    ) -> None:
        """`admits` has the last word on each post that the settings select."""
        self._settings, self._outlet, self._admits = settings, outlet, admits
        self._decoder, self._selection = Decoder(PostSettings(format="bluesky")), Selection(settings)
        self.counts = Counts()
        self._waiting: list[Record] = []
        self._waiting_bytes = 0
        self._read_up_to: Cursor | None = None
        self._emptied = asyncio.Event()
        self._stopping = threading.Event()
        self._started, self._turned_at = time.time(), time.monotonic()
        self._moved_at: float | None = None

    @contextmanager
    def running(self) -> Iterator[futures.Future[None]]:
        """In a thread, where no signal cuts a transaction short. The future ends early only by an error."""
        ended = in_background(lambda: asyncio.run(self._run()))
        try:
            yield ended
        finally:
            self._stopping.set()
            # What Kafka has not taken by then is read again at the next start.
            futures.wait([ended], GRACE_S)

    def readings(self) -> Readings:
        counts, readings = self.counts, Meter()
        for outcome, count in zip(
            BRIDGED.values, (counts.written, counts.filtered_out, counts.bad_events), strict=True
        ):
            readings.add(BRIDGED, outcome, count)
        readings.add(BRIDGE_BEHIND, amount=self._behind_s)
        return readings

    def why_stuck(self) -> str | None:
        """A restart mends neither Kafka nor the Jetstream, so only a frozen event loop counts."""
        return (
            f"it has not turned for {SILENT_S} s" if time.monotonic() - self._turned_at > SILENT_S else None
        )

    def why_unready(self) -> str | None:
        if self._moved_at is None or time.monotonic() - self._moved_at > 2 * self._settings.stall_s:
            return "the cursor is not moving"
        return self.why_stuck()

    @property
    def _behind_s(self) -> float:
        cursor = self._outlet.cursor
        return round(time.time() - (cursor.time_us / SECOND_US if cursor else self._started), 1)

    async def _run(self) -> None:
        reporting = asyncio.create_task(self._report())
        async with self._outlet as outlet:
            self._read_up_to = outlet.cursor
            start = readable(outlet.cursor.time_us) if outlet.cursor else "live, as no cursor is saved"
            log.info("following Bluesky", url=str(Endpoint(self._settings.url)), start=start)
            reading = asyncio.create_task(Jetstream(self._settings, outlet.cursor, self._take).follow())
            try:
                while not (self._stopping.is_set() or reading.done()):
                    await asyncio.gather(self._write(), asyncio.sleep(COMMIT_EVERY_S))
                await self._write()
            finally:
                reading.cancel()
                reporting.cancel()
                self._log("stopped following Bluesky")
            if reading.done():
                reading.result()

    async def _take(self, frame: Frame, cursor: Cursor | None) -> None:
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._emptied.clear()
            await self._emptied.wait()
        self.counts.events += 1
        for post in self._posts(frame):
            if self._selection.wants(post, frame.languages) and self._admits(post):
                self._waiting.append(record := record_of(post))
                self._waiting_bytes += len(record.value or b"")
            else:
                self.counts.filtered_out += 1
        self._read_up_to = cursor

    def _posts(self, frame: Frame) -> list[Post]:
        try:
            return self._decoder.posts(frame.data)
        except BadEvent as bad:
            self.counts.bad_events += 1
            log.warning("bad event", time_us=frame.time_us or None, problem=bad.letter.detail)
            return []

    async def _write(self) -> None:
        if not self._waiting and self._read_up_to == self._outlet.cursor:
            return
        records, self._waiting, self._waiting_bytes = self._waiting, [], 0
        self._emptied.set()
        await self._outlet.write(records, self._read_up_to)
        self.counts.written += len(records)
        self._moved_at = time.monotonic()

    async def _report(self) -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY_S)
            self._turned_at = time.monotonic()
            self._log("bridged so far")

    def _log(self, message: str) -> None:
        log.info(message, **asdict(self.counts), behind_s=self._behind_s)
