"""Fetches a post's images, and makes them and its text ready for the scorers and the reviews."""

import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Protocol

from model.scorer import Prepared, Score, Scorer
from workers.detector.isolation import Isolation
from workers.detector.timings import Timings
from workers.events import ImageReport, Post
from workers.images.base import Image, ImageLoader, first_usable, not_needed
from workers.images.patience import Patience
from workers.reviews.fingerprints import Fingerprints
from workers.streams.base import Event
from workers.threads import Pool


class Witness(Protocol):
    """Sees what a verdict does not keep. Each sequence has an item for each scorer."""

    def prepared(self, text: str, image: Image | None, inputs: Sequence[Prepared]) -> None:
        """Called on many threads."""

    def scored(self, event: Event, scores: Sequence[Score]) -> None:
        """Called on the event loop."""


class Preparer:
    def __init__(
        self,
        images: ImageLoader,
        scorers: Sequence[Scorer],
        threads: Pool,
        isolation: Isolation,
        timings: Timings,
        fingerprints: Fingerprints | None,
        witness: Witness | None,
    ) -> None:
        """With `fingerprints` it fetches all of a post's images, and otherwise up to the first usable one."""
        self._images, self._scorers, self._threads = images, scorers, threads
        self._isolation, self._timings = isolation, timings
        self._fingerprints, self._witness = fingerprints, witness
        self._scores_images = any("image" in scorer.modalities for scorer in scorers)

    async def prepare(self, event: Event, post: Post) -> tuple[list[Prepared], list[ImageReport]]:
        working = 0.0

        async def work(call: Callable[..., Any], *arguments: Any) -> Any:
            nonlocal working
            start = time.perf_counter()
            try:
                async with self._isolation.guard(event):
                    return await self._threads.run(call, *arguments)
            finally:
                working += time.perf_counter() - start

        start = time.perf_counter()
        prepared, images = await self._with_images(post, event.base, work)
        self._timings.add("fetch", time.perf_counter() - start - working)
        prepared = prepared or (await work(self._inputs, post.text, None))[0]
        self._timings.add("prepare", working)
        return prepared, images

    async def _with_images(
        self, post: Post, base: str | None, work: Callable[..., Awaitable[Any]]
    ) -> tuple[list[Prepared] | None, list[ImageReport]]:
        patience, prepared, images = Patience(self._images.deadline_s), None, not_needed(post.images)
        if self._scores_images:
            use = partial(work, self._inputs, post.text)
            found, images = await first_usable(self._images, post.images, use, base, patience)
            prepared, taken = found or (None, None)
            images = [
                each.model_copy(update={"fingerprint": taken}) if each.status == "ok" else each
                for each in images
            ]
        if self._fingerprints and (rest := [each.ref for each in images if each.status == "not_needed"]):
            images[-len(rest) :] = await self._fingerprints.of_all(self._images, rest, base, patience, work)
        return prepared, images

    def _inputs(self, text: str, image: Image | None) -> tuple[list[Prepared], bytes | None]:
        picture = (image.data, image.sha256) if image else ()
        prepared = [scorer.prepare(text, *picture) for scorer in self._scorers]
        if self._witness:
            self._witness.prepared(text, image, prepared)
        return prepared, self._fingerprints.of(image, prepared) if image and self._fingerprints else None
