"""Child processes that end when we do."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import psutil

PR_SET_PDEATHSIG = 1


@contextmanager
def child(command: Sequence[str], *, grace_s: float, **options: Any) -> Iterator[psutil.Popen]:
    """Run `command` for the length of the block; then SIGTERM, and SIGKILL after `grace_s`.

    It gets a session of its own, so that Ctrl-C reaches us alone and we stop things in the right order.
    On Linux it is also told to stop if the calling thread is killed.
    """
    follow_us = (
        partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGTERM)
        if sys.platform == "linux"
        else None
    )
    # Not subprocess.Popen, whose `wait` hangs for ever if Ctrl-C once fell inside its `poll`.
    process = psutil.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=follow_us, **options
    )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            try:
                process.wait(grace_s)
            except psutil.TimeoutExpired:
                process.kill()
                process.wait()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
