"""A bundle's self-test: made-up posts whose fp32 logits it stores, and that every runtime must reproduce."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from model.bundle import Manifest
from model.calibration import LEAST_SLOPE, Calibration
from model.preprocess import Tokeniser, blank_image
from model.runtimes.base import Row, Runtime

TOLERANCE = 0.01
"""How far a runtime may move p_fake, on average."""

TEXTS = (
    "",
    "Shark swims down the flooded highway!!! RT",
    "The council has closed the north bridge until Monday while engineers inspect its cables.",
    "Un volcán entró en erupción esta mañana 今天早上火山爆发",
)


def probes(tokeniser: Tokeniser, size: int) -> tuple[list[Row], list[Row]]:
    """Four images and four texts. They are part of the bundle format, so they must never change."""
    images = [blank_image(size), *(_texture(seed, size) for seed in range(3))]
    return [(image,) for image in images], [tokeniser(text)[0] for text in TEXTS]


def _texture(seed: int, size: int) -> NDArray[np.uint8]:
    """Noise at every scale, as in a photograph."""
    noise = np.frombuffer(hashlib.shake_128(bytes([seed])).digest(size * size * 3), np.uint8)
    y, x = np.indices((size, size))
    layers = [noise.reshape(size, size, 3)[y >> scale, x >> scale] for scale in range(7)]
    return np.asarray(np.sum(layers, axis=0) // len(layers), np.uint8)


def probe_logits(runtime: Runtime, tokeniser: Tokeniser, size: int) -> list[float]:
    """The logit of every image with every text."""
    images, texts = probes(tokeniser, size)
    images, texts = runtime.encode("image", images), runtime.encode("text", texts)
    return runtime.fuse([image + text for image in images for text in texts])


def self_test(runtime: Runtime, tokeniser: Tokeniser, manifest: Manifest) -> float:
    """The mean change of p_fake on the probes, had each lain at 0.5, where its curve is steepest."""
    logits = probe_logits(runtime, tokeniser, manifest.network.image_size)
    slope = max(manifest.calibration.get("image+text", Calibration()).slope, LEAST_SLOPE)
    return float(np.abs(np.subtract(logits, manifest.self_test)).mean()) * slope / 4
