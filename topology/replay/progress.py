"""How far a replay has come: a bar on a terminal, and a log line now and then elsewhere."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog
from rich.console import Console
from rich.progress import Progress

log = structlog.get_logger()

LOG_EVERY_S = 5
RATE_OVER = 50
"""Calls."""


@contextmanager
def shown(count: Callable[[], int]) -> Iterator[Callable[[float | None, float], None]]:
    """Gives the driver's `show`. `count` tells how many posts are written."""
    recent = deque[tuple[float, int]](maxlen=RATE_OVER)
    logged = time.monotonic()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("starting", total=None)

        def show(share: float | None, late_s: float) -> None:
            nonlocal logged
            recent.append((time.monotonic(), count()))
            (then, before), (now, posts) = recent[0], recent[-1]
            facts = {"posts": posts, "posts_per_s": round((posts - before) / max(now - then, 1), 1)}
            if abs(late_s) >= 1:
                facts["behind_s" if late_s > 0 else "next_post_in_s"] = round(abs(late_s))
            words = ", ".join(f"{value:,} {name.replace('_', ' ')}" for name, value in facts.items())
            bar.update(task, description=words, completed=share or 0, total=None if share is None else 1)
            if bar.disable and now > logged + LOG_EVERY_S:
                logged = now
                log.info("replaying", **facts, **({} if share is None else {"percent": int(100 * share)}))

        yield show
