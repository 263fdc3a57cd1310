"""What a replay's detector keeps for the report: likenesses of images, fused features, and a model's cost."""

import io
import random
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from PIL import Image as Pillow

from model.cache import FeatureCache
from model.matching import pdq
from model.preprocess import shape_of
from model.scorer import Prepared, Score, Scorer
from workers.images.base import Image
from workers.report.evidence import Likeness
from workers.reviews.fingerprints import Fingerprints
from workers.streams.base import Event
from workers.streams.relay import parcel_of

THUMBNAIL = 160
IMAGES_REMEMBERED = 100_000
TIMED_POSTS = 32


class Findings(NamedTuple):
    likenesses: dict[str, Likeness]
    features: dict[int, list[NDArray[np.float32]]]
    """By parcel, then by model."""


class ReplayWitness:
    def __init__(self) -> None:
        self.fingerprints = Fingerprints()
        self._lock = threading.Lock()
        self._findings = Findings({}, {})
        self._known = LRUCache[str, bool](IMAGES_REMEMBERED)
        self._sample: dict[int, tuple[str, Image | None]] = {}
        self._posts, self._random = 0, random.Random(0)

    def prepared(self, text: str, image: Image | None, inputs: Sequence[Prepared]) -> None:
        # An image comes encoded only if it has been here before.
        pixels = next((each.image.row[0] for each in inputs if each.image and not each.image.encoded), None)
        with self._lock:
            self._keep_by_chance(text, image)
            if image is None or pixels is None or image.sha256 in self._known:
                return
            self._known[image.sha256] = True
        likeness = Likeness(
            _thumbnail(pixels, *shape_of(image.data)),
            pdq.fingerprint(pixels),
            self.fingerprints.of(image, inputs) or b"",
        )
        with self._lock:
            self._findings.likenesses[image.sha256] = likeness

    def _keep_by_chance(self, text: str, image: Image | None) -> None:
        self._posts += 1
        if (place := self._random.randrange(self._posts)) < TIMED_POSTS:
            self._sample[place if self._posts > TIMED_POSTS else self._posts - 1] = text, image

    def scored(self, event: Event, scores: Sequence[Score]) -> None:
        if (parcel := parcel_of(event)).sampled:
            with self._lock:
                self._findings.features[parcel.number] = [score.embedding for score in scores]

    def take(self) -> Findings:
        with self._lock:
            findings, self._findings = self._findings, Findings({}, {})
        return findings

    def uncached_ms(self, scorer: Scorer) -> float | None:
        """For a random few of the posts, in one batch. Call it when the detector has finished."""
        if not self._sample:
            return None
        scorer.cache = FeatureCache(0)
        times = []
        for _ in range(2):  # The first also sets the runtime up for these shapes.
            start = time.perf_counter()
            scorer.score(
                [scorer.prepare(text, image.data if image else None) for text, image in self._sample.values()]
            )
            times.append(time.perf_counter() - start)
        return 1000 * min(times) / len(self._sample)


def _thumbnail(pixels: NDArray[np.uint8], width: int, height: int) -> bytes:
    """The network's square, squeezed back into the picture's own shape."""
    scale, jpeg = min(THUMBNAIL / max(width, height), 1), io.BytesIO()
    shape = max(round(width * scale), 1), max(round(height * scale), 1)
    Pillow.fromarray(pixels).resize(shape, Pillow.Resampling.BILINEAR).save(jpeg, "JPEG", quality=70)
    return jpeg.getvalue()
