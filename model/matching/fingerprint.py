"""A picture's fingerprint: its 768 lowest frequencies at 32 x 32, without its margins, in four bits each.

Unlike a hash it can be moved and stretched, which is how a cropped copy is recognised. Verdicts and reviews
store it, so this recipe never changes. All that is derived from it may.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.matching.margins import without_margins

Floats = NDArray[np.float32]

PIXELS = 224
"""The side of the square that it is taken from."""
SIDE = 32
BYTES = 384
LEAST_CONTRAST, LEAST_DETAIL = 2.0, 0.6
"""In shades of grey. Below them is a blank, a gradient or stripes: what any number of pictures look like."""

FREQUENCY = np.hypot(*np.ogrid[:SIDE, :SIDE]).astype(np.float32)
KEPT = np.argsort(np.add.outer(*[np.arange(SIDE) ** 2] * 2).ravel(), kind="stable")[1 : 2 * BYTES + 1]
WEIGHT = FREQUENCY.ravel()[KEPT] + 1
"""It evens out a photo's spectrum, so that each frequency makes use of its bits."""
LEVELS = (np.arange(-8, 8) * abs(np.arange(-8, 8))).astype(np.float32)


def cosines(places: NDArray[np.floating], side: int) -> Floats:
    """The waves of a cosine transform of `side` pixels, along a new last axis, at places from 0 to 1."""
    waves = np.arange(side)
    values = np.cos(np.pi * places[..., None] * waves) * np.sqrt(np.where(waves, 2, 1) / side)
    return np.asarray(values, np.float32)


@cache
def dct(side: int) -> Floats:
    return np.ascontiguousarray(cosines((np.arange(side) + 0.5) / side, side).T)


def fingerprint(pixels: NDArray[np.uint8]) -> bytes | None:
    """Of an image that was decoded at PIXELS. None for one that is nearly blank."""
    grey = Image.fromarray(without_margins(np.asarray(Image.fromarray(pixels).convert("L"))))
    small = np.asarray(grey.convert("F").resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    detail = abs(np.diff(np.diff(small, axis=0), axis=1))
    if small.std() < LEAST_CONTRAST or np.partition(detail.ravel(), -100)[-100] < LEAST_DETAIL:
        return None
    return packed(small[None])[0]


def packed(thumbnails: Floats) -> list[bytes]:
    values = (dct(SIDE) @ thumbnails @ dct(SIDE).T).reshape(len(thumbnails), -1)[:, KEPT] * WEIGHT
    values /= np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    codes = (np.rint(3 * np.sign(values) * np.sqrt(abs(values))).clip(-7, 7) + 8).astype(np.uint8)
    return [each.tobytes() for each in codes[:, :BYTES] << 4 | codes[:, BYTES:]]


def spectra(fingerprints: Sequence[bytes]) -> Floats:
    """Each one's SIDE x SIDE cosine transform, up to brightness and contrast."""
    codes = np.frombuffer(b"".join(fingerprints), np.uint8).reshape(-1, BYTES)
    found = np.zeros((len(codes), SIDE * SIDE), np.float32)
    found[:, KEPT] = LEVELS.take(np.hstack([codes >> 4, codes & 15])) / WEIGHT
    return found.reshape(-1, SIDE, SIDE)


def with_mirror_image(fingerprint: bytes) -> Floats:
    """Two spectra."""
    both = spectra([fingerprint] * 2)
    both[1, :, 1::2] *= -1
    return both
