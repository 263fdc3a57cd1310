"""Ctrl-C and SIGTERM, turned into one exception that unwinds the stack and so stops what was started."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(KeyboardInterrupt):
    """Raised in the main thread, once. Later signals are ignored, so that they cannot break the clean-up."""


def _ignore(*_: object) -> None:
    """Not SIG_IGN, which child processes would inherit."""


def _stop(*_: object) -> None:
    _handle_with(_ignore)
    raise Stopped


def _handle_with(handler: Callable[..., None]) -> None:
    for number in STOPS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respect `nohup`.
            signal.signal(number, handler)


def stop_on_signals() -> None:
    _handle_with(_stop)
    sys.unraisablehook = _stop_again


def _stop_again(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that falls inside a finaliser, which would leave us deaf to Ctrl-C."""
    if lost.exc_type is Stopped:
        stop_on_signals()
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(lost)


def ignore_signals() -> None:
    """For a clean-up that began by itself."""
    _handle_with(_ignore)


@contextmanager
def stop_deferred() -> Iterator[None]:
    """Put off a stop until the block ends, and take the handlers back from any library that replaced them."""
    received = []
    _handle_with(lambda *_: received.append(True))
    try:
        yield
    finally:
        stop_on_signals()
    if received:
        _stop()
