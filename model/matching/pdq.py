"""PDQ, Meta's perceptual hash: 256 bits that survive resizing and recompression.

It is four matrix products. Meta's own code would need a C++ compiler wherever hoaxwatch is installed.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

NEAR_BITS = 31
LEAST_QUALITY = 50
"""Meta's advice for both. The bits of a flatter picture are noise, or the same for every such picture."""
BLOCK = 4096
DCT = np.cos(np.pi / 128 * np.arange(1, 17)[:, None] * (2 * np.arange(64) + 1))


@cache
def _shrinker(size: int) -> NDArray[np.float64]:
    """Two passes of a box filter, then 64 samples."""
    window, offset = -(-size // 128), np.arange(size) - np.arange(size)[:, None]
    box = (offset <= window // 2) & (offset > window // 2 - window)
    mean = box / box.sum(1, keepdims=True)
    return np.asarray((mean @ mean)[(2 * np.arange(64) + 1) * size // 128])


def fingerprint(pixels: NDArray[np.uint8]) -> bytes:
    """The hash of a picture, then that of its mirror image. Empty for one that is nearly blank."""
    luma, (rows, columns) = pixels @ [0.299, 0.587, 0.114], map(_shrinker, pixels.shape[:2])
    small, mirrored = (rows @ view @ columns.T for view in (luma, luma[:, ::-1]))
    if sum((abs(np.diff(small, axis=axis)) * 100 // 255).sum() for axis in (0, 1)) // 90 < LEAST_QUALITY:
        return b""
    spectra = (DCT @ view @ DCT.T for view in (small, mirrored))
    return b"".join(np.packbits((each > np.median(each)).ravel()[::-1]).tobytes() for each in spectra)


def near_pairs(these: bytes, those: bytes) -> Iterator[tuple[int, int]]:
    """The places of the same picture, mirrored or not, in two runs of fingerprints."""
    left, right = (np.frombuffer(run, np.uint8).reshape(-1, 32) for run in (these, those))
    left = left[::2]
    for row in range(0, len(left), BLOCK):
        for column in range(0, len(right), BLOCK):
            agreement = _signs(left[row : row + BLOCK]) @ _signs(right[column : column + BLOCK]).T
            for this, that in np.argwhere(agreement >= 256 - 2 * NEAR_BITS).tolist():
                yield row + this, (column + that) // 2


def _signs(hashes: NDArray[np.uint8]) -> NDArray[np.float32]:
    return np.unpackbits(hashes, axis=1).astype(np.float32) * 2 - 1
