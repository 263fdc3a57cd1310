"""Threads for calls that may never return."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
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


async def abandonable(call: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_background(call))


class Pool:
    """A pool of threads that can tell when one of them hangs."""

    def __init__(self, threads: int, name: str) -> None:
        self._executor = ThreadPoolExecutor(threads, name)
        self._busy_since: dict[int, float] = {}

    @property
    def longest_call_s(self) -> float:
        """The age of the oldest call under way. Safe from any thread."""
        now = time.monotonic()
        return now - min([now, *self._busy_since.copy().values()])

    def run(self, call: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        def timed() -> T:
            self._busy_since[threading.get_ident()] = time.monotonic()
            try:
                return call(*arguments)
            finally:
                del self._busy_since[threading.get_ident()]

        return asyncio.wrap_future(self._executor.submit(timed))

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
