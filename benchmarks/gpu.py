"""Checks and times the CUDA path, with random weights of the real shapes. Needs no Kafka and no model hub.

Usage: python -m benchmarks.gpu
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from model.runtimes.choose import ModelSettings, load_scorer
from tests.made_up import labelled_posts, random_encoders

BERT_BASE = {"vocab_size": 119_547}
SIZES = (1, 8, 32, 128)


def hoaxwatch(*arguments):
    command = [sys.executable, "-m", "topology.cli.main", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result


def median_seconds(scorer, batch):
    times = []
    for _ in range(15):
        start = time.perf_counter()
        scorer.score(batch)  # It ends by waiting for the logits.
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def logits(scorer, batch):
    """Not p_fake, which is so near 0 or 1 on these easy posts that it would hide any error."""
    images = scorer.runtime.encode("image", [post.image.row for post in batch])
    texts = scorer.runtime.encode("text", [post.text.row for post in batch])
    return np.array(scorer.runtime.fuse([image + text for image, text in zip(images, texts, strict=True)]))


def measure(preset, folder, encoders, training, posts):
    bundle = folder / preset
    hoaxwatch("train", training, "--model", preset, "--out", bundle, "--epochs", 2, *encoders)
    lines = [json.loads(line) for line in posts.read_text().splitlines()[: max(SIZES)]]
    scores = {}
    for runtime in ("reference", "auto"):
        start = time.perf_counter()
        scorer = load_scorer(ModelSettings(bundle=str(bundle), runtime=runtime, cache_mb=0), "cuda", 4)
        loaded = time.perf_counter() - start
        batch = [
            scorer.prepare(post["text"], (posts.parent / post["images"][0]).read_bytes()) for post in lines
        ]
        scores[runtime] = logits(scorer, batch)
        rates = {size: round(size / median_seconds(scorer, batch[:size])) for size in SIZES}
        print(f"{preset} on {scorer.runtime.name}: loads in {loaded:.1f} s; posts/s by batch size {rates}")

    # At its steepest, the sigmoid moves by a quarter of the logit's change.
    singly = np.concatenate([logits(scorer, [post]) for post in batch])
    from_fp32 = abs(scores["auto"] - scores["reference"]).mean() / 4
    from_batch = abs(scores["auto"] - singly).max() / 4
    print(f"  change of p_fake: mean {from_fp32:.4f} against fp32, at most {from_batch:.4f} with the batch")
    print(f"  GPU memory: {torch.cuda.memory_reserved() >> 20} MB")
    summary = json.loads(hoaxwatch("score", posts, "--model", bundle, "--no-cache").stderr.splitlines()[-1])
    print(f"  hoaxwatch score, from JPEG files to verdicts: {summary['posts_per_s']} posts/s", flush=True)
    return from_fp32 <= 0.01 and from_batch <= 0.005


def main():
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bert, resnet = random_encoders(folder, BERT_BASE, "resnet50")
        encoders = ("--text-encoder", bert, "--image-encoder", resnet)
        training = labelled_posts(folder / "training", 48)
        posts = labelled_posts(folder / "posts", 500, posts_per_image=20, size=(800, 600), seed=1)
        passed = [measure(preset, folder, encoders, training, posts) for preset in ("mfcan-compact", "mfcan")]
    sys.exit(0 if all(passed) else "the CUDA runtime changes the answers")


if __name__ == "__main__":
    main()
