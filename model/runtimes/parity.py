"""A bundle's self-test: made-up posts whose fp32 signals it stores, and that every runtime must reproduce."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from model.bundle import Manifest
from model.networks.config import NetworkConfig
from model.preprocess import blank_image
from model.runtimes.base import Modality, Row, Runtime
from model.tokens import Tokenise

LEAST_WEIGHT = 0.1
"""The logit is checked even where calibration gives it little say, as it tells when an encoder is another."""

TEXTS = (
    "",
    "Shark swims down the flooded highway!!! RT",
    "The council has closed the north bridge until Monday while engineers inspect its cables.",
    "Un volcán entró en erupción esta mañana 今天早上火山爆发",
)


def probes(tokenise: Tokenise, size: int) -> dict[Modality, list[Row]]:
    """Four images and four texts. They are part of the bundle format, so they must never change."""
    images = [blank_image(size), *(_texture(seed, size) for seed in range(3))]
    return {"image": [(image,) for image in images], "text": [tokenise(text)[0] for text in TEXTS]}


def _texture(seed: int, size: int) -> NDArray[np.uint8]:
    """Noise at every scale, as in a photograph."""
    noise = np.frombuffer(hashlib.shake_128(bytes([seed])).digest(size * size * 3), np.uint8)
    y, x = np.indices((size, size))
    layers = [noise.reshape(size, size, 3)[y >> scale, x >> scale] for scale in range(7)]
    return np.asarray(np.sum(layers, axis=0) // len(layers), np.uint8)


def probe_signals(runtime: Runtime, tokenise: Tokenise, config: NetworkConfig) -> NDArray[np.float32]:
    """The signals of every image with every text."""
    features: dict[Modality, list[Row]] = {"image": [()], "text": [()]}
    rows = probes(tokenise, config.image_size)
    features |= {modality: runtime.encode(modality, rows[modality]) for modality in config.modalities}
    return runtime.fuse([image + text for image in features["image"] for text in features["text"]]).signals


def self_test(runtime: Runtime, tokenise: Tokenise, manifest: Manifest) -> float:
    """The mean change of p_fake on the probes, had each lain at 0.5, where its curve is steepest."""
    expected = np.array([manifest.self_test[name] for name in manifest.signals]).T
    change = dict(
        zip(manifest.signals, (probe_signals(runtime, tokenise, manifest.network) - expected).T, strict=True)
    )
    weights = [{"logit": LEAST_WEIGHT}, *(curve.weights for curve in manifest.calibration.curves.values())]
    errors = [np.abs(sum(weight * change[name] for name, weight in each.items())).mean() for each in weights]
    return float(np.max(errors)) / 4
