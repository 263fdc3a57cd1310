"""Where a detector's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

Stage = Literal["fetch", "prepare", "queue", "model", "commit"]


@dataclass
class Timings:
    """Totals since the start. `seconds` is summed over posts, so a stage's mean is seconds / posts."""

    seconds: dict[Stage, float] = field(default_factory=lambda: dict.fromkeys(get_args(Stage), 0.0))
    posts: dict[Stage, int] = field(default_factory=lambda: dict.fromkeys(get_args(Stage), 0))
    model_busy_s: float = 0.0
    batches: int = 0
    at: float = field(default_factory=time.monotonic)
    cpu_s: float = 0.0
    """The whole process's, in a snapshot."""

    def snapshot(self) -> Self:
        return replace(
            self,
            seconds=self.seconds.copy(),
            posts=self.posts.copy(),
            at=time.monotonic(),
            cpu_s=time.process_time(),
        )

    def add(self, stage: Stage, seconds: float, posts: int = 1) -> None:
        """`posts` posts each spent `seconds` in `stage`."""
        self.seconds[stage] += seconds * posts
        self.posts[stage] += posts

    @contextmanager
    def of(self, stage: Stage, posts: int = 1) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(stage, time.perf_counter() - start, posts)
