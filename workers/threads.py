"""Threads for calls that may never return."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any


def in_background[T](call: Callable[[], T]) -> Future[T]:
    """Unlike a pool's, this thread does not hold up the program's exit."""
    future = Future[T]()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


async def abandonable[T](call: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_background(call))


class Pool:
    """Threads for one event loop, which can tell when one of them hangs.

    Calls go to the threads, and results come back, in as large lots as are waiting. Handing each over by
    itself, as `run_in_executor` does, costs more than tokenising a post.
    """

    def __init__(self, threads: int, name: str) -> None:
        self._executor, self._free = ThreadPoolExecutor(threads, name), threads
        self._calls = deque[tuple[asyncio.Future[Any], Callable[[], Any]]]()
        self._results: list[tuple[asyncio.Future[Any], Callable[[Any], None], Any]] = []
        self._lock = threading.Lock()
        self._busy_since: dict[int, float] = {}

    @property
    def longest_call_s(self) -> float:
        """The age of the oldest call under way. Safe from any thread."""
        now = time.monotonic()
        return now - min([now, *self._busy_since.copy().values()])

    def run[T](self, call: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        with self._lock:
            self._calls.append((future, partial(call, *arguments)))
            if self._free:
                self._free -= 1
                self._executor.submit(self._work)
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._calls:
                    self._free += 1
                    return
                future, call = self._calls.popleft()
            if not future.cancelled():
                self._answer(future, call)

    def _answer[T](self, future: asyncio.Future[T], call: Callable[[], T]) -> None:
        self._busy_since[threading.get_ident()] = time.monotonic()
        try:
            self._hand_back(future, future.set_result, call())
        except BaseException as error:  # A panic in a Rust library is no Exception.
            self._hand_back(future, future.set_exception, error)
        finally:
            del self._busy_since[threading.get_ident()]

    def _hand_back(self, future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: Any) -> None:
        with self._lock:
            self._results.append((future, settle, outcome))
            is_first = len(self._results) == 1
        if is_first:
            with suppress(RuntimeError):  # The loop has closed.
                future.get_loop().call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        with self._lock:
            results, self._results = self._results, []
        for future, settle, outcome in results:
            if not future.cancelled():
                settle(outcome)

    def close(self) -> None:
        with self._lock:
            self._calls.clear()
        self._executor.shutdown(wait=False, cancel_futures=True)
