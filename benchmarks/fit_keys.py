"""Writes the projection that `model.matching.keys` ships, by linear discriminant analysis.

Usage: python -m benchmarks.fit_keys DATA
"""

import random
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy.linalg import eigh

from benchmarks.matching import images_in, taken
from model.matching.fingerprint import with_mirror_image
from model.matching.keys import PROJECTION, WIDTH, layout
from tests import reposts

COPIES = 6
CHANGES = [each for each in reposts.CHANGES if each is not reposts.mirror]

if __name__ == "__main__":
    chance, layouts = random.Random(0), []
    for image in images_in(Path(sys.argv[1]), "mediaeval/train.jsonl", "weibo-mfan/train.jsonl"):
        copies = [
            reposts.repost(image, chance, chance.sample(CHANGES, chance.randint(1, 4))) for _ in range(COPIES)
        ]
        if all(fingerprints := [*map(taken, [image, *copies])]):
            layouts += list(np.stack([layout(with_mirror_image(each)) for each in fingerprints], axis=1))
    every = np.vstack(layouts)
    among_copies = np.cov(np.vstack([each - each.mean(0) for each in layouts]).T)
    directions = eigh(np.cov(every.T), among_copies + 1e-3 * np.eye(every.shape[1]))[1][:, -WIDTH:]
    arrays = {"centre": every.mean(0), "directions": directions}
    save_file({name: np.ascontiguousarray(each, np.float16) for name, each in arrays.items()}, PROJECTION)
