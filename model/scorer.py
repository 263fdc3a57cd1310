"""A bundle at work: texts and image bytes in, calibrated scores out."""

import hashlib
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from model.bundle import Bundle
from model.cache import FeatureCache
from model.calibration import Label
from model.errors import ModelBroke
from model.preprocess import blank_image, clean_text, decode_image
from model.runtimes.base import Modality, Row, Runtime
from model.runtimes.parity import self_test
from model.tokens import Tokenise
from model.tuning import TOLERANCE


@dataclass(frozen=True, slots=True)
class Input:
    """One modality of one post, on its way to the network."""

    key: str
    row: Row
    encoded: bool
    """Whether `row` is already its features. They are held here, so eviction cannot take them away."""


@dataclass(frozen=True, slots=True)
class Prepared:
    image: Input | None
    text: Input | None
    text_cut: bool


@dataclass(frozen=True, slots=True)
class Score:
    p_fake: float
    label: Label
    unfamiliar: tuple[Modality, ...]
    modalities: tuple[Modality, ...]
    text_cut: bool
    embedding: NDArray[np.float32] = field(compare=False)
    """The fused features that the classifier saw."""


class Scorer:
    """`prepare` blocks for milliseconds and may run on many threads; `score` blocks and runs on one."""

    def __init__(self, bundle: Bundle, runtime: Runtime, tokenise: Tokenise, cache_bytes: int) -> None:
        self.model = bundle.id
        self.runtime = runtime
        self.cache = FeatureCache(cache_bytes)
        # Reposts that come before the first of them is encoded share its pixels.
        self._decoded, self._shares = WeakValueDictionary[str, NDArray[np.uint8]](), cache_bytes > 0
        self.hits, self.misses = Counter[Modality](), Counter[Modality]()
        self.modalities = bundle.manifest.network.modalities
        self._manifest = bundle.manifest
        self._size = bundle.manifest.network.image_size
        self._tokenise = tokenise
        nothing = {"image": (blank_image(self._size),), "text": tokenise("")[0]}
        self._absent: dict[Modality, Row] = {"image": (), "text": ()}
        self._absent |= {each: runtime.encode(each, [nothing[each]])[0] for each in self.modalities}

    def prepare(self, text: str, image: bytes | None = None, image_sha256: str = "") -> Prepared:
        """Tokenise and decode one post. Raises UnusableImage. Pass the image's hash if you have it."""
        seen = None
        if image is not None and "image" in self.modalities:
            seen = self._image(image, image_sha256 or hashlib.sha256(image).hexdigest())
        if "text" not in self.modalities or not (words := clean_text(text)):
            return Prepared(seen, None, text_cut=False)
        row, cut = self._tokenise(words)
        key = hashlib.sha256(b"".join(row)).hexdigest()
        return Prepared(seen, Input(f"text:{key}", row, encoded=False), cut)

    def _image(self, data: bytes, sha256: str) -> Input:
        key = f"image:{sha256}"
        if (features := self.cache.get(key)) is not None:
            return Input(key, features, encoded=True)
        if (pixels := self._decoded.get(key)) is None:
            pixels = decode_image(data, self._size)
            if self._shares:
                self._decoded[key] = pixels
        return Input(key, (pixels,), encoded=False)

    def score(self, batch: Sequence[Prepared]) -> list[Score]:
        images = self._features("image", [post.image for post in batch])
        texts = self._features("text", [post.text for post in batch])
        fused = self.runtime.fuse([image + text for image, text in zip(images, texts, strict=True)])
        return [
            self._judge(*each) for each in zip(batch, fused.signals.tolist(), fused.embeddings, strict=True)
        ]

    def check(self) -> None:
        """After a failure: forget the features, which may be spoilt, and repeat the self-test."""
        self.cache.clear()
        try:
            if not (error := self_test(self.runtime, self._tokenise, self._manifest)) <= TOLERANCE:
                raise ArithmeticError(f"it is off by {error:.3f}")
        except Exception as failure:
            cause = str(failure).partition("\n")[0] or type(failure).__name__
            raise ModelBroke(
                f"{self.model} now fails its self-test on {self.runtime.name}: {cause}"
            ) from failure

    def _features(self, modality: Modality, inputs: Sequence[Input | None]) -> list[Row]:
        raw = [(each.key, each.row) for each in inputs if each and not each.encoded]
        encoded = []

        def encode(rows: list[Row]) -> list[Row]:
            encoded.extend(rows)
            return self.runtime.encode(modality, rows)

        fresh = iter(self.cache.through(raw, encode))
        self.misses[modality] += len(encoded)
        self.hits[modality] += sum(map(bool, inputs)) - len(encoded)
        return [
            self._absent[modality] if each is None else each.row if each.encoded else next(fresh)
            for each in inputs
        ]

    def _judge(self, post: Prepared, values: list[float], embedding: NDArray[np.float32]) -> Score:
        if not math.isfinite(sum(values)):
            raise ArithmeticError(f"{self.model} gave {values} on the runtime {self.runtime.name}")
        present: dict[Modality, Input | None] = {"image": post.image, "text": post.text}
        modalities = tuple(modality for modality, each in present.items() if each)
        signals = dict(zip(self._manifest.signals, values, strict=True))
        return Score(
            *self._manifest.calibration.judge(signals, modalities), modalities, post.text_cut, embedding
        )
