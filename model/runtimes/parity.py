"""A bundle's self-test: made-up posts whose fp32 logits it stores, and that every runtime must reproduce."""

import numpy as np

from model.preprocess import Tokeniser, blank_image
from model.runtimes.base import Row, Runtime

TEXTS = (
    "",
    "Shark swims down the flooded highway!!! RT",
    "The council has closed the north bridge until Monday while engineers inspect its cables.",
    "Un volcán entró en erupción esta mañana 今天早上火山爆发",
)


def probes(tokeniser: Tokeniser, size: int) -> tuple[list[Row], list[Row]]:
    """Four images and four texts. They are part of the bundle format, so they must never change."""
    y, x, colour = np.indices((size, size, 3))
    patterns = [
        x * (colour + 1) + y // 2,
        (x // 16 + y // 24) % 2 * 150 + 40 * colour,
        (x * y >> 5) + 80 * colour,
    ]
    images = [blank_image(size), *((pattern % 256).astype(np.uint8) for pattern in patterns)]
    return [(image,) for image in images], [tokeniser(text)[0] for text in TEXTS]


def probe_logits(runtime: Runtime, tokeniser: Tokeniser, size: int) -> list[float]:
    """The logit of every image with every text."""
    images, texts = probes(tokeniser, size)
    images, texts = runtime.encode("image", images), runtime.encode("text", texts)
    return runtime.fuse([image + text for image in images for text in texts])
