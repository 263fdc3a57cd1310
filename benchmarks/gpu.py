"""Checks and times the CUDA path, with random weights of the real shapes. Needs no Kafka and no model hub.

Usage: python -m benchmarks.gpu [PRESET ...] [--compile]
"""

import argparse
import gc
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch

from model.bundle import Bundle
from model.runtimes.base import collate
from model.runtimes.choose import ModelSettings, load_scorer
from model.runtimes.parity import LEAST_WEIGHT
from model.runtimes.reference import ReferenceRuntime
from model.tuning import TOLERANCE
from tests import random_encoders
from tests.made_up import WORDS, labelled_posts, write_posts
from topology.inprocess import score_files
from topology.processes import usable_cores
from topology.settings import Settings
from workers.posts.reader import PostFile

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
SIZES = (1, 8, 32, 128)
POSTS, IMAGES, PHOTO = 4000, 1000, (800, 600)
CORES_PER_DETECTOR = 4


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


def feed(folder):
    """Posts of 3 to 30 words. An image comes back only after all the others, so no two share a download."""
    lines = labelled_posts(folder, IMAGES, posts_per_image=1, size=PHOTO, seed=1).read_text().splitlines()
    rng, words = random.Random(0), [*WORDS["fake"], *WORDS["real"]]
    posts = [
        json.loads(lines[n % IMAGES])
        | {"id": str(n), "text": " ".join(rng.choices(words, k=rng.randint(3, 30)))}
        for n in range(POSTS)
    ]
    return write_posts(folder / "posts.jsonl", posts)


def rate(score, batch):
    """Posts a second, from the median time. `score` must end by waiting for the GPU."""
    times = []
    for _ in range(15):
        start = time.perf_counter()
        score(batch)
        times.append(time.perf_counter() - start)
    return round(len(batch) / statistics.median(times))


def signals(runtime, batch):
    images = runtime.encode("image", [post.image.row for post in batch])
    texts = runtime.encode("text", [post.text.row for post in batch])
    return runtime.fuse([image + text for image, text in zip(images, texts, strict=True)]).signals


def plain_loop(network, compiled):
    """What one would write first: stack the batch, copy it over, and run it under autocast."""
    names = ("pixels", *network.needs_of("text"))

    def forward(inputs):
        return network.compute(inputs, ["answer"])[0]

    run = torch.compile(forward) if compiled else forward

    @torch.no_grad()
    def score(batch):
        arrays = collate([post.image.row + post.text.row for post in batch])
        with torch.autocast("cuda", torch.float16):
            return run(
                {name: torch.from_numpy(x).cuda() for name, x in zip(names, arrays, strict=True)}
            ).cpu()

    return score


def change_of_p_fake(found, expected, manifest):
    """Had each post lain at 0.5, where the curve is steepest. These are easy, and lie at its ends."""
    weights = {"logit": LEAST_WEIGHT} | manifest.calibration.curve(("image", "text")).weights
    return abs((found - expected) @ [weights.get(name, 0) for name in manifest.signals]) / 4


def uncached(bundle):
    return load_scorer(ModelSettings(bundle=bundle.locator, cache_mb=0), "cuda", usable_cores())


def detector_seconds(scorer, file):
    """The time that the detector of `hoaxwatch score` takes from JPEG files to verdicts."""
    verdicts, start = [], time.perf_counter()
    score_files([PostFile(file)], scorer, Settings(images={"base": str(file.parent)}), verdicts.extend)
    assert len(verdicts) == POSTS
    return time.perf_counter() - start


def one_of_several(bundle, file, ready, place):
    os.sched_setaffinity(0, np.array_split(sorted(os.sched_getaffinity(0)), ready.parties)[place].tolist())
    scorer = uncached(bundle)
    ready.wait(timeout=300)
    return detector_seconds(scorer, file)


def shared_rate(bundle, file, detectors):
    """Posts a second of detectors that share the GPU and divide the cores, as `detectors.gpus` allows."""
    spawn = multiprocessing.get_context("spawn")
    with spawn.Manager() as manager, ProcessPoolExecutor(detectors, spawn) as pool:
        seconds = pool.map(
            partial(one_of_several, bundle, file, manager.Barrier(detectors)), range(detectors)
        )
        return round(detectors * POSTS / max(seconds))


def reserved_mb():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved() >> 20


def measure(bundle, file, compiled):
    """Prints the figures, and returns whether the answers are those of fp32."""
    manifest, before, start = bundle.manifest, reserved_mb(), time.perf_counter()
    scorer = uncached(bundle)
    print(f"{manifest.name}: loads in {time.perf_counter() - start:.1f} s into {reserved_mb() - before} MB")

    posts = [json.loads(line) for line in file.read_text().splitlines()[: max(SIZES)]]
    pairs = [(post["text"], (file.parent / post["images"][0]).read_bytes()) for post in posts]
    batch = [scorer.prepare(*pair) for pair in pairs]
    print("  posts/s by batch size:", {size: rate(scorer.score, batch[:size]) for size in SIZES})
    print("  posts/s from JPEG files to verdicts:", round(POSTS / detector_seconds(scorer, file)))
    if manifest.name == "mfcan" and (detectors := usable_cores() // CORES_PER_DETECTOR) > 1:
        print(f"  the same, by {detectors} detectors on the one GPU:", shared_rate(bundle, file, detectors))

    network = bundle.network().cuda()
    print("  posts/s of a plain loop with autocast:", rate(plain_loop(network, compiled=False), batch))
    if compiled:
        print("  posts/s of that loop with torch.compile:", rate(plain_loop(network, compiled=True), batch))

    # Some texts that fill the network, so that every length is checked.
    batch += [scorer.prepare(" ".join([text] * 2**n), image) for n, (text, image) in enumerate(pairs[:9])]
    found, expected = signals(scorer.runtime, batch), signals(ReferenceRuntime(network, "cuda"), batch)
    singly = np.concatenate([signals(scorer.runtime, [post]) for post in batch])
    from_fp32, from_batch = (change_of_p_fake(found, other, manifest) for other in (expected, singly))
    print(f"  change of p_fake against fp32: mean {from_fp32.mean():.4f}, largest {from_fp32.max():.4f}")
    print(f"  change of p_fake with the batch: mean {from_batch.mean():.4f}, largest {from_batch.max():.4f}")
    errors = abs(found - expected).mean(0)
    for name, error, spread in zip(manifest.signals, errors, expected.std(0), strict=True):
        print(
            f"  {name}: off by {error:.5f} on average, with a standard deviation of {spread:.3f}", flush=True
        )
    close = max(from_fp32.mean(), from_batch.mean(), errors.max() / 4) <= TOLERANCE
    return close and np.isfinite([found, singly]).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=[*PRESETS], metavar="|".join(PRESETS))
    parser.add_argument("--compile", action="store_true", help="time torch.compile too, which takes minutes")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("there is no GPU")
    print(f"{torch.cuda.get_device_name()}, {usable_cores()} cores, PyTorch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        file = pool.submit(feed, Path(name) / "feed")
        bundles = train(arguments.presets, Path(name))
        failed = [
            each.manifest.name for each in bundles if not measure(each, file.result(), arguments.compile)
        ]
    sys.exit(f"the CUDA runtime changes the answers of {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
