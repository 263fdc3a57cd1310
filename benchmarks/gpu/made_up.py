"""Bundles of the real shapes on random encoders, and posts for them."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from PIL import Image

from model.bundle import Bundle
from tests import random_encoders
from tests.made_up import WORDS, encoded, labelled_posts, picture

ENCODERS = {
    "bert": partial(random_encoders.bert, sizes={"vocab_size": 119_547}),
    "xlnet": partial(
        random_encoders.xlnet,
        sizes={"vocab_size": 32_000, "d_model": 768, "n_layer": 12, "n_head": 12, "d_inner": 3072},
    ),
    "resnet": partial(random_encoders.resnet, name="resnet50"),
    "vgg": partial(random_encoders.vgg, tiny=False),
    "siglip": partial(random_encoders.siglip, text={"vocab_size": 256_000}, vision={}),
    "blip": partial(
        random_encoders.blip,
        text={"vocab_size": 30_524, "num_attention_heads": 12},
        vision={"initializer_range": 0.02},
    ),
}
PRESETS = {
    "mfcan-compact": {"text": "bert", "image": "resnet"},
    "mfcan": {"text": "bert", "image": "resnet"},
    "fndb-siglip": {"text": "bert", "image": "resnet", "joint": "siglip"},
    "fndb": {"text": "xlnet", "image": "vgg", "joint": "blip"},
}
POSTS, PHOTO = 256, (720, 540)
"""With their grain, the photos have about the mean pixels and bytes of MediaEval's."""


def train(presets, folder):
    """All at once, by the command itself."""
    needed = {name for preset in presets for name in PRESETS[preset].values()}
    encoders = {name: ENCODERS[name](folder).name for name in sorted(needed)}
    posts = labelled_posts(folder / "training", 96, posts_per_image=2)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "OMP_NUM_THREADS": "4"}

    def one(preset):
        command = [sys.executable, "-m", "topology.cli.main", "train", posts, "--model", preset]
        command += ["--out", folder / preset, "--epochs=4", "--set=folds=2", "--set=batch=8"]
        command += [f"--{role}-encoder={encoders[name]}" for role, name in PRESETS[preset].items()]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        if result.returncode:
            sys.exit(result.stderr)
        return Bundle.open(str(folder / preset))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(one, presets))


def posts():
    """Pairs of a text of 3 to 30 words and a JPEG."""
    rng, words = random.Random(0), [*WORDS["fake"], *WORDS["real"]]
    grain = Image.frombytes("L", PHOTO, rng.randbytes(PHOTO[0] * PHOTO[1])).convert("RGB")
    return [
        (
            " ".join(rng.choices(words, k=rng.randint(3, 30))),
            encoded(Image.blend(picture(number, rng.choice([*WORDS]), PHOTO), grain, 0.11)),
        )
        for number in range(POSTS)
    ]
